//! Matches URIs against an RFC 6570 template, which that RFC only expands.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use regex::bytes::{Regex, RegexBuilder};

/// A longer URI matches nothing, which bounds the time that matching takes.
const LONGEST_URI: usize = 64 * 1024;

pub type Variables = BTreeMap<String, String>;

pub struct UriTemplate {
    /// Has a group for each of `path`, and then one for the query if `query` is not empty.
    pattern: Regex,
    path: Vec<String>,
    query: Vec<String>,
}

impl UriTemplate {
    pub fn new(template: &str) -> Result<Self, String> {
        let (mut pattern, mut path, mut query) = (String::from("^"), Vec::new(), Vec::new());
        let mut rest = template;
        while let Some((literal, after)) = rest.split_once('{') {
            let (expression, after) = after.split_once('}').ok_or("a `{` is not closed")?;
            let names = expression.trim_start_matches(['+', '#', '/', '.', '?', '&']);
            let operator = expression.strip_suffix(names).unwrap_or_default();
            let in_query = matches!(operator, "?" | "&");
            if !query.is_empty() && (!in_query || !literal.is_empty()) {
                return Err("the query's variables must come last".into());
            }
            pattern += &escape(literal)?;
            for (position, name) in names.split(',').enumerate() {
                let (name, exploded) =
                    name.strip_suffix('*').map_or((name, false), |it| (it, true));
                let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
                let unsupported = || format!("the expression {{{expression}}} is not supported");
                if name.is_empty() || !name.bytes().all(allowed) {
                    return Err(unsupported());
                }
                if in_query {
                    query.push(name.to_owned());
                } else {
                    pattern += &group(operator, position == 0, exploded).ok_or_else(unsupported)?;
                    path.push(name.to_owned());
                }
            }
            rest = after;
        }
        if !query.is_empty() && !rest.is_empty() {
            return Err("the query's variables must come last".into());
        }
        pattern += &escape(rest)?;
        pattern += if query.is_empty() { "$" } else { "(?:[?&]([^#]*))?$" };
        let pattern = RegexBuilder::new(&pattern).unicode(false).build();
        Ok(Self { pattern: pattern.map_err(|cause| cause.to_string())?, path, query })
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.path.iter().chain(&self.query).any(|other| other == name)
    }

    /// The decoded variables, if `uri` matches.
    pub fn matches(&self, uri: &str) -> Option<Variables> {
        let groups =
            self.pattern.captures(Some(uri).filter(|uri| uri.len() <= LONGEST_URI)?.as_bytes())?;
        let mut groups = groups.iter().skip(1).map(|group| uri.get(group?.range()));
        let path = self.path.iter().zip(groups.by_ref());
        let mut found =
            Vec::from_iter(path.filter_map(|(name, text)| Some((name.as_str(), text?))));
        let query = groups.next().flatten().unwrap_or_default().split('&');
        let pairs = query.filter_map(|pair| pair.split_once('='));
        found.extend(pairs.filter(|(name, _)| self.query.iter().any(|other| other == name)));
        let decode = |(name, text): (&str, &str)| {
            Some((name.to_owned(), percent_decode_str(text).decode_utf8().ok()?.into_owned()))
        };
        found.into_iter().map(decode).collect()
    }
}

fn escape(literal: &str) -> Result<String, String> {
    if literal.contains('}') {
        Err("a `}` is not opened".into())
    } else {
        Ok(regex::escape(literal))
    }
}

/// The pattern for one variable of an expression.
fn group(operator: &str, first: bool, exploded: bool) -> Option<String> {
    let comma = if first { "" } else { "," };
    Some(match (operator, exploded) {
        ("", false) => format!("{comma}([^/?#]+)"),
        ("", true) => format!("{comma}([^?#]+)"),
        // Not greedy, so that it leaves a query or a fragment to the variables after it.
        ("+", _) => format!("{comma}(.+?)"),
        ("#", _) => format!("(?:{}(.+?))?", if first { "#" } else { "," }),
        ("/", false) => "(?:/([^/?#]+))?".into(),
        ("/", true) => "(?:/([^?#]+))?".into(),
        (".", _) => r"\.([^/?#.]+)".into(),
        _ => return None,
    })
}
