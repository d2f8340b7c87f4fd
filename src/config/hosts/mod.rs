//! The dialect of each host. One with rules of its own has a file.

mod claude_code;
mod claude_plugins;
mod codex;
mod continue_dev;
mod gemini;
mod goose;
mod opencode;
mod zed;

use std::time::Duration;

use super::dialect::{
    BRACES, COMMON, Dialect, KEYS, Keys, MILLISECONDS, Policy, SECONDS, any_entry, folder_variable,
};
use super::env_file::Syntax;
use super::environment::{EVERYTHING, Environment};
use super::field::Checked;
use super::folders::Base::{self, AppData, Home, Project};
use super::host::Host;
use super::locate::{both, servers, settings};
use super::stack::Stack;
use super::variables::{Form, Style, Unset};

pub(super) fn dialect(host: Option<Host>) -> &'static Dialect {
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
