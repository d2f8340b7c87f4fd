//! Checks a tool's structured result against its `outputSchema`.

pub(super) use self::imp::OutputSchema;

#[cfg(feature = "validate")]
mod imp {
    use std::sync::OnceLock;

    use jsonschema::{PatternOptions, Retrieve, Uri, Validator};
    use serde_json::Value;

    use crate::error::{BoxError, Error, ErrorKind, Result, excerpt};
    use crate::protocol::{CallToolResult, RawJson};

    pub struct OutputSchema {
        schema: RawJson,
        compiled: OnceLock<Result<Validator, String>>,
    }

    impl OutputSchema {
        pub fn new(schema: RawJson) -> Self {
            Self { schema, compiled: OnceLock::new() }
        }

        /// A failed result need not fit. The error carries the result, so that it is not lost.
        pub fn check(&self, result: CallToolResult) -> Result<CallToolResult> {
            match self.fault(&result).filter(|_| !result.is_error()) {
                Some(fault) => {
                    Err(Error::new(ErrorKind::InvalidResponse, excerpt(&fault)).with_detail(result))
                }
                None => Ok(result),
            }
        }

        fn fault(&self, result: &CallToolResult) -> Option<String> {
            match (self.compiled.get_or_init(|| compile(&self.schema)), &result.structured_content)
            {
                (Err(cause), _) => Some(format!("the tool's outputSchema is unusable: {cause}")),
                (_, None) => {
                    Some("the tool has an outputSchema, but gave no structured content".into())
                }
                (Ok(validator), Some(content)) => validator.validate(content).err().map(|error| {
                    let (path, what) = (error.instance_path(), error.masked());
                    format!("the result does not fit the tool's outputSchema at `{path}`: {what}")
                }),
            }
        }
    }

    fn compile(schema: &RawJson) -> Result<Validator, String> {
        let schema: Value = schema.parse().map_err(|error| error.to_string())?;
        // Bounded backtracking, since the patterns are the server's.
        let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000);
        let options =
            jsonschema::options().with_retriever(NoFetching).with_pattern_options(patterns);
        options.build(&schema).map_err(|error| error.to_string())
    }

    /// Holds even if another crate turns on the features with which `jsonschema` fetches.
    struct NoFetching;

    impl Retrieve for NoFetching {
        fn retrieve(&self, _: &Uri<String>) -> Result<Value, BoxError> {
            Err("a `$ref` to another document is never fetched".into())
        }
    }
}

/// Without the feature, checking cannot be switched on, so none of these is ever made.
#[cfg(not(feature = "validate"))]
mod imp {
    use crate::error::Result;
    use crate::protocol::{CallToolResult, RawJson};

    pub struct OutputSchema;

    impl OutputSchema {
        pub fn new(_: RawJson) -> Self {
            Self
        }

        pub fn check(&self, result: CallToolResult) -> Result<CallToolResult> {
            Ok(result)
        }
    }
}
