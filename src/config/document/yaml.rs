//! YAML. The tree is built from the parser's events, which keep each scalar as it was written.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use crate::config::tree::{Kind, Node};

const MAX_DEPTH: usize = 128;
/// Bounds what anchors and aliases copy, since nested aliases multiply.
const MAX_COPIED_BYTES: usize = 16 << 20;

pub(in crate::config) fn parse(file: &Rc<Path>, text: &str) -> Result<Option<Node>, String> {
    let mut builder =
        Builder { file, parser: Parser::new_from_str(text), anchors: HashMap::new(), copied: 0 };
    let mut root = None;
    loop {
        match builder.event()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::DocumentStart(_), line) => {
                let document = builder.next(0)?.filter(|node| !matches!(node.kind, Kind::Null));
                if root.is_some() && document.is_some() {
                    return Err(format!("{line}: expected one document, and found a second"));
                }
                root = root.or(document);
            }
            _ => {}
        }
    }
}

struct Builder<'a> {
    file: &'a Rc<Path>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    copied: usize,
}

impl<'a> Builder<'a> {
    fn event(&mut self) -> Result<(Event<'a>, usize), String> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(e)) => {
                Err(format!("{}:{}: {}", e.marker().line(), e.marker().col() + 1, e.info()))
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    /// The next value, or `None` at the end of a list or map.
    fn next(&mut self, depth: usize) -> Result<Option<Node>, String> {
        let (event, line) = self.event()?;
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        let (kind, anchor) = match event {
            Event::Scalar(text, ScalarStyle::Plain, _, None) if has_odd_space(&text) => {
                return Err(format!("{line}: YAML takes this space for text"));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, None) => (plain(&text), anchor),
            Event::Scalar(text, _, anchor, _) => (Kind::Text(text.into_owned()), anchor),
            Event::SequenceStart(anchor, _) => {
                let items = std::iter::from_fn(|| self.next(depth + 1).transpose());
                (Kind::List(items.collect::<Result<_, _>>()?), anchor)
            }
            Event::MappingStart(anchor, _) => (self.map(depth + 1)?, anchor),
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor);
                let node = node.ok_or_else(|| format!("{line}: an alias is inside its anchor"))?;
                count_copy(node, depth, line, &mut self.copied)?;
                return Ok(Some(node.clone()));
            }
            _ => return Ok(None),
        };
        let node = Node { file: self.file.clone(), line, kind };
        if anchor != 0 {
            count_copy(&node, depth, line, &mut self.copied)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn map(&mut self, depth: usize) -> Result<Kind, String> {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        while let Some(key) = self.next(depth)? {
            let name = match key.kind {
                Kind::Text(name) | Kind::Number(name) => name,
                Kind::Flag(flag) => flag.to_string(),
                _ => return Err(format!("{}: expected a string as a key", key.line)),
            };
            match (name.as_str(), self.next(depth)?) {
                ("<<", Some(Node { kind: Kind::Map(members), .. })) => merged.extend(*members),
                ("<<", _) => return Err(format!("{}: expected one map after `<<`", key.line)),
                (_, value) => own.extend(value.map(|value| (name, value))),
            }
        }
        // The last of two equal keys counts, so a map's own keys win over merged ones.
        merged.append(&mut own);
        Ok(Kind::map(merged))
    }
}

/// A no-break space that was meant as an indent, or as the space after `:` or `-`, becomes part of
/// a key or a value, and the file means something else with no error.
fn has_odd_space(text: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() && !c.is_ascii();
    text.starts_with(is_odd)
        || text.ends_with(is_odd)
        || text.split([':', '-']).skip(1).any(|after| after.starts_with(is_odd))
}

fn plain(text: &str) -> Kind {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Kind::Null,
        "true" | "True" | "TRUE" => Kind::Flag(true),
        "false" | "False" | "FALSE" => Kind::Flag(false),
        _ if text.parse::<serde_json::Number>().is_ok() => Kind::Number(text.to_owned()),
        _ => Kind::Text(text.to_owned()),
    }
}

/// Adds the size of `node` to `copied`, and checks the limits for a copy of it at `depth`.
fn count_copy(node: &Node, depth: usize, line: usize, copied: &mut usize) -> Result<(), String> {
    *copied += size_of::<Node>();
    match &node.kind {
        _ if depth > MAX_DEPTH => return Err(too_deep(line)),
        Kind::Null | Kind::Flag(_) => {}
        Kind::Number(text) | Kind::Text(text) => *copied += text.len(),
        Kind::List(items) => {
            items.iter().try_for_each(|item| count_copy(item, depth + 1, line, copied))?;
        }
        Kind::Map(members) => members.iter().try_for_each(|(key, value)| {
            *copied += key.len();
            count_copy(value, depth + 1, line, copied)
        })?,
    }
    if *copied > MAX_COPIED_BYTES {
        return Err(format!(
            "{line}: aliases copy more than the limit of {MAX_COPIED_BYTES} bytes"
        ));
    }
    Ok(())
}

fn too_deep(line: usize) -> String {
    format!("{line}: values are nested more than {MAX_DEPTH} deep")
}
