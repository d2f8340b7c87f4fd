//! The values of VS Code's `${input:ID}`: from `--input`, or asked for on a terminal.

use std::collections::BTreeMap;
use std::env;

use mcp_dial::config::{Entry, Input, Loader};

use crate::cli::Options;
use crate::configured::Server;
use crate::console::Console;
use crate::failure::{Failure, Result};
use crate::stdin;
use crate::text::{BOLD, DIM, PLAIN, Text};

/// The value of each input, by its id.
pub struct Answers(BTreeMap<String, String>);

impl Answers {
    pub fn given(options: &Options) -> Result<Self> {
        let answer = |word: &String| {
            let (id, value) =
                word.split_once('=').ok_or_else(|| Failure::usage("--input takes ID=VALUE"))?;
            // Other users can see a command line, so a secret is better named than written.
            let value = match value.strip_prefix("${").and_then(|it| it.strip_suffix('}')) {
                Some(name) => env::var(name)
                    .map_err(|_| Failure::usage(format!("the variable {name} is not set")))?,
                None => value.to_owned(),
            };
            Ok((id.to_owned(), value))
        };
        options.input.iter().map(answer).collect::<Result<_>>().map(Self)
    }

    pub fn loader(&self) -> Loader {
        let answers = self.0.clone();
        Loader::new().variables(move |name| answers.get(name.strip_prefix("input:")?).cloned())
    }
}

/// On a terminal, asks once for each input of these servers that `--input` has not given.
pub async fn ask(servers: &mut [Server], options: &Options, console: &Console) -> Result<()> {
    let mut answers = Answers::given(options)?;
    let given = answers.0.clone();
    let is_open = |it: &Server| it.inputs.iter().any(|input| !given.contains_key(&input.id));
    let may_ask =
        |it: &&mut Server| console.is_attended() && it.untrusted.is_empty() && is_open(it);
    for server in servers.iter_mut().filter(may_ask) {
        for input in &server.inputs {
            if !answers.0.contains_key(&input.id) {
                answers.0.insert(input.id.clone(), ask_one(&server.name, input, console).await?);
            }
        }
        server.reload(&answers)?;
    }
    Ok(())
}

/// The failure of an entry that lacks the value of an input, with how to give it.
pub fn missing(server: &Server) -> Option<Failure> {
    let Entry::Invalid(error) = &server.entry else { return None };
    let is_cause = |it: &&Input| error.to_string().contains(&format!("${{input:{}}}", it.id));
    let input = server.inputs.iter().find(is_cause)?;
    Some(Failure::usage(error).hint(format!("give it with --input {}=VALUE", input.id)))
}

async fn ask_one(server: &str, input: &Input, console: &Console) -> Result<String> {
    let mut question = Text::of(BOLD, format!("{server}: "));
    question.add(PLAIN, input.description.as_ref().unwrap_or(&input.id));
    if !input.options.is_empty() {
        question.add(DIM, format!(" ({})", input.options.join(", ")));
    }
    if let Some(default) = input.default.as_ref().filter(|_| !input.password) {
        question.add(DIM, format!(" [{default}]"));
    }
    question.add(PLAIN, ": ");
    let unanswered = |why: &str| {
        Failure::usage(format!("`{server}` needs the input `{}`, {why}", input.id))
            .hint(format!("give it with --input '{}=${{VARIABLE}}'", input.id))
    };
    let hidden = input.password.then(|| NoEcho::start().ok_or(()));
    let _hidden = hidden.transpose().map_err(|()| unanswered("which this terminal cannot hide"))?;
    loop {
        console.say(&question);
        let typed = stdin::line().await?.ok_or_else(|| unanswered("and got no answer"))?;
        match &input.default {
            Some(default) if typed.is_empty() => return Ok(default.clone()),
            _ if input.options.is_empty() || input.options.contains(&typed) => return Ok(typed),
            _ => {}
        }
    }
}

/// Hides what is typed until it is dropped.
struct NoEcho(#[cfg(unix)] nix::sys::termios::Termios);

#[cfg(unix)]
impl NoEcho {
    fn start() -> Option<Self> {
        use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};

        let before = tcgetattr(std::io::stdin()).ok()?;
        let mut hidden = before.clone();
        hidden.local_flags = (before.local_flags - LocalFlags::ECHO) | LocalFlags::ECHONL;
        tcsetattr(std::io::stdin(), SetArg::TCSANOW, &hidden).ok()?;
        Some(Self(before))
    }
}

#[cfg(unix)]
impl Drop for NoEcho {
    fn drop(&mut self) {
        use nix::sys::termios::{SetArg, tcsetattr};
        let _ = tcsetattr(std::io::stdin(), SetArg::TCSANOW, &self.0);
    }
}

#[cfg(not(unix))]
impl NoEcho {
    fn start() -> Option<Self> {
        None
    }
}
