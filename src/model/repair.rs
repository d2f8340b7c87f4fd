//! The record of what was changed in a tool for a provider.

use std::fmt;

use crate::error::excerpt;

/// One change that was made to a tool, so that a provider accepts it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repair {
    /// What kind of change it is.
    pub kind: RepairKind,
    /// Where in the input schema it was made, such as `/properties/tags`. It is empty for the
    /// tool itself and the top of its schema.
    pub path: String,
    /// What was done, for a person to read.
    pub message: String,
}

/// What kind of change a [`Repair`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RepairKind {
    /// The tool or a parameter has another name.
    Renamed,
    /// The same thing is said in another way.
    Rewritten,
    /// A keyword is now only in a description, or gone, so the provider does not enforce it.
    Relaxed,
    /// A recursive, oversized or unknown part was left out, and any value is accepted there.
    Cut,
    /// The model writes this value in another form, which is converted back.
    Encoded,
    /// Strict mode cannot express the tool, so it is offered with `strict: false`.
    NotStrict,
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

impl Repair {
    /// The message may quote the server, so it is shortened and has no control characters.
    pub(super) fn new(kind: RepairKind, path: &str, message: impl AsRef<str>) -> Self {
        Self { kind, path: path.to_owned(), message: excerpt(message.as_ref()) }
    }
}
