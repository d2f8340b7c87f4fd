//! The values of a file in any syntax, and typed access to them with errors that name the line.

use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;

use crate::error::{Error, ErrorKind, excerpt};

#[derive(Clone)]
pub struct Node {
    /// A merged entry holds values of several files, so each value knows its own.
    pub file: Rc<Path>,
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Null,
    Flag(bool),
    /// As it was written, so that `1.10` in `env` reaches the child unchanged.
    Number(String),
    Text(String),
    List(Vec<Node>),
    Map(Box<Members>),
}

/// As in JavaScript, a key that is given twice has its first position and its last value.
pub type Members = IndexMap<String, Node>;

impl Kind {
    pub fn map(members: impl IntoIterator<Item = (String, Node)>) -> Self {
        Self::Map(Box::new(members.into_iter().collect()))
    }
}

impl Node {
    pub fn members(&self) -> Option<&Members> {
        if let Kind::Map(members) = &self.kind { Some(members) } else { None }
    }

    pub fn members_mut(&mut self) -> Option<&mut Members> {
        if let Kind::Map(members) = &mut self.kind { Some(members) } else { None }
    }

    /// Merges `later` into this value. Objects merge key by key, and any other value is replaced.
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

/// What is wrong, and where. It never quotes a value that may be a secret.
#[derive(Clone)]
pub struct Mistake {
    place: String,
    problem: String,
}

pub type Checked<T> = Result<T, Mistake>;

impl Mistake {
    pub fn of_file(self) -> Error {
        Error::new(ErrorKind::InvalidInput, format!("{}: {}", self.place, self.problem))
    }

    pub fn of_server(self, server: &str) -> Error {
        let message = format!("{}: server {server:?}: {}", self.place, self.problem);
        Error::new(ErrorKind::InvalidInput, message)
    }
}

/// A value, with the name that a message calls it by.
#[derive(Clone)]
pub struct Field<'a> {
    name: String,
    pub node: &'a Node,
}

impl<'a> Field<'a> {
    /// Messages name the values below `node` by their path from it.
    pub fn new(node: &'a Node) -> Self {
        Self { name: String::new(), node }
    }

    pub fn file(&self) -> &'a Path {
        &self.node.file
    }

    pub fn mistake(&self, problem: impl Display) -> Mistake {
        let problem = match self.name.as_str() {
            "" => problem.to_string(),
            name => format!("`{}`: {problem}", excerpt(name)),
        };
        Mistake { place: format!("{}:{}", self.file().display(), self.node.line), problem }
    }

    /// `null` is absent.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.member(key, self.node.members()?.get(key)?)
    }

    pub fn at(&self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self.clone(), |field, key| field.get(key))
    }

    fn member(&self, key: &str, node: &'a Node) -> Option<Self> {
        let name =
            if self.name.is_empty() { key.to_owned() } else { format!("{}.{key}", self.name) };
        (!matches!(node.kind, Kind::Null)).then_some(Self { name, node })
    }

    pub fn is_map(&self) -> bool {
        matches!(self.node.kind, Kind::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.node.kind, Kind::List(_))
    }

    pub fn members(&self) -> Checked<Vec<(&'a str, Self)>> {
        let Kind::Map(members) = &self.node.kind else {
            return Err(self.mistake("expected an object"));
        };
        Ok(members
            .iter()
            .filter_map(|(key, node)| Some((key.as_str(), self.member(key, node)?)))
            .collect())
    }

    pub fn elements(&self) -> Checked<Vec<Self>> {
        let Kind::List(items) = &self.node.kind else {
            return Err(self.mistake("expected an array"));
        };
        let element = |(index, node)| Self { name: format!("{}[{index}]", self.name), node };
        Ok(items.iter().enumerate().map(element).collect())
    }

    pub fn flag(&self) -> Checked<bool> {
        match self.node.kind {
            Kind::Flag(flag) => Ok(flag),
            _ => Err(self.mistake("expected true or false")),
        }
    }

    /// A string, or a number or boolean as it was written.
    pub fn text(&self) -> Checked<&'a str> {
        match &self.node.kind {
            Kind::Text(text) | Kind::Number(text) => Ok(text),
            Kind::Flag(flag) => Ok(if *flag { "true" } else { "false" }),
            _ => Err(self.mistake("expected a string")),
        }
    }

    pub fn texts(&self) -> Checked<Vec<&'a str>> {
        self.elements()?.iter().map(Self::text).collect()
    }

    pub fn number(&self) -> Checked<f64> {
        let number = self.text().ok().and_then(|text| text.trim().parse().ok());
        number
            .filter(|n: &f64| *n >= 0.0)
            .ok_or_else(|| self.mistake("expected a number, 0 or more"))
    }

    /// A time in units of `unit`. Zero counts as not set.
    pub fn duration(&self, unit: Duration) -> Checked<Option<Duration>> {
        let time = Duration::try_from_secs_f64(self.number()? * unit.as_secs_f64());
        Ok(Some(time.map_err(|_| self.mistake("is too long"))?).filter(|time| !time.is_zero()))
    }

    /// The strings of the list at `path`. There are none if it is absent.
    pub fn texts_at(&self, path: &[&str]) -> Checked<Vec<&'a str>> {
        self.at(path).map_or(Ok(Vec::new()), |list| list.texts())
    }

    pub fn flag_at(&self, path: &[&str]) -> Checked<Option<bool>> {
        self.at(path).map(|field| field.flag()).transpose()
    }
}
