//! Files of `NAME=value` lines. A `$` is a `$`, and the only escape is `\n` between double quotes.

use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// For a host whose parser is not known: a line that is no assignment is a mistake, and a
    /// comment starts with a space and `#`.
    Strict,
    /// As VS Code and Node's `dotenv` read: such a line is skipped, `:` may stand for `=`, and any
    /// `#` outside quotes starts a comment.
    Dotenv,
}

/// Fails with the number of the first line that is not an assignment.
pub fn parse(text: &str, syntax: Syntax) -> Result<BTreeMap<String, String>, usize> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut variables, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        let (line, mut after) = first_line(rest);
        match assignment(rest, syntax) {
            Some((name, value, following)) => {
                variables.insert(name.to_owned(), value);
                after = following;
            }
            None if is_blank(line) || syntax == Syntax::Dotenv => {}
            None => return Err(text.matches('\n').count() - rest.matches('\n').count() + 1),
        }
        rest = after.trim_start();
    }
    Ok(variables)
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty() || line.trim().starts_with('#')
}

/// The name and the value at the start of `text`, and the lines after them.
fn assignment(text: &str, syntax: Syntax) -> Option<(&str, String, &str)> {
    let text = text.strip_prefix("export ").unwrap_or(text);
    let is_separator = |c| c == '=' || c == ':' && syntax == Syntax::Dotenv;
    let (name, value) = text.split_at(first_line(text).0.find(is_separator)?);
    let (name, value) = (name.trim(), value.get(1..)?);
    if is_blank(name) || name.contains(|c: char| c.is_whitespace() || c == '\0') {
        return None;
    }
    let start = value.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
    if let Some((value, after)) = quoted(start) {
        return Some((name, value, after));
    }
    let (line, after) = first_line(value);
    let comment = match syntax {
        Syntax::Strict if start.starts_with(['"', '\'']) => return None,
        Syntax::Strict => " #",
        Syntax::Dotenv => "#",
    };
    Some((name, line.split(comment).next()?.trim().to_owned(), after))
}

/// A value in quotes may span lines. A quote after `\` ends it only if no later quote does, and
/// the `\` stays.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|c| ['"', '\'', '`'].contains(c))?;
    let (text, mut found) = (text.get(1..)?, None);
    for (end, _) in text.match_indices(quote) {
        let (value, rest) =
            (text.get(..end)?, text.get(end + 1..)?.trim_start_matches([' ', '\t']));
        if rest.is_empty() || rest.starts_with(['\n', '#']) {
            found = Some((value, rest));
        }
        if !value.ends_with('\\') {
            break;
        }
    }
    let (value, rest) = found?;
    Some((if quote == '"' { value.replace("\\n", "\n") } else { value.into() }, first_line(rest).1))
}
