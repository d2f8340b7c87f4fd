//! The `NAME=value` files that `envFile` names. A `$` is a `$`, and the only escape is `\n`
//! between double quotes.

use std::collections::BTreeMap;

/// Fails with the number of the first line that is not an assignment.
pub(super) fn parse(text: &str) -> Result<BTreeMap<String, String>, usize> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    lines
        .filter(|(line, _)| !is_blank(line))
        .map(|(line, number)| assignment(line).ok_or(number))
        .collect()
}

fn is_blank(text: &str) -> bool {
    text.is_empty() || text.starts_with('#')
}

fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let name = name.trim();
    let value = match value.trim_start().split_at_checked(1) {
        Some((quote @ ("\"" | "'"), rest)) => {
            let (quoted, _) = rest.split_once(quote).filter(|(_, end)| is_blank(end.trim()))?;
            if quote == "'" { quoted.to_owned() } else { quoted.replace("\\n", "\n") }
        }
        _ => value.split_once(" #").map_or(value, |(value, _)| value).trim().to_owned(),
    };
    (!name.is_empty() && !name.contains(char::is_whitespace)).then(|| (name.to_owned(), value))
}
