//! The hosts whose files can be read.

use std::fmt;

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

/// Whom a file belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// The user, whatever the folder.
    User,
    /// The folder. Whoever wrote that chose its programs, so ask before you start them.
    Project,
}
