//! Checks values against a JSON Schema, and says what is wrong in words that a model can use.

use serde_json::Value;

use crate::error::excerpt;
use crate::protocol::RawJson;

/// Enough for a model to put several mistakes right at once.
const REPORTED_MISTAKES: usize = 8;

pub struct Validator(jsonschema::Validator);

impl Validator {
    /// A `$ref` to another document is an error: nothing is fetched.
    pub fn new(schema: &RawJson) -> Result<Self, String> {
        let schema: Value = schema.parse().map_err(|error| error.to_string())?;
        // The patterns may be a stranger's, so their backtracking is bounded.
        let patterns = jsonschema::PatternOptions::fancy_regex().backtrack_limit(100_000);
        let compiled =
            jsonschema::options().offline().with_pattern_options(patterns).build(&schema);
        compiled.map(Self).map_err(|error| describe(&error))
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let mistakes = self.0.iter_errors(value).take(REPORTED_MISTAKES);
        Err(mistakes.map(|error| describe(&error)).collect::<Vec<_>>().join("; "))
    }
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    match error.instance_path().as_str() {
        "" => excerpt(&error.to_string()),
        path => excerpt(&format!("at {path}: {error}")),
    }
}
