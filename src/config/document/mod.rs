//! Reads a file and parses it into a tree, with a parser for each syntax.

pub mod env_file;
pub mod json;
pub mod toml;
pub mod tree;
pub mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;

use self::tree::{Field, Kind, Node};
use crate::error::{Error, ErrorKind, Result};

const MAX_FILE_SIZE: u64 = 16 << 20;

/// Gives `None` for a file with no value, and an error that starts with its line.
pub type Parser = fn(&Rc<Path>, &str) -> Result<Option<Node>, String>;

pub fn parse(path: &Path, text: &str, parser: Parser) -> Result<Node> {
    let (file, text) = (Rc::from(path), text.trim_start_matches('\u{feff}'));
    match parser(&file, text) {
        Ok(root) => Ok(root.unwrap_or(Node { file, line: 1, kind: Kind::map([]) })),
        Err(problem) => {
            let problem = paste_damage(text, &problem).unwrap_or(problem);
            Err(Error::new(ErrorKind::InvalidInput, format!("{}:{problem}", path.display())))
        }
    }
}

pub fn read(path: &Path, parser: Parser) -> Result<Node> {
    parse(path, &text_of(path)?, parser)
}

/// Names what a copy from a web page or a chat has left on the line that the parser refused.
fn paste_damage(text: &str, problem: &str) -> Option<String> {
    let number: usize = problem.split(':').next()?.parse().ok()?;
    let line = text.lines().nth(number.checked_sub(1)?)?;
    let cause = if line.trim_start().starts_with("```") {
        "remove the Markdown fence (```) around the text"
    } else if line.contains(['\u{a0}', '\u{2007}', '\u{202f}']) {
        "replace the no-break space with a plain one"
    } else if line.contains(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones"
    } else {
        return None;
    };
    Some(format!("{problem}; {cause}"))
}

pub fn text_of(path: &Path) -> Result<String> {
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

pub fn parser_by_extension(path: &Path) -> Option<Parser> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "toml" => Some(toml::parse),
        "yaml" | "yml" => Some(yaml::parse),
        _ => None,
    }
}

/// The string under `key` in a JSON file, if the file can be read.
pub fn text_in(file: &Path, key: &str) -> Option<String> {
    let tree = read(file, json::parse).ok()?;
    Some(Field::new(&tree).get(key)?.text().ok()?.to_owned())
}

/// Finds the line of a byte offset.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(memchr::memchr_iter(b'\n', text.as_bytes()).collect())
    }

    pub fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}
