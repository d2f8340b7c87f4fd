//! Whether a URI is an expansion of an RFC 6570 template.
//!
//! Only the shape is checked, as the values are for the server to read. All ways of matching are
//! followed at once, so the time is at most the template's length times the URI's.

/// How many literal bytes the template has, if it matches. More means a more specific template.
pub(super) fn specificity(template: &str, uri: &str) -> Option<usize> {
    let uri = uri.as_bytes();
    // The offsets in the URI at which the template so far can end, in ascending order.
    let (mut ends, mut rest, mut literal_bytes) = (vec![0], template, 0);
    while !ends.is_empty() {
        let (literal, expression) = rest.split_once('{').unzip();
        let literal = literal.unwrap_or(rest).as_bytes();
        literal_bytes += literal.len();
        ends.retain(|&end| uri.get(end..).is_some_and(|rest| rest.starts_with(literal)));
        ends.iter_mut().for_each(|end| *end += literal.len());
        let Some(expression) = expression else { break };
        let (expression, after) = expression.split_once('}')?;
        (ends, rest) = (after_expression(expression, uri, &ends), after);
    }
    ends.contains(&uri.len()).then_some(literal_bytes)
}

fn after_expression(expression: &str, uri: &[u8], starts: &[usize]) -> Vec<usize> {
    // The byte that an expansion starts with, and those that it cannot hold after that.
    let (first, excluded): (Option<u8>, &[u8]) = match expression.bytes().next() {
        Some(b'+') => (None, b""),
        first @ Some(b'#') => (first, b""),
        first @ Some(b'?' | b'&') => (first, b"#"),
        first @ Some(b'/') => (first, b"?#"),
        first @ Some(b'.' | b';') => (first, b"/?#"),
        _ => (None, b"/?#"),
    };
    let (mut starts, mut ends, mut is_inside) = (starts.iter().peekable(), Vec::new(), false);
    for offset in 0..=uri.len() {
        let is_start = starts.next_if_eq(&&offset).is_some();
        if is_start || is_inside {
            ends.push(offset);
        }
        is_inside = uri.get(offset).is_some_and(|byte| {
            let may_follow = !excluded.contains(byte);
            is_inside && may_follow || is_start && first.map_or(may_follow, |first| first == *byte)
        });
    }
    ends
}
