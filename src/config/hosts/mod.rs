//! The hosts, the dialect of each, and which host a file belongs to. A host with many rules of
//! its own has a file.

mod claude_code;
mod codex;
mod continue_dev;
mod gemini;
mod goose;
mod opencode;
mod zed;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::dialect::environment::{EVERYTHING, Environment};
use super::dialect::locations::Base::{AppData, Home, Project};
use super::dialect::locations::{Base, Folders, Holds, Scope, both, servers, settings};
use super::dialect::stack::Stack;
use super::dialect::variables::{Form, Style, Unset};
use super::dialect::{
    BRACES, COMMON, Dialect, KEYS, Keys, MILLISECONDS, Policy, SECONDS, any_entry, folder_variable,
};
use super::document::env_file::Syntax;
use super::document::tree::{Checked, Field};
use super::pattern::matches;

/// A program that keeps a list of MCP servers. It decides what the keys of its files mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Host {
    /// Claude Desktop.
    ClaudeDesktop,
    /// Claude Code, and its plugins.
    ClaudeCode,
    /// Cursor.
    Cursor,
    /// Visual Studio Code.
    VsCode,
    /// Gemini CLI.
    GeminiCli,
    /// Codex.
    Codex,
    /// Zed.
    Zed,
    /// opencode.
    Opencode,
    /// GitHub Copilot CLI.
    CopilotCli,
    /// Roo Code.
    Roo,
    /// Cline.
    Cline,
    /// Windsurf.
    Windsurf,
    /// goose.
    Goose,
    /// Kiro.
    Kiro,
    /// Amazon Q Developer.
    AmazonQ,
    /// Continue.
    Continue,
}

impl Host {
    /// Every host.
    pub const ALL: &[Self] = &[
        Self::ClaudeDesktop,
        Self::ClaudeCode,
        Self::Cursor,
        Self::VsCode,
        Self::GeminiCli,
        Self::Codex,
        Self::Zed,
        Self::Opencode,
        Self::CopilotCli,
        Self::Roo,
        Self::Cline,
        Self::Windsurf,
        Self::Goose,
        Self::Kiro,
        Self::AmazonQ,
        Self::Continue,
    ];
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::GeminiCli => "Gemini CLI",
            Self::Codex => "Codex",
            Self::Zed => "Zed",
            Self::Opencode => "opencode",
            Self::CopilotCli => "Copilot CLI",
            Self::Roo => "Roo Code",
            Self::Cline => "Cline",
            Self::Windsurf => "Windsurf",
            Self::Goose => "goose",
            Self::Kiro => "Kiro",
            Self::AmazonQ => "Amazon Q",
            Self::Continue => "Continue",
        })
    }
}

pub fn dialect(host: Option<Host>) -> &'static Dialect {
    let Some(host) = host else { return &COMMON };
    match host {
        Host::ClaudeDesktop => &CLAUDE_DESKTOP,
        Host::ClaudeCode => &claude_code::DIALECT,
        Host::Cursor => &CURSOR,
        Host::VsCode => &VS_CODE,
        Host::GeminiCli => &gemini::DIALECT,
        Host::Codex => &codex::DIALECT,
        Host::Zed => &zed::DIALECT,
        Host::Opencode => &opencode::DIALECT,
        Host::CopilotCli => &COPILOT_CLI,
        Host::Roo => &ROO,
        Host::Cline => &CLINE,
        Host::Windsurf => &WINDSURF,
        Host::Goose => &goose::DIALECT,
        Host::Kiro => &KIRO,
        Host::AmazonQ => &AMAZON_Q,
        Host::Continue => &continue_dev::DIALECT,
    }
}

const CLAUDE_DESKTOP: Dialect = Dialect {
    files: &[
        servers(AppData, &["Claude/claude_desktop_config.json"]),
        // Windows shows the packaged build this file in place of the other.
        servers(
            Base::Variable("LOCALAPPDATA", "AppData/Local"),
            &["Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json"],
        ),
    ],
    last_file_only: true,
    endings: &["claude_desktop_config.json"],
    starts_in_project: false,
    ..COMMON
};

const CURSOR: Dialect = Dialect {
    files: &[servers(Home, &[".cursor/mcp.json"]), servers(Project, &[".cursor/mcp.json"])],
    ..COMMON
};

const VS_CODE: Dialect = Dialect {
    files: &[
        both(AppData, &["Code/User/settings.json"]),
        servers(AppData, &["Code/User/mcp.json"]),
        both(Project, &[".vscode/settings.json"]),
        servers(Project, &[".vscode/mcp.json"]),
    ],
    endings: &["User/settings.json", "User/mcp.json"],
    policy: vs_code_policy,
    variables: Style { unset: Unset::EmptyIfPrefixed, ..BRACES },
    own_variables: |_, folders| Vec::from_iter(folder_variable("workspaceRoot", folders.project())),
    environment: Environment { syntax: Syntax::Dotenv, appends_path: true, ..EVERYTHING },
    tilde_in_arguments: true,
    ..COMMON
};

fn vs_code_policy<'a>(stack: &Stack<'a>) -> Checked<Policy<'a>> {
    let enabled = stack.setting(&["chat.mcp.enabled"]).map_or(Ok(true), |switch| switch.flag())?;
    // With `registry`, only servers from VS Code's own gallery run.
    let access = stack.setting(&["chat.mcp.access"]).map_or(Ok("all"), |access| access.text())?;
    Ok(Policy { is_on: Box::new(move |_| Ok(enabled && access == "all")), ..Policy::default() })
}

const COPILOT_HOME: Base = Base::Variable("COPILOT_HOME", ".copilot");

const COPILOT_CLI: Dialect = Dialect {
    files: &[
        settings(COPILOT_HOME, &["config.json", "settings.json"]),
        servers(COPILOT_HOME, &["mcp-config.json"]),
        servers(Project, &[".github/mcp.json"]),
    ],
    endings: &["mcp-config.json"],
    recognizes: |root| {
        any_entry(root, "mcpServers", |entry| {
            entry.get("tools").is_some_and(|tools| tools.texts().is_ok())
        })
    },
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
        servers(
            AppData,
            &["Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"],
        ),
        servers(Project, &[".roo/mcp.json"]),
    ],
    endings: &["rooveterinaryinc.roo-cline/settings/mcp_settings.json"],
    variables: Style { unset: Unset::Kept, ..BRACES },
    timeout_unit: Some(SECONDS),
    ..COMMON
};

const CLINE: Dialect = Dialect {
    files: &[
        servers(
            AppData,
            &["Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"],
        ),
        servers(Home, &[".cline/data/settings/cline_mcp_settings.json"]),
    ],
    endings: &["cline_mcp_settings.json"],
    keys: Keys { nested: Some("transport"), ..KEYS },
    variables: Style { unset: Unset::Kept, ..BRACES },
    timeout_unit: Some(SECONDS),
    starts_in_project: false,
    ..COMMON
};

const WINDSURF: Dialect = Dialect {
    files: &[servers(Home, &[".codeium/windsurf/mcp_config.json"])],
    endings: &["mcp_config.json"],
    variables: Style { unset: Unset::EmptyIfPrefixed, reads_files: true, ..BRACES },
    starts_in_project: false,
    ..COMMON
};

const KIRO: Dialect = Dialect {
    files: &[
        servers(Home, &[".kiro/settings/mcp.json"]),
        servers(Project, &[".kiro/settings/mcp.json"]),
    ],
    ..COMMON
};

const AMAZON_Q: Dialect = Dialect {
    files: &[servers(Home, &[".aws/amazonq/mcp.json"]), servers(Project, &[".amazonq/mcp.json"])],
    keys: Keys { oauth: &[("oauthScopes", "scopes")], ..KEYS },
    variables: Style { unset: Unset::Kept, ..BRACES },
    environment: EVERYTHING,
    timeout_unit: Some(MILLISECONDS),
    ..COMMON
};

/// The host that keeps its servers at this absolute path, and the project if it is a project's.
pub fn owner(file: &Path, folders: &Folders) -> Option<(Host, Option<PathBuf>)> {
    let mut in_projects = Vec::new();
    for &host in Host::ALL {
        for location in
            dialect(Some(host)).files.iter().filter(|location| location.holds != Holds::Settings)
        {
            for folder in location.names.iter().filter_map(|name| without_ending(file, name)) {
                if location.base.scope() == Scope::Project {
                    in_projects.push((host, folder));
                } else if folders.all(location.base).iter().any(|base| base == folder) {
                    return Some((host, None));
                }
            }
        }
    }
    // The longest ending counts: `.opencode/opencode.json` does not make `.opencode` a project.
    let (host, project) =
        in_projects.into_iter().min_by_key(|(_, project)| project.as_os_str().len())?;
    Some((host, Some(project.to_owned())))
}

/// The host whose files end like this one, wherever they lie.
pub fn by_ending(file: &Path) -> Option<Host> {
    let fits = |ending: &&str| without_ending(file, ending).is_some();
    Host::ALL.iter().copied().find(|&host| dialect(Some(host)).endings.iter().any(fits))
}

pub fn by_content(root: &Field<'_>) -> Option<Host> {
    Host::ALL.iter().copied().find(|&host| (dialect(Some(host)).recognizes)(root))
}

fn without_ending<'a>(file: &'a Path, ending: &str) -> Option<&'a Path> {
    ending.rsplit_terminator('/').try_fold(file, |path, part| {
        path.parent()
            .filter(|_| path.file_name().is_some_and(|name| matches(part, &name.to_string_lossy())))
    })
}
