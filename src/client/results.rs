//! Reading a tool's result as a program would.

use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::json::lenient::UNREADABLE;
use crate::protocol::{CallToolResult, Content};

impl CallToolResult {
    /// Turns a failure of the tool into an error of kind [`Tool`](ErrorKind::Tool), with this
    /// result as its [`detail`](Error::detail).
    pub fn error_for_tool(self) -> Result<Self> {
        if self.is_error() { Err(self.failure()) } else { Ok(self) }
    }

    /// Decodes the structured content or, where there is none, the JSON in the text. A failure of
    /// the tool is an error, as in [`error_for_tool`](Self::error_for_tool).
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        if self.is_error() {
            return Err(self.failure());
        }
        let parsed = match &self.structured_content {
            Some(content) => content.parse(),
            // The JSON may stand in a block of its own, beside some words about it.
            None => serde_json::from_str(&self.text()).or_else(|cause| {
                let mut blocks = self.content.iter().filter_map(Content::as_text);
                blocks.find_map(|text| serde_json::from_str(text).ok()).ok_or(cause)
            }),
        };
        parsed.map_err(|cause| {
            let (wanted, cause) = (std::any::type_name::<T>(), excerpt(&cause.to_string()));
            Error::new(ErrorKind::InvalidResponse, format!("the result is no `{wanted}`: {cause}"))
        })
    }

    fn failure(&self) -> Error {
        // Some servers give the reason in `isError` itself.
        let in_flag = self.extra.get(UNREADABLE).and_then(|members| members.get("isError"));
        let words = match (self.text(), &self.structured_content, in_flag) {
            (text, Some(content), _) if text.is_empty() => excerpt(content.as_str()),
            (text, _, Some(reason)) if text.is_empty() => excerpt(&reason.to_string()),
            (text, ..) => excerpt(&text),
        };
        Error::new(ErrorKind::Tool, format!("the tool failed: {words}")).with_detail(self.clone())
    }
}
