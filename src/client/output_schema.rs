//! Checks a tool's structured result against its `outputSchema`.

use std::sync::OnceLock;

use super::scope::Scope;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{CallToolResult, RawJson};
use crate::validator::Validator;

/// A schema that is compiled when it is first needed.
pub(super) struct OutputSchema {
    schema: RawJson,
    compiled: OnceLock<Result<Validator, String>>,
}

impl OutputSchema {
    pub fn new(schema: RawJson) -> Self {
        Self { schema, compiled: OnceLock::new() }
    }

    fn fault(&self, result: &CallToolResult) -> Option<String> {
        match (
            self.compiled.get_or_init(|| Validator::new(&self.schema)),
            &result.structured_content,
        ) {
            (Err(cause), _) => Some(format!("the tool's outputSchema is unusable: {cause}")),
            // Structured content that is `null` reads as absent.
            (Ok(validator), None) => {
                validator.check(&serde_json::Value::Null).err()?;
                Some("the tool has an outputSchema, but gave no structured content".into())
            }
            (Ok(validator), Some(content)) => {
                let mistakes = validator.check(content).err()?;
                Some(format!("the result does not fit the tool's outputSchema: {mistakes}"))
            }
        }
    }
}

impl Scope {
    /// A failed result need not fit. The error carries the result, so that it is not lost.
    pub fn check_output(
        &self,
        tool: Option<&str>,
        result: CallToolResult,
    ) -> Result<CallToolResult> {
        let tool = tool.filter(|_| !result.is_error()).and_then(|name| self.core.tools.get(name));
        match tool.and_then(|tool| tool.output.as_ref()?.fault(&result)) {
            Some(fault) => Err(Error::new(ErrorKind::InvalidResponse, fault).with_detail(result)),
            None => Ok(result),
        }
    }
}
