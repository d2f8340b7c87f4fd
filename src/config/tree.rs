//! The values of a file in any syntax, each with its line.

use serde_json::Value;

#[derive(Clone)]
pub(super) struct Node {
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Null,
    Flag(bool),
    /// As it was written, so that `1.10` in `env` reaches the child unchanged.
    Number(String),
    Text(String),
    List(Vec<Node>),
    /// In the order written, equal keys included.
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Null => Value::Null,
            Kind::Flag(flag) => Value::Bool(*flag),
            Kind::Number(text) => text.parse().map_or_else(|_| text.as_str().into(), Value::Number),
            Kind::Text(text) => text.as_str().into(),
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(members) => {
                members.iter().map(|(key, value)| (key.clone(), value.to_json())).collect()
            }
        }
    }
}
