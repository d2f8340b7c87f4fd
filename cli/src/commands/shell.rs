//! `shell`: commands on one connection, with history and completion.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::{CommandFactory, Parser};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor, Helper, highlight, hint, validate};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::session::Session;
use crate::args::Action;
use crate::connect::Dialer;
use crate::connect::target::Target;
use crate::console::input::{self, INTERRUPT, Signals};
use crate::console::text::{BOLD, PLAIN, Text, quote};
use crate::failure::{Failure, Kind, Result};
use crate::home;
use crate::schema::{Schema, schema_of, schema_of_prompt};

const HELP: &str = "\
tools [TOOL]                   list the tools, or show one; also --search TEXT
call TOOL [key=value]...       call a tool; the word `call` may be left out
resources, read URI            list the resources, or read one
prompts, prompt NAME [k=v]...  list the prompts, or get one
info, request METHOD, watch    as on the command line
exit                           or Ctrl-D

Tab completes, and Ctrl-C cancels. JSON needs no quotes around it.
The history leaves out a line that starts with a space, or names a password, token or other secret.
Options such as --json and --timeout go after `mcp-dial shell`, and hold for every line.
";

/// How long the prompt waits for the names that Tab completes.
const NAMES_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Parser)]
#[command(name = "", no_binary_name = true, disable_help_subcommand = true)]
struct Line {
    #[command(subcommand)]
    action: Action,
}

pub async fn run(target: &Target, dialer: &Dialer) -> Result<()> {
    let session = Session { is_shell: true, ..Session::new(target, dialer)? };
    let connect = dialer.limited(async { Ok(session.client.initialize().await?) });
    let server =
        interruptible(connect).await.map_err(|failure| target.advise(failure))?.server_info;
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return interruptible(script(&session)).await;
    }
    let mut greeting = Text::of(PLAIN, "Connected to ");
    greeting.add(BOLD, server.name).line(format!(" {}. Try `help`, or Tab.", server.version));
    session.console.say(&greeting);
    converse(&session).await
}

/// Runs the lines of stdin, up to the first that fails.
async fn script(session: &Session<'_>) -> Result<()> {
    while let Some(line) = input::line().await?.filter(|line| !is_exit(line)) {
        run_line(line.trim_start_matches('\u{feff}'), session).await?;
    }
    Ok(())
}

async fn converse(session: &Session<'_>) -> Result<()> {
    let failed = |cause| Failure::io("cannot use the terminal", cause);
    // The editor cannot restore the terminal's mode if a signal ends the shell.
    #[cfg(unix)]
    let _mode = input::save_mode();
    let config = Config::builder().completion_type(CompletionType::List).bracketed_paste(false);
    let config = config.history_ignore_space(true).max_history_size(1000).map_err(failed)?;
    let mut editor = Editor::<Names, FileHistory>::with_config(config.build()).map_err(failed)?;
    let history = home::create()?.join("history");
    // There is none the first time.
    let _ = editor.load_history(&history);
    loop {
        if let Ok(names) = tokio::time::timeout(NAMES_TIMEOUT, names(session)).await {
            editor.set_helper(Some(names));
        }
        // The editor handles SIGINT while it reads, and then puts tokio's handler back.
        let read = tokio::task::spawn_blocking(move || (editor.readline("mcp> "), editor));
        let line;
        (line, editor) = read.await.map_err(|cause| Failure::io("cannot read a line", cause))?;
        let line = match line {
            Ok(line) if is_exit(&line) => return Ok(()),
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(failed(cause)),
        };
        if !may_hold_secret(&line, editor.helper())
            && let Err(cause) =
                editor.add_history_entry(&line).and_then(|_| editor.append_history(&history))
        {
            session.console.warn(format!("cannot write {}: {cause}", history.display()));
        }
        if let Err(failure) = interruptible(run_line(&line, session)).await {
            session.console.report(&failure);
        }
    }
}

async fn run_line(line: &str, session: &Session<'_>) -> Result<()> {
    let mut words = split(line).ok_or_else(|| Failure::usage("a quote is not closed"))?;
    let Some(first) = words.first() else { return Ok(()) };
    if matches!(&**first, "help" | "?") {
        return session.console.print(&Text::of(PLAIN, HELP)).await;
    }
    if Line::command().find_subcommand(first).is_none() {
        let (tools, commands) = (session.tools().await?, commands());
        if !tools.iter().any(|tool| tool.name == *first) {
            let known =
                commands.iter().chain(tools.iter().map(|tool| &tool.name)).map(|name| &**name);
            return Err(Failure::unknown("command or tool", first, known, "try `help`"));
        }
        words.insert(0, "call".into());
    }
    match Line::try_parse_from(words) {
        Ok(Line { action }) => session.run(action).await,
        Err(mistake) if mistake.use_stderr() => Err(Failure::from(mistake).hint("try `help`")),
        Err(help) => session.console.print(&Text::of(PLAIN, help)).await,
    }
}

/// Splits a line as a POSIX shell does, but JSON needs no quotes around it and keeps its own.
fn split(line: &str) -> Option<Vec<String>> {
    let (mut quoted, mut rest) = (String::new(), line);
    while let Some(piece) = rest.split_inclusive([' ', '\t']).next() {
        let starts_word = || !quoted.ends_with("\\ ") && shlex::split(&quoted).is_some();
        let json = json_word(rest).filter(|_| starts_word());
        quoted += &json.map_or_else(|| piece.to_owned(), quote);
        rest = &rest[json.unwrap_or(piece).len()..];
    }
    shlex::split(&quoted)
}

/// The word that `text` starts with, if that is `{...}`, `key={...}`, `key=[...]` or `key:="..."`.
fn json_word(text: &str) -> Option<&str> {
    let start = text.find(['{', '[', '"', '\'', '\\', ' ', '\t'])?;
    let (key, json) = text.split_at(start);
    let fits = match json.as_bytes()[0] {
        b'{' | b'[' => key.is_empty() || key.ends_with('='),
        first => first == b'"' && key.ends_with(":="),
    };
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>();
    fits.then(|| values.next())??.ok()?;
    let (word, after) = text.split_at(start + values.byte_offset());
    after.chars().next().is_none_or(char::is_whitespace).then_some(word)
}

/// Whether a line has a word that usually names a secret, or a parameter that is marked as one.
fn may_hold_secret(line: &str, names: Option<&Names>) -> bool {
    const WORDS: [&str; 9] = [
        "passw",
        "passphrase",
        "pwd",
        "secret",
        "token",
        "apikey",
        "privatekey",
        "credential",
        "authorization",
    ];
    fn names_marked(line: &str, schema: &Value) -> bool {
        let is_marked =
            |member: &Value| member["writeOnly"] == true || member["format"] == "password";
        match schema {
            Value::Object(members) => members.iter().any(|(name, member)| {
                is_marked(member) && line.contains(name) || names_marked(line, member)
            }),
            Value::Array(items) => items.iter().any(|item| names_marked(line, item)),
            _ => false,
        }
    }
    let plain = line.to_lowercase().replace(['_', '-'], "");
    WORDS.iter().any(|word| plain.contains(word))
        || names.is_some_and(|names| names.tools.values().any(|schema| names_marked(line, schema)))
}

fn is_exit(line: &str) -> bool {
    matches!(line.trim(), "exit" | "quit")
}

fn commands() -> Vec<String> {
    let actions = Line::command();
    let actions = actions.get_subcommands().map(|action| action.get_name());
    actions.chain(["help", "exit"]).map(String::from).collect()
}

/// Asks anew for each line, since a call can change the lists. One that fails completes nothing.
async fn names(Session { client, target, .. }: &Session<'_>) -> Names {
    let mut names = Names { commands: commands(), ..Names::default() };
    let offers = client.server_capabilities().unwrap_or_default();
    for tool in client.list_tools().unattended().await.unwrap_or_default() {
        if target.entry.options().is_none_or(|options| options.allows_tool(&tool.name)) {
            names.tools.insert(tool.name.clone(), schema_of(&tool));
        }
    }
    if offers.prompts.is_some() {
        let prompts = client.list_prompts().unattended().await.unwrap_or_default();
        names
            .prompts
            .extend(prompts.iter().map(|prompt| (prompt.name.clone(), schema_of_prompt(prompt))));
    }
    if offers.resources.is_some() {
        let page = client.list_resources_by_page(None).unattended().await;
        names
            .resources
            .extend(page.into_iter().flat_map(|page| page.resources).map(|item| item.uri));
    }
    names
}

async fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut interrupts = Signals::interrupts()?;
    tokio::select! {
        outcome = work => outcome,
        _ = interrupts.next() => Err(Failure::new(Kind::Signal(INTERRUPT), "interrupted")),
    }
}

/// What Tab completes.
#[derive(Default)]
struct Names {
    commands: Vec<String>,
    /// With the schema of each one's arguments.
    tools: BTreeMap<String, Value>,
    prompts: BTreeMap<String, Value>,
    resources: Vec<String>,
}

impl Names {
    /// What may follow the words `before`, where `word` has been typed of it.
    fn candidates(&self, before: &[&str], word: &str) -> Vec<String> {
        match before {
            [] => self.commands.iter().chain(self.tools.keys()).map(whole).collect(),
            ["call" | "tools"] => self.tools.keys().map(whole).collect(),
            ["prompt"] => self.prompts.keys().map(whole).collect(),
            ["read"] | ["watch", ..] => self.resources.iter().map(whole).collect(),
            ["prompt", name, given @ ..] => arguments(self.prompts.get(*name), given, word),
            ["call", name, given @ ..] | [name, given @ ..] => {
                arguments(self.tools.get(*name), given, word)
            }
        }
    }
}

fn arguments(schema: Option<&Value>, given: &[&str], word: &str) -> Vec<String> {
    let parameters = schema.map(|schema| Schema::new(schema).parameters()).unwrap_or_default();
    let Some((key, _)) = word.split_once('=') else {
        let keys = parameters.iter().map(|parameter| format!("{}=", quote(parameter.name)));
        return keys.filter(|key| !given.iter().any(|word| word.starts_with(key))).collect();
    };
    let Some(parameter) = parameters.iter().find(|parameter| parameter.name == key) else {
        return Vec::new();
    };
    let choices = parameter.schema.choices().into_iter();
    let choices =
        choices.map(|(value, _)| value.as_str().map_or_else(|| value.to_string(), String::from));
    let booleans = ["true", "false"].into_iter().filter(|_| parameter.schema.allows("boolean"));
    choices
        .chain(booleans.map(String::from))
        .map(|value| format!("{key}={}", whole(value)))
        .collect()
}

fn whole(word: impl AsRef<str>) -> String {
    quote(word.as_ref()) + " "
}

impl Completer for Names {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..cursor].rfind(' ').map_or(0, |space| space + 1);
        let word = &line[start..cursor];
        let mut found = self.candidates(&Vec::from_iter(line[..start].split_whitespace()), word);
        // The editor writes these to the terminal as they are.
        found.retain(|name| name.starts_with(word) && !name.contains(char::is_control));
        Ok((start, found))
    }
}

impl Helper for Names {}
impl highlight::Highlighter for Names {}
impl validate::Validator for Names {}

impl hint::Hinter for Names {
    type Hint = String;
}
