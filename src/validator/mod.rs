//! Checks values against a JSON Schema, and says what is wrong in a message that a model can use.
//!
//! The schema may be a stranger's, and `jsonschema` has no limit on its work. So the work is
//! counted first (`cost.rs`), and a check that would pass a limit is refused.

mod cost;
mod graph;

use serde_json::Value;

use self::cost::Affordable;
use self::graph::Graph;
use crate::error::excerpt;
use crate::protocol::RawJson;

/// Enough for a model to put several mistakes right at once.
const REPORTED_MISTAKES: usize = 8;

const LARGEST_SCHEMA: usize = 1 << 20;
const BACKTRACKING_STEPS: usize = 100_000;

/// The compiled patterns of a schema share the first size, and none may pass the second.
const ALL_PATTERNS_SIZE: usize = 256 << 20;
const ONE_PATTERN_SIZE: usize = 10 << 20;

pub struct Validator {
    compiled: jsonschema::Validator,
    graph: Graph,
}

impl Validator {
    /// A `$ref` to another document is an error: nothing is fetched.
    pub fn new(schema: &RawJson) -> Result<Self, String> {
        if schema.as_str().len() > LARGEST_SCHEMA {
            return Err(format!("the schema is over the limit of {LARGEST_SCHEMA} bytes"));
        }
        let schema: Value = schema.parse().map_err(|error| error.to_string())?;
        let graph = Graph::new(&schema)?;
        let patterns = jsonschema::PatternOptions::fancy_regex()
            .backtrack_limit(BACKTRACKING_STEPS)
            .size_limit(ONE_PATTERN_SIZE.min(ALL_PATTERNS_SIZE / graph.patterns.max(1)));
        let compiled =
            jsonschema::options().offline().with_pattern_options(patterns).build(&schema);
        Ok(Self { compiled: compiled.map_err(|error| describe(&error))?, graph })
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        let affordable = cost::measure(&self.graph, value)?;
        if self.compiled.is_valid(value) {
            return Ok(());
        }
        match affordable {
            Affordable::AllMistakes => {
                let mistakes = self.compiled.iter_errors(value).take(REPORTED_MISTAKES);
                Err(mistakes.map(|error| describe(&error)).collect::<Vec<_>>().join("; "))
            }
            Affordable::FirstMistake => {
                self.compiled.validate(value).map_err(|error| describe(&error))
            }
            Affordable::Verdict => {
                Err("it does not fit, and finding where would cost too much".into())
            }
        }
    }
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    match error.instance_path().as_str() {
        "" => excerpt(&error.to_string()),
        path => excerpt(&format!("at {path}: {error}")),
    }
}
