//! An entry that names a program.

use std::path::Path;

use super::environment;
use super::keys::{Unread, expanded};
use crate::config::command_line;
use crate::config::dialect::Dialect;
use crate::config::entry::StdioEntry;
use crate::config::field::{Checked, Field};
use crate::config::variables::{Place, Variables};

pub(super) fn read(
    command: &Field<'_>,
    keys: &mut Unread<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
    starts_in_workspace: bool,
) -> Checked<StdioEntry> {
    let mut entry = StdioEntry::new("");
    entry.env = environment::read(keys, dialect, variables)?;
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

    let line = command_line::split(text);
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
