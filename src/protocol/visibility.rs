//! Whom MCP Apps lets use a tool.

use serde_json::Value;

use super::Tool;

/// Who may see and call a tool, by its `_meta.ui.visibility` (MCP Apps).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Visibility {
    /// The model may.
    pub model: bool,
    /// An app of the tool's own server may.
    pub app: bool,
}

impl Visibility {
    /// A tool that says nothing is for both.
    pub fn of(tool: &Tool) -> Self {
        let stated = tool.meta.as_ref().and_then(|meta| meta.get("ui")?.get("visibility"));
        let names = |who: &str| match stated {
            None | Some(Value::Null) => true,
            Some(Value::Array(all)) => all.iter().any(|one| one == who),
            Some(one) => one == who,
        };
        Self { model: names("model"), app: names("app") }
    }
}
