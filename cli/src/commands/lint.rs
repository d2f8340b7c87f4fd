//! What `doctor` finds wrong with the definitions of a server's tools.

use std::collections::HashSet;

use mcp_dial::model::{Definitions, Provider, RepairKind};
use mcp_dial::protocol::{RawJson, Tool};
use serde::Serialize;
use serde_json::Value;

use crate::console::text::summary;

/// The specification's limit on a tool's name.
const MAX_NAME_LENGTH: usize = 128;

#[derive(Serialize)]
pub struct Finding {
    pub tool: String,
    pub message: String,
    /// The model providers that need this repair. An error has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub providers: Vec<String>,
}

/// Where the tools break the specification.
pub fn errors(tools: &[Tool]) -> Vec<Finding> {
    let (mut errors, mut names) = (Vec::new(), HashSet::new());
    for tool in tools {
        let mut add = |message: String| {
            errors.push(Finding { tool: tool.name.clone(), message, providers: Vec::new() });
        };
        if !names.insert(&tool.name) {
            add("another tool has this name".into());
        }
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
        if !(1..=MAX_NAME_LENGTH).contains(&tool.name.len()) || !tool.name.chars().all(is_allowed) {
            add(format!("a name needs 1 to {MAX_NAME_LENGTH} of A-Z, a-z, 0-9, `_`, `-` and `.`"));
        }
        if !tool.input_schema.parse().is_ok_and(|schema: Value| schema["type"] == "object") {
            add(r#"inputSchema must be an object with "type": "object""#.into());
        } else if let Err(fault) = compile(&tool.input_schema) {
            add(format!("inputSchema is invalid: {fault}"));
        }
        if let Some(Err(fault)) = tool.output_schema.as_ref().map(compile) {
            add(format!("outputSchema is invalid: {fault}"));
        }
    }
    errors
}

fn compile(schema: &RawJson) -> Result<(), String> {
    let schema: Value = schema.parse().map_err(|cause| cause.to_string())?;
    jsonschema::options().offline().build(&schema).map(drop).map_err(|fault| {
        summary(&match fault.instance_path().as_str() {
            "" => fault.to_string(),
            path => format!("{path}: {fault}"),
        })
    })
}

/// What must be changed before a model provider accepts the tools.
pub fn repairs(tools: &[Tool]) -> Vec<Finding> {
    let of_tool = |tool: &Tool| {
        let mut found: Vec<Finding> = Vec::new();
        for &provider in Provider::ALL {
            // Strict mode rewrites nearly every schema, so only its failure is worth a line.
            let is_strict =
                matches!(provider, Provider::OpenAiChatStrict | Provider::OpenAiResponsesStrict);
            let definitions = Definitions::new(provider, [tool]);
            let repairs = definitions.iter().flat_map(|definition| definition.repairs());
            for repair in
                repairs.filter(|repair| !is_strict || repair.kind == RepairKind::NotStrict)
            {
                let (message, provider) = (repair.to_string(), provider.to_string());
                match found.iter_mut().find(|earlier| earlier.message == message) {
                    Some(earlier) => earlier.providers.push(provider),
                    None => found.push(Finding {
                        tool: tool.name.clone(),
                        message,
                        providers: vec![provider],
                    }),
                }
            }
        }
        found
    };
    tools.iter().flat_map(of_tool).collect()
}
