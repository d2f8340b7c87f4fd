//! A file, read and parsed.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::field::Field;
use super::tree::{Kind, Node};
use crate::error::{Error, ErrorKind, Result};

const MAX_FILE_SIZE: u64 = 16 << 20;

/// Gives `None` for a file with no value, and an error that starts with its line.
pub(super) type Parser = fn(&str) -> Result<Option<Node>, String>;

pub(super) struct Document {
    name: String,
    root: Node,
}

impl Document {
    pub fn parse(name: String, text: &str, parser: Parser) -> Result<Self> {
        let root = parser(text.trim_start_matches('\u{feff}'))
            .map_err(|problem| Error::new(ErrorKind::InvalidInput, format!("{name}:{problem}")))?;
        Ok(Self { name, root: root.unwrap_or(Node { line: 1, kind: Kind::Map(Vec::new()) }) })
    }

    pub fn read(path: &Path, parser: Parser) -> Result<Self> {
        Self::parse(path.display().to_string(), &text_of(path)?, parser)
    }

    pub fn root(&self) -> Field<'_> {
        Field::new(&self.name, &self.root)
    }
}

pub(super) fn text_of(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let failed =
        |cause: io::Error| Error::new(ErrorKind::Io, format!("{name}: {cause}")).with_detail(cause);
    let file = File::open(path).map_err(failed)?;
    file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        let message = format!("{name}: the file is over the limit of {MAX_FILE_SIZE} bytes");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    String::from_utf8(bytes)
        .map_err(|_| Error::new(ErrorKind::InvalidInput, format!("{name}: save the file as UTF-8")))
}
