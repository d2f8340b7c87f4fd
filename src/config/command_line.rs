//! Splits a whole command line into words, with no shell.
//!
//! A shell's rules would not do: a backslash in a Windows path has to stay, and a variable has to
//! stay in one word until it is filled in.

const OPERATORS: &[&str] = &["&&", "||", "|", ";", "&", "<", ">", ">>", "2>", "2>&1"];

/// The words of a line, and whether an operator or a leading `NAME=value` is among them.
pub(super) struct Line {
    pub words: Vec<String>,
    pub needs_shell: bool,
}

/// Gives `None` if a quote is not closed.
pub(super) fn split(line: &str) -> Option<Line> {
    let mut chars = line.chars().peekable();
    let (mut words, mut needs_shell) = (Vec::new(), false);
    loop {
        while chars.next_if(|c| c.is_whitespace()).is_some() {}
        if chars.peek().is_none() {
            return Some(Line { words, needs_shell });
        }
        let (mut word, mut quote, mut is_quoted, mut braces) =
            (String::new(), None, false, 0_usize);
        while let Some(c) = chars.next_if(|c| quote.is_some() || braces > 0 || !c.is_whitespace()) {
            match c {
                '"' | '\'' if braces == 0 && quote.is_none_or(|open| open == c) => {
                    (quote, is_quoted) = (quote.xor(Some(c)), true);
                }
                '\\' if !cfg!(windows) && quote != Some('\'') => {
                    let escapes = |next: &char| *next == '"' || *next == ' ' && quote.is_none();
                    word.push(chars.next_if(escapes).unwrap_or(c));
                }
                _ => {
                    match c {
                        '{' if braces > 0 || word.ends_with('$') => braces += 1,
                        '}' => braces = braces.saturating_sub(1),
                        _ => {}
                    }
                    word.push(c);
                }
            }
        }
        if quote.is_some() {
            return None;
        }
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        needs_shell |= words.is_empty()
            && word.split_once('=').is_some_and(|assignment| is_name(assignment.0));
        needs_shell |= !is_quoted && (OPERATORS.contains(&word.as_str()) || word.ends_with(';'));
        words.push(word);
    }
}
