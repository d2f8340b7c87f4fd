//! The dialect of each host. One with rules of its own has a file.

mod claude_code;
mod codex;
mod gemini;
mod goose;
mod opencode;
mod zed;

use std::time::Duration;

use super::dialect::{BRACES, COMMON, Dialect, KEYS, Keys, MILLISECONDS, SECONDS, any_entry};
use super::folders::Base::{self, AppData, Home, Project};
use super::host::Host;
use super::variables::{Form, Style, Unset};

pub(super) static HOSTS: [(Host, &Dialect); 13] = [
    (Host::ClaudeDesktop, &CLAUDE_DESKTOP),
    (Host::ClaudeCode, &claude_code::DIALECT),
    (Host::Cursor, &CURSOR),
    (Host::VsCode, &VS_CODE),
    (Host::GeminiCli, &gemini::DIALECT),
    (Host::Codex, &codex::DIALECT),
    (Host::Zed, &zed::DIALECT),
    (Host::Opencode, &opencode::DIALECT),
    (Host::CopilotCli, &COPILOT_CLI),
    (Host::Roo, &ROO),
    (Host::Cline, &CLINE),
    (Host::Windsurf, &WINDSURF),
    (Host::Goose, &goose::DIALECT),
];

pub(super) fn dialect(host: Option<Host>) -> &'static Dialect {
    HOSTS.iter().find(|(known, _)| Some(*known) == host).map_or(&COMMON, |(_, dialect)| dialect)
}

const CLAUDE_DESKTOP: Dialect = Dialect {
    files: &[(AppData, "Claude/claude_desktop_config.json")],
    endings: &["claude_desktop_config.json"],
    starts_in_project: false,
    ..COMMON
};

const CURSOR: Dialect =
    Dialect { files: &[(Home, ".cursor/mcp.json"), (Project, ".cursor/mcp.json")], ..COMMON };

const VS_CODE: Dialect = Dialect {
    files: &[
        (AppData, "Code/User/settings.json"),
        (AppData, "Code/User/mcp.json"),
        (Project, ".vscode/settings.json"),
        (Project, ".vscode/mcp.json"),
    ],
    endings: &["User/settings.json", "User/mcp.json"],
    is_on: |source, _| {
        let root = source.document.root();
        let access = root.get("chat.mcp.access").map(|access| access.text()).transpose()?;
        // With `registry`, only servers from VS Code's own gallery run.
        Ok(root.flag_at(&["chat.mcp.enabled"])? != Some(false)
            && access.is_none_or(|it| it == "all"))
    },
    variables: Style { unset: Unset::EmptyIfPrefixed, ..BRACES },
    named_folders: |source| {
        Vec::from_iter(source.folders.project().map(|it| ("workspaceRoot", it)))
    },
    tilde_in_arguments: true,
    ..COMMON
};

const COPILOT_HOME: Base = Base::Variable("COPILOT_HOME", ".copilot");

const COPILOT_CLI: Dialect = Dialect {
    files: &[(COPILOT_HOME, "mcp-config.json"), (Project, ".github/mcp.json")],
    endings: &["mcp-config.json"],
    recognizes: |root| {
        any_entry(root, "mcpServers", |it| it.get("tools").is_some_and(|it| it.texts().is_ok()))
    },
    settings_files: &[(COPILOT_HOME, "config.json"), (COPILOT_HOME, "settings.json")],
    keys: Keys {
        tools_allows: true,
        oauth: &[("oauthClientId", "clientId"), ("oauthScopes", "scopes")],
        ..KEYS
    },
    variables: Style { form: Form::Shell, unset: Unset::Kept, ..BRACES },
    timeout_unit: Some(MILLISECONDS),
    shortest_startup: Some(Duration::from_secs(60)),
    ..COMMON
};

const ROO: Dialect = Dialect {
    files: &[
        (AppData, "Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"),
        (Project, ".roo/mcp.json"),
    ],
    endings: &["rooveterinaryinc.roo-cline/settings/mcp_settings.json"],
    variables: Style { unset: Unset::Kept, ..BRACES },
    timeout_unit: Some(SECONDS),
    ..COMMON
};

const CLINE: Dialect = Dialect {
    files: &[
        (
            AppData,
            "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ),
        (Home, ".cline/data/settings/cline_mcp_settings.json"),
    ],
    endings: &["cline_mcp_settings.json"],
    keys: Keys { nested: Some("transport"), ..KEYS },
    variables: Style { unset: Unset::Kept, ..BRACES },
    timeout_unit: Some(SECONDS),
    starts_in_project: false,
    ..COMMON
};

const WINDSURF: Dialect = Dialect {
    files: &[(Home, ".codeium/windsurf/mcp_config.json")],
    endings: &["mcp_config.json"],
    variables: Style { unset: Unset::EmptyIfPrefixed, reads_files: true, ..BRACES },
    starts_in_project: false,
    ..COMMON
};
