//! Matches URIs against an RFC 6570 template, which that RFC only expands. The server reads a
//! resource by it, and the hub finds the server that has one.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use regex::bytes::{Regex, RegexBuilder};

/// A longer URI matches nothing, which bounds the time that matching takes.
const LONGEST_URI: usize = 64 * 1024;

pub(crate) type Variables = BTreeMap<String, String>;

pub(crate) struct UriTemplate {
    pattern: Regex,
    /// The variable in each group of the pattern, or `None` for a part of the query.
    groups: Vec<Option<String>>,
    query: Vec<String>,
    /// Of two templates that match a URI, the one with more fixed text wins.
    pub fixed_length: usize,
}

impl UriTemplate {
    pub fn new(template: &str) -> Result<Self, String> {
        let (mut pattern, mut groups, mut query) = (String::from("^"), Vec::new(), Vec::new());
        let mut rest = template;
        while let Some((literal, after)) = rest.split_once('{') {
            let (expression, after) = after.split_once('}').ok_or("a `{` is not closed")?;
            let unsupported = || format!("the expression {{{expression}}} is not supported");
            let variables = expression.trim_start_matches(['+', '#', '/', '.', ';', '?', '&']);
            let operator = expression.strip_suffix(variables).unwrap_or_default();
            let in_query = matches!(operator, "?" | "&");
            pattern += &escape(literal)?;
            if in_query {
                pattern += "(?:[?&]([^#]*?))?";
                groups.push(None);
            }
            for (position, variable) in variables.split(',').enumerate() {
                let name = name_of(variable).ok_or_else(unsupported)?.to_owned();
                if in_query {
                    query.push(name);
                    continue;
                }
                let text = if variable.ends_with('*') { "[^?#]+" } else { "[^/?#]+" };
                // A greedy variable would leave nothing to an extension or a parameter after it.
                let is_greedy = !after.starts_with("{.") && !after.starts_with("{;");
                let text = format!("{text}{}", if is_greedy { "" } else { "?" });
                pattern += &group(operator, position == 0, &name, &text).ok_or_else(unsupported)?;
                groups.push(Some(name));
            }
            rest = after;
        }
        pattern += &escape(rest)?;
        let pattern = RegexBuilder::new(&(pattern + "$")).unicode(false).build();
        let fixed_length = template.split(['{', '}']).step_by(2).map(str::len).sum();
        Ok(Self {
            pattern: pattern.map_err(|error| error.to_string())?,
            groups,
            query,
            fixed_length,
        })
    }

    #[cfg(feature = "server")]
    pub fn has_variable(&self, name: &str) -> bool {
        self.groups.iter().flatten().chain(&self.query).any(|other| other == name)
    }

    /// The decoded variables, if `uri` matches.
    pub fn matches(&self, uri: &str) -> Option<Variables> {
        let captures =
            self.pattern.captures(Some(uri).filter(|uri| uri.len() <= LONGEST_URI)?.as_bytes())?;
        let mut found = Vec::new();
        for (name, capture) in self.groups.iter().zip(captures.iter().skip(1)) {
            let Some(text) = capture.and_then(|capture| uri.get(capture.range())) else { continue };
            match name {
                Some(name) => found.push((name.as_str(), text)),
                None => {
                    let pairs = text.split('&').filter_map(|pair| pair.split_once('='));
                    found.extend(
                        pairs.filter(|(name, _)| self.query.iter().any(|known| known == name)),
                    );
                }
            }
        }
        let decode = |(name, text): (&str, &str)| {
            Some((name.to_owned(), percent_decode_str(text).decode_utf8().ok()?.into_owned()))
        };
        found.into_iter().map(decode).collect()
    }
}

/// A variable without its modifier, which is `*` or a length such as `:3`.
fn name_of(variable: &str) -> Option<&str> {
    let name = match variable.split_once(':') {
        Some((name, length)) => length.parse::<u16>().ok().map(|_| name)?,
        None => variable.strip_suffix('*').unwrap_or(variable),
    };
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-%".contains(&byte);
    (!name.is_empty() && name.bytes().all(is_allowed)).then_some(name)
}

fn escape(literal: &str) -> Result<String, String> {
    if literal.contains('}') {
        Err("a `}` is not opened".into())
    } else {
        Ok(regex::escape(literal))
    }
}

/// The pattern for one variable of an expression. `text` is what a plain variable can hold.
fn group(operator: &str, is_first: bool, name: &str, text: &str) -> Option<String> {
    let comma = if is_first { "" } else { "," };
    Some(match operator {
        "" => format!("{comma}({text})"),
        // Not greedy, so that it leaves a query or a fragment to the variables after it.
        "+" => format!("{comma}(.+?)"),
        "#" => format!("(?:{}(.+?))?", if is_first { "#" } else { "," }),
        "/" => format!("(?:/({text}))?"),
        "." => r"(?:\.([^/?#.]+))?".into(),
        ";" => format!("(?:;{}(?:=([^/?#;]*))?)?", regex::escape(name)),
        _ => return None,
    })
}
