//! Checks a tool's structured result against its `outputSchema`.

use std::sync::{Arc, OnceLock};

use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{CallToolResult, RawJson};
use crate::validator::Validator;

/// A schema that is compiled when it is first needed.
#[derive(Clone)]
pub(super) struct OutputSchema(Arc<(RawJson, OnceLock<Result<Validator, String>>)>);

impl From<RawJson> for OutputSchema {
    fn from(schema: RawJson) -> Self {
        Self(Arc::new((schema, OnceLock::new())))
    }
}

impl OutputSchema {
    pub fn is(&self, schema: &RawJson) -> bool {
        self.0.0.as_str() == schema.as_str()
    }

    /// A failed result need not fit. The error carries the result, so that it is not lost.
    pub fn check(&self, result: CallToolResult) -> Result<CallToolResult> {
        match (!result.is_error()).then(|| self.fault(&result)).flatten() {
            Some(fault) => Err(Error::new(ErrorKind::InvalidResponse, fault).with_detail(result)),
            None => Ok(result),
        }
    }

    fn fault(&self, result: &CallToolResult) -> Option<String> {
        let (schema, compiled) = &*self.0;
        match (compiled.get_or_init(|| Validator::new(schema)), &result.structured_content) {
            (Err(cause), _) => Some(format!("the tool's outputSchema is unusable: {cause}")),
            // Structured content that is `null` reads as absent.
            (Ok(validator), None) => {
                validator.check(&serde_json::Value::Null).err()?;
                Some("the tool has an outputSchema, but gave no structured content".into())
            }
            (Ok(validator), Some(content)) => {
                let content = content.parse().map_err(|cause| cause.to_string());
                let mistakes = content.and_then(|content| validator.check(&content)).err()?;
                Some(format!("the result does not fit the tool's outputSchema: {mistakes}"))
            }
        }
    }
}
