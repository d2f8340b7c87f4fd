//! Reads an entry that names a program: its command line, folder and environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::server::{Unread, expanded, named_variable};
use crate::config::dialect::Dialect;
use crate::config::dialect::variables::{Place, Variables};
use crate::config::document::env_file;
use crate::config::document::tree::{Checked, Field, Kind};
use crate::config::entry::StdioEntry;

pub(super) fn read(
    command: &Field<'_>,
    keys: &mut Unread<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
    starts_in_workspace: bool,
) -> Checked<StdioEntry> {
    let mut entry = StdioEntry::new("");
    entry.env = read_env(keys, dialect, variables)?;
    let cwd = keys.take("cwd").map(|cwd| expanded(&cwd, variables, Place::Other)).transpose()?;
    entry.cwd = match cwd.filter(|cwd| !cwd.is_empty()) {
        Some(cwd) => Some(variables.in_workspace(cwd)),
        None if starts_in_workspace => variables.get("workspaceFolder").map(Into::into),
        None => None,
    };

    let mut words = words(command, &entry, variables)?.into_iter();
    entry.command = program(command, &words.next().unwrap_or_default(), variables)?;
    if entry.command.trim().is_empty() {
        return Err(command.mistake("is empty"));
    }

    let mut argument = |field: &Field<'_>, text: &str| {
        let text = variables.expand(text, field.file(), Place::Argument(&entry.env));
        let mut text = text.map_err(|problem| field.mistake(problem))?;
        if dialect.tilde_in_arguments {
            text = variables.expand_tilde(text);
        }
        entry.args.push(text);
        Checked::Ok(())
    };
    words.try_for_each(|word| argument(command, &word))?;
    for field in keys.take("args").map_or(Ok(Vec::new()), |args| args.elements())? {
        argument(&field, field.text()?)?;
    }
    Ok(entry)
}

fn program(command: &Field<'_>, word: &str, variables: &mut Variables<'_>) -> Checked<String> {
    let program = variables
        .expand(word, command.file(), Place::Other)
        .map_err(|problem| command.mistake(problem))?;
    Ok(variables.expand_tilde(program))
}

/// Splits `command` if it is a whole command line. It is split before variables are filled in, so
/// that a value stays one word.
fn words(
    command: &Field<'_>,
    entry: &StdioEntry,
    variables: &mut Variables<'_>,
) -> Checked<Vec<String>> {
    if command.is_list() {
        return Ok(command.texts()?.into_iter().map(str::to_owned).collect());
    }
    let text = command.text()?;
    let whole = vec![text.to_owned()];
    if !text.contains(|c: char| c.is_whitespace() || c == '"') {
        return Ok(whole);
    }
    let cwd = entry.cwd.as_deref().unwrap_or(Path::new("."));
    let path = entry.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    let exists = |program: &str| {
        cwd.join(program).is_file() || which::which_in(program, path.as_ref(), cwd).is_ok()
    };
    if program(command, text, variables).is_ok_and(|program| exists(&program)) {
        return Ok(whole);
    }

    let line = split_line(text);
    let first = line.as_ref().and_then(|line| line.words.first()).map(String::as_str);
    let first = first.or(text.split_whitespace().next()).unwrap_or_default();
    let is_assignment = line.as_ref().is_some_and(|line| line.needs_shell) && first.contains('=');
    let program = program(command, first, variables)?;
    // `/opt/My App/server` is one path even if it is not installed, since `/opt/My` is no program.
    let is_part_of_path = program.contains(['/', '\\']) && !exists(&program);
    if is_part_of_path && !is_assignment && text.starts_with(first) {
        return Ok(whole);
    }
    match line {
        None => Err(command.mistake("a quote is not closed")),
        Some(line) if line.needs_shell => {
            Err(command.mistake("needs a shell: name one as `command`, and put this in its `args`"))
        }
        Some(line) => Ok(line.words),
    }
}

const OPERATORS: &[&str] = &["&&", "||", "|", ";", "&", "<", ">", ">>", "2>", "2>&1"];

/// The words of a line, and whether an operator or a leading `NAME=value` is among them.
struct CommandLine {
    words: Vec<String>,
    needs_shell: bool,
}

/// Splits a command line into words. Returns `None` if a quote is not closed.
///
/// A shell's rules would not do: a backslash in a Windows path has to stay, and a variable has to
/// stay in one word until it is filled in.
fn split_line(line: &str) -> Option<CommandLine> {
    let mut chars = line.chars().peekable();
    let (mut words, mut needs_shell) = (Vec::new(), false);
    loop {
        while chars.next_if(|c| c.is_whitespace()).is_some() {}
        if chars.peek().is_none() {
            return Some(CommandLine { words, needs_shell });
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

pub(super) fn read_env(
    keys: &mut Unread<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
) -> Checked<BTreeMap<String, String>> {
    let mut env = match keys.take("envFile") {
        Some(file) => read_env_file(&file, dialect, variables)?,
        None => BTreeMap::new(),
    };
    if let Some(passed_on) = keys.take("env_vars") {
        for variable in passed_on.elements()? {
            if let Some(source) =
                variable.get("source").filter(|source| source.text().ok() != Some("local"))
            {
                return Err(source.mistake("this program has only its own environment"));
            }
            let name = variable.get("name").unwrap_or(variable).text()?;
            env.extend(variables.get(name).map(|value| (name.to_owned(), value)));
        }
    }
    if let Some(own) = keys.take_first(dialect.keys.env) {
        for (name, value) in own.members()? {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(own.mistake("a variable's name is empty, or holds `=` or NUL"));
            }
            let mut value = expanded(&value, variables, Place::Env)?;
            if dialect.environment.appends_path
                && name.eq_ignore_ascii_case("PATH")
                && let Some(before) = env.get(name).cloned().or_else(|| std::env::var(name).ok())
            {
                value = format!("{before}{}{value}", if cfg!(windows) { ';' } else { ':' });
            }
            env.insert(name.to_owned(), value);
        }
    }
    if let Some(required) = dialect.keys.required_env.and_then(|key| keys.take(key)) {
        for name in required.elements()? {
            if !env.contains_key(name.text()?) {
                env.insert(name.text()?.to_owned(), named_variable(&name, variables)?);
            }
        }
    }
    Ok(env)
}

/// The variables that the entry sets to `null`, which a child does not inherit.
pub(super) fn removed_env(server: &Field<'_>, dialect: &Dialect) -> BTreeSet<String> {
    let env = dialect.keys.env.iter().find_map(|key| server.get(key)?.node.members());
    let nulls = env.into_iter().flatten().filter(|(_, value)| matches!(value.kind, Kind::Null));
    nulls.map(|(name, _)| name.clone()).collect()
}

fn read_env_file(
    file: &Field<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
) -> Checked<BTreeMap<String, String>> {
    let path = expanded(file, variables, Place::Other)?;
    if path.is_empty() {
        return Ok(BTreeMap::new());
    }
    let path = variables.in_workspace(path);
    let text = variables.trust.text_of(&path).map_err(|error| file.mistake(error))?;
    env_file::parse(&text, dialect.environment.syntax)
        .map_err(|line| file.mistake(format!("{}:{line}: expected NAME=value", path.display())))
}
