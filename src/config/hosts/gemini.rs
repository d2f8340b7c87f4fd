//! Gemini CLI: lists of allowed and excluded servers and tools, in the user's settings and the
//! project's.

use std::path::Path;
use std::time::Duration;

use crate::config::dialect::{BRACES, COMMON, Dialect, MILLISECONDS, Source, any_entry};
use crate::config::entry::Entry;
use crate::config::field::{Checked, Field};
use crate::config::folders::Base::{Home, Project};
use crate::config::options::safe;
use crate::config::variables::{Form, Style, Unset};

/// Today's key, and the one from before settings were nested.
const ALLOWED: [&[&str]; 2] = [&["mcp", "allowed"], &["allowMCPServers"]];
const EXCLUDED: [&[&str]; 2] = [&["mcp", "excluded"], &["excludeMCPServers"]];
const EXCLUDED_TOOLS: [&[&str]; 2] = [&["tools", "exclude"], &["excludeTools"]];

pub(super) const DIALECT: Dialect = Dialect {
    files: &[(Home, ".gemini/settings.json"), (Project, ".gemini/settings.json")],
    endings: &["gemini-extension.json"],
    recognizes,
    settings_files: &[
        (Home, ".gemini/mcp-server-enablement.json"),
        (Home, ".gemini/settings.json"),
        (Project, ".gemini/settings.json"),
    ],
    is_on,
    finish,
    variables: Style { form: Form::Shell, unset: Unset::EmptyInEnvAndHeaders, ..BRACES },
    named_folders: |source| {
        let named = [
            ("workspacePath", source.folders.project()),
            ("extensionPath", source.path.as_deref().and_then(Path::parent).map(Into::into)),
        ];
        named.into_iter().filter_map(|(name, folder)| Some((name, folder?))).collect()
    },
    timeout_unit: Some(MILLISECONDS),
    shortest_startup: Some(Duration::ZERO),
    ..COMMON
};

fn recognizes(root: &Field<'_>) -> bool {
    let has_own_key = |entry: &Field<'_>| {
        ["httpUrl", "includeTools", "excludeTools", "trust"]
            .iter()
            .any(|it| entry.get(it).is_some())
    };
    ALLOWED.iter().chain(&EXCLUDED).any(|path| root.at(path).is_some_and(|it| it.is_list()))
        || any_entry(root, "mcpServers", has_own_key)
}

fn is_on(source: &Source, server: &str) -> Checked<bool> {
    // The enablement file has its names in lower case.
    let id = server.trim().to_lowercase();
    for root in source.roots() {
        if root.file().ends_with("mcp-server-enablement.json")
            && root.flag_at(&[&id, "enabled"])? == Some(false)
            || root.flag_at(&["admin", "mcp", "enabled"])? == Some(false)
        {
            return Ok(false);
        }
        for (allowed, excluded) in ALLOWED.iter().zip(EXCLUDED) {
            let allowed = root.texts_at(allowed)?;
            if !allowed.is_empty() && !allowed.contains(&server)
                || root.texts_at(excluded)?.contains(&server)
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// An excluded tool is named by itself, or with its server in either of two forms.
fn finish(source: &Source, server: &str, entry: &mut Entry) -> Checked<()> {
    let Some(options) = entry.options_mut() else { return Ok(()) };
    for path in EXCLUDED_TOOLS {
        for prefix in [String::new(), format!("{server}__"), format!("mcp_{}_", safe(server))] {
            options.tools.deny(&prefix, source.lists(path)?);
        }
    }
    Ok(())
}
