//! From the text of a file to its tree, with a parser for each syntax.

pub(super) mod json;
mod lines;
pub(super) mod toml;
pub(super) mod yaml;
