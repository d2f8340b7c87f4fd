//! `shell`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::{CommandFactory, Parser};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::actions;
use super::completion::Names;
use super::session::Session;
use crate::cli::Action;
use crate::dialer::Dialer;
use crate::failure::{Failure, Kind, Result};
use crate::signals::{INTERRUPT, Signals};
use crate::signature::{schema_of, schema_of_prompt};
use crate::target::Target;
use crate::text::{BOLD, PLAIN, Text};
use crate::{home, stdin};

const HELP: &str = "\
tools [TOOL]                   list the tools, or show one; also --search TEXT
call TOOL [key=value]...       call a tool; the word `call` may be left out
resources, read URI            list the resources, or read one
prompts, prompt NAME [k=v]...  list the prompts, or get one
info, request METHOD, watch    as on the command line
exit                           or Ctrl-D

Tab completes, and Ctrl-C cancels. A line that starts with a space is not kept in the history.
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
    let server = interruptible(connect).await.map_err(|it| target.advise(it))?.server_info;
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
    while let Some(line) = stdin::line().await?.filter(|line| !is_exit(line)) {
        run_line(line.trim_start_matches('\u{feff}'), session).await?;
    }
    Ok(())
}

async fn converse(session: &Session<'_>) -> Result<()> {
    let failed = |cause| Failure::io("cannot use the terminal", cause);
    #[cfg(unix)]
    let _mode = TerminalMode::save();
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
        let kept = editor.add_history_entry(&line).and_then(|_| editor.append_history(&history));
        if let Err(cause) = kept {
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
            let known = commands.iter().chain(tools.iter().map(|it| &it.name)).map(|it| &**it);
            return Err(Failure::unknown("command or tool", first, known, "try `help`"));
        }
        words.insert(0, "call".into());
    }
    match Line::try_parse_from(words) {
        Ok(Line { action }) => actions::run(action, session).await,
        Err(mistake) if mistake.use_stderr() => Err(Failure::from(mistake).hint("try `help`")),
        Err(help) => session.console.print(&Text::of(PLAIN, help)).await,
    }
}

/// Splits a line as a POSIX shell does, but a JSON object at its end needs no quotes.
fn split(line: &str) -> Option<Vec<String>> {
    if let Some(start) = line.find(" {")
        && serde_json::from_str::<serde::de::IgnoredAny>(&line[start..]).is_ok()
        && let Some(mut words) = shlex::split(&line[..start]).filter(|words| !words.is_empty())
    {
        words.push(line[start..].to_owned());
        return Some(words);
    }
    shlex::split(line)
}

fn is_exit(line: &str) -> bool {
    matches!(line.trim(), "exit" | "quit")
}

fn commands() -> Vec<String> {
    let actions = Line::command();
    let actions = actions.get_subcommands().map(|it| it.get_name());
    actions.chain(["help", "exit"]).map(String::from).collect()
}

/// Asks anew for each line, since a call can change the lists. One that fails completes nothing.
async fn names(Session { client, target, .. }: &Session<'_>) -> Names {
    let mut names = Names { commands: commands(), ..Names::default() };
    let offers = client.server_capabilities().unwrap_or_default();
    for tool in client.list_tools().unattended().await.unwrap_or_default() {
        if target.entry.options().is_none_or(|it| it.allows_tool(&tool.name)) {
            names.tools.insert(tool.name.clone(), schema_of(&tool));
        }
    }
    if offers.prompts.is_some() {
        let prompts = client.list_prompts().unattended().await.unwrap_or_default();
        names.prompts.extend(prompts.iter().map(|it| (it.name.clone(), schema_of_prompt(it))));
    }
    if offers.resources.is_some() {
        let page = client.list_resources_by_page(None).unattended().await;
        names.resources.extend(page.into_iter().flat_map(|it| it.resources).map(|it| it.uri));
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

/// Puts the terminal back as it was, which the editor cannot do if a signal ends the shell.
#[cfg(unix)]
struct TerminalMode(nix::sys::termios::Termios);

#[cfg(unix)]
impl TerminalMode {
    fn save() -> Option<Self> {
        nix::sys::termios::tcgetattr(io::stdin()).ok().map(Self)
    }
}

#[cfg(unix)]
impl Drop for TerminalMode {
    fn drop(&mut self) {
        use nix::sys::termios::{SetArg, tcsetattr};
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
    }
}
