//! YAML. The tree is built from the parser's events, which keep each scalar as it was written.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use granit_parser::{Event, Options, Parser, ScalarStyle, StrInput};

use super::tree::{Kind, Node};

const MAX_DEPTH: usize = 128;
/// Bounds what anchors and aliases copy, since nested aliases multiply.
const MAX_COPIED_BYTES: usize = 16 << 20;

pub fn parse(file: &Rc<Path>, text: &str) -> Result<Option<Node>, String> {
    // Another crate in the build may have turned on the parser's feature for comments.
    let mut options = Options::default();
    options.set_emit_comments(false);
    let parser = Parser::new_from_str_with_options(text, options);
    let mut builder = Builder { file, parser, anchors: HashMap::new(), copied: 0 };
    let mut root = None;
    while let Some((event, line)) = builder.event()? {
        if let Event::DocumentStart { .. } = event {
            let document = builder.next(0)?.filter(|node| !matches!(node.kind, Kind::Null));
            if root.is_some() && document.is_some() {
                return Err(format!("{line}: expected one document, and found a second"));
            }
            root = root.or(document);
        }
    }
    Ok(root)
}

struct Builder<'a> {
    file: &'a Rc<Path>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    copied: usize,
}

impl<'a> Builder<'a> {
    fn event(&mut self) -> Result<Option<(Event<'a>, usize)>, String> {
        let event = self.parser.next_event().transpose().map_err(|error| {
            format!("{}:{}: {}", error.marker().line(), error.marker().col() + 1, error.info())
        })?;
        Ok(event.map(|(event, span)| (event, span.start.line())))
    }

    /// The next value, or `None` at the end of a list or map.
    fn next(&mut self, depth: usize) -> Result<Option<Node>, String> {
        let Some((event, line)) = self.event()? else { return Ok(None) };
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        let anchor = event.anchor_id();
        let kind = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } => {
                if has_odd_space(&value) {
                    return Err(format!("{line}: YAML takes this space for text"));
                }
                plain(&value)
            }
            Event::Scalar { value, .. } => Kind::Text(value.into_owned()),
            Event::SequenceStart { .. } => {
                let items = std::iter::from_fn(|| self.next(depth + 1).transpose());
                Kind::List(items.collect::<Result<_, _>>()?)
            }
            Event::MappingStart { .. } => self.map(depth + 1)?,
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id);
                let node = node.ok_or_else(|| format!("{line}: an alias is inside its anchor"))?;
                count_copy(node, depth, line, &mut self.copied)?;
                return Ok(Some(node.clone()));
            }
            _ => return Ok(None),
        };
        let node = Node { file: self.file.clone(), line, kind };
        if let Some(anchor) = anchor {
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
