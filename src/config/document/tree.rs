//! The values of a file in any syntax, each with its file and line.

use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

#[derive(Clone)]
pub(super) struct Node {
    /// A merged entry holds values of several files, so each value knows its own.
    pub file: Rc<Path>,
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
    Map(Box<Members>),
}

/// As in JavaScript, a key that is given twice has its first position and its last value.
pub(super) type Members = IndexMap<String, Node>;

impl Kind {
    pub fn map(members: impl IntoIterator<Item = (String, Node)>) -> Self {
        Self::Map(Box::new(members.into_iter().collect()))
    }
}

impl Node {
    /// Another value at the place of this one.
    pub fn with(&self, kind: Kind) -> Self {
        Self { file: self.file.clone(), line: self.line, kind }
    }

    pub fn members(&self) -> Option<&Members> {
        if let Kind::Map(members) = &self.kind { Some(members) } else { None }
    }

    pub fn members_mut(&mut self) -> Option<&mut Members> {
        if let Kind::Map(members) = &mut self.kind { Some(members) } else { None }
    }

    /// Lays `later` over this value. Objects merge key by key, and any other value is replaced.
    pub fn merge(&mut self, later: &Self) {
        let (Some(members), Some(others)) = (self.members_mut(), later.members()) else {
            return self.clone_from(later);
        };
        for (key, value) in others {
            let member = members.entry(key.clone());
            member.and_modify(|member| member.merge(value)).or_insert_with(|| value.clone());
        }
    }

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
