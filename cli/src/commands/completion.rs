//! What Tab completes in the shell.

use std::collections::BTreeMap;

use rustyline::completion::Completer;
use rustyline::{Context, Helper, highlight, hint, validate};
use serde_json::Value;

use crate::schema::Schema;

#[derive(Default)]
pub struct Names {
    pub commands: Vec<String>,
    /// With the schema of each one's arguments.
    pub tools: BTreeMap<String, Value>,
    pub prompts: BTreeMap<String, Value>,
    pub resources: Vec<String>,
}

impl Names {
    /// What may follow the words `before`, where `word` has been typed of it.
    fn candidates(&self, before: &[&str], word: &str) -> Vec<String> {
        match before {
            [] => self.commands.iter().chain(self.tools.keys()).map(whole).collect(),
            ["call" | "tools"] => self.tools.keys().map(whole).collect(),
            ["prompt"] => self.prompts.keys().map(whole).collect(),
            ["read"] | ["watch", ..] => self.resources.iter().map(whole).collect(),
            ["prompt", name, given @ ..] => arguments(self.prompts.get(*name), given, word),
            ["call", name, given @ ..] | [name, given @ ..] => {
                arguments(self.tools.get(*name), given, word)
            }
        }
    }
}

fn arguments(schema: Option<&Value>, given: &[&str], word: &str) -> Vec<String> {
    let parameters = schema.map(|it| Schema::new(it).parameters()).unwrap_or_default();
    let Some((key, _)) = word.split_once('=') else {
        let keys = parameters.iter().map(|it| format!("{}=", quoted(it.name)));
        return keys.filter(|key| !given.iter().any(|it| it.starts_with(key))).collect();
    };
    let Some(parameter) = parameters.iter().find(|it| it.name == key) else { return Vec::new() };
    let choices = parameter.schema.choices().into_iter();
    let choices = choices.map(|(it, _)| it.as_str().map_or_else(|| it.to_string(), String::from));
    let booleans = ["true", "false"].into_iter().filter(|_| parameter.schema.allows("boolean"));
    choices.chain(booleans.map(String::from)).map(|it| format!("{key}={}", whole(it))).collect()
}

fn whole(word: impl AsRef<str>) -> String {
    quoted(word.as_ref()) + " "
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map(String::from).unwrap_or_default()
}

impl Completer for Names {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..cursor].rfind(' ').map_or(0, |space| space + 1);
        let word = &line[start..cursor];
        let mut found = self.candidates(&Vec::from_iter(line[..start].split_whitespace()), word);
        // The editor writes these to the terminal as they are.
        found.retain(|it| it.starts_with(word) && !it.contains(char::is_control));
        Ok((start, found))
    }
}

impl Helper for Names {}
impl highlight::Highlighter for Names {}
impl validate::Validator for Names {}

impl hint::Hinter for Names {
    type Hint = String;
}
