//! From a command line to a connection. [`Dialer`] makes clients and hubs with the options given,
//! and closes them all at the end.

pub mod config;
pub mod logins;
pub mod target;
pub mod trust;

use std::cell::RefCell;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use mcp_dial::config::Entry;
use mcp_dial::hub::HubBuilder;
use mcp_dial::intercept::Direction;
use mcp_dial::oauth::OAuth;
use mcp_dial::protocol::NotificationKind;
use mcp_dial::record::Recorder;
use mcp_dial::{Client, ClientBuilder, Config, Http, Hub, Stdio};

use crate::args::{Options, STATE_KEY_VARIABLE, TOKEN_VARIABLE, TOKENS_VARIABLE, from_environment};
use crate::console::Console;
use crate::console::text::{DIM, Text};
use crate::failure::{Failure, Result};
use logins::Prompt;
use target::Target;

/// A host that starts `serve` waits only a few seconds for it to end before it kills it.
const CHILD_GRACE: Duration = Duration::from_secs(2);
/// The client's own limit on a request.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Dialer {
    pub options: Options,
    pub console: Console,
    recorder: Option<Recorder>,
    last_client: RefCell<Option<Client>>,
    before_close: RefCell<Vec<LocalBoxFuture<'static, ()>>>,
    at_close: RefCell<Vec<LocalBoxFuture<'static, ()>>>,
}

impl Dialer {
    pub fn new(options: Options, console: Console) -> Result<Self> {
        let recorder = options.record.as_ref().map(Recorder::create).transpose()?;
        let (last_client, before_close, at_close) = Default::default();
        Ok(Self { options, console, recorder, last_client, before_close, at_close })
    }

    /// A client that asks the user, if there is one, to answer elicitations and to log in. It
    /// connects at its first request.
    pub fn attended_client(&self, target: &Target) -> Result<Client> {
        if !self.console.is_attended() {
            return self.client(target, Client::builder(), Prompt::Never);
        }
        let builder = Client::builder().elicitation_handler(self.console.clone());
        self.client(target, builder, Prompt::Browser)
    }

    pub fn client(
        &self,
        target: &Target,
        mut builder: ClientBuilder,
        login: Prompt,
    ) -> Result<Client> {
        let entry = self.entry(target)?;
        let limits = entry
            .options()
            .into_iter()
            .flat_map(|options| [options.request_timeout, options.startup_timeout]);
        // This is for connecting and listing. A call sets its own.
        if let Some(limit) = limits.flatten().max().filter(|limit| *limit > DEFAULT_TIMEOUT) {
            builder = builder.request_timeout(limit);
        }
        builder = configure_client(builder, "", &self.options, &self.console);
        if let Some(recorder) = &self.recorder {
            builder = builder.on_message(recorder.callback());
        }
        // As with any command typed in a shell, the program sees the whole environment.
        let is_typed = target.name.is_none();
        let oauth = match &entry {
            Entry::Http(entry) if !entry.oauth_disabled => Some(logins::oauth_for(entry, login)?),
            _ => None,
        };
        let client = builder.build(entry.transport_with(
            |stdio| {
                let stdio = if is_typed { stdio.inherit_env(true) } else { stdio };
                configure_stdio(stdio, "stderr", &self.console)
            },
            |_, http| Ok(oauth.into_iter().fold(http, Http::authorizer)),
        )?);
        self.last_client.replace(Some(client.clone()));
        let closing = client.clone();
        // The command's work is done by then, so a server that ends badly does not fail it.
        self.at_close(async move { drop(closing.close().await) });
        Ok(client)
    }

    /// The target's entry, with `--header`, `--oauth` and `--env` laid over it.
    pub fn entry(&self, target: &Target) -> Result<Entry> {
        let Options { header, env, oauth, .. } = &self.options;
        let mut entry = target.entry.clone();
        match &mut entry {
            Entry::Stdio(_) if !header.is_empty() || oauth.is_some() => {
                return Err(Failure::usage("--header and --oauth are for a server at a URL"));
            }
            Entry::Http(_) if !env.is_empty() => {
                return Err(Failure::usage("--env is for a server that is a program"));
            }
            Entry::Stdio(entry) => {
                entry
                    .env
                    .extend(env.iter().map(|word| variable(word)).collect::<Result<Vec<_>>>()?);
            }
            Entry::Http(entry) => {
                for header in header {
                    let (name, value) = parse_header(header)?;
                    entry.oauth_disabled |= name.eq_ignore_ascii_case("authorization");
                    entry.headers.retain(|other, _| !other.eq_ignore_ascii_case(&name));
                    entry.headers.insert(name, value);
                }
                logins::recall(entry)?;
                if let Some(json) = oauth {
                    entry.oauth.get_or_insert_default().extend(logins::parse_settings(json)?);
                }
                entry.oauth_disabled = !entry.uses_oauth();
            }
            _ => {}
        }
        Ok(entry)
    }

    /// Fails if an option was given that would send one server's secrets to all of them.
    pub fn expect_many_servers(&self) -> Result<()> {
        let Options { header, oauth, record, env, .. } = &self.options;
        if header.is_empty() && env.is_empty() && oauth.is_none() && record.is_none() {
            return Ok(());
        }
        Err(Failure::usage("--header, --env, --oauth and --record are for one server; name it"))
    }

    /// A builder for a hub that uses the stored tokens.
    pub fn hub_builder(&self, oauth: OAuth) -> HubBuilder {
        let (options, console) = (self.options.clone(), self.console.clone());
        let for_stdio = console.clone();
        let mut builder = Hub::builder()
            .oauth(oauth)
            .configure_client(move |name, client| {
                configure_client(client, name, &options, &console)
            })
            .configure_stdio(move |name, stdio| configure_stdio(stdio, name, &for_stdio));
        if let Some(recorder) = self.recorder.clone() {
            builder = builder.configure_client(move |name, client| {
                client.on_message(recorder.callback_for(name))
            });
        }
        self.options.timeout.into_iter().fold(builder, HubBuilder::startup_timeout)
    }

    /// A hub whose servers are all ready or have failed.
    pub async fn hub(&self, config: Config) -> Result<Hub> {
        let mut builder = self.hub_builder(logins::oauth(Prompt::Never)?);
        if self.console.is_attended() {
            let console = self.console.clone();
            builder = builder
                .configure_client(move |_, client| client.elicitation_handler(console.clone()));
        }
        let hub = builder.start(logins::recall_all(config)?);
        let closing = hub.clone();
        self.at_close(async move { closing.close().await });
        hub.settled().await;
        Ok(hub)
    }

    /// Ends `work` at `--timeout`, which cancels its requests.
    pub async fn limited<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(limit) = self.options.timeout else { return work.await };
        tokio::time::timeout(limit, work)
            .await
            .unwrap_or_else(|_| Err(self.timed_out(format!("gave up after {limit:?} (--timeout)"))))
    }

    /// The timeout of a command that has one server.
    pub fn timed_out(&self, message: String) -> Failure {
        Failure::timeout(message, self.last_client.borrow().as_ref())
    }

    /// Has `close` run this, side by side with the others.
    pub fn at_close(&self, work: impl Future<Output = ()> + 'static) {
        self.at_close.borrow_mut().push(work.boxed_local());
    }

    /// Has `close` run this while the connections are still open.
    pub fn before_close(&self, work: impl Future<Output = ()> + 'static) {
        self.before_close.borrow_mut().push(work.boxed_local());
    }

    pub async fn close(self) -> Result<()> {
        join_all(self.before_close.take()).await;
        logins::finish_refreshes(&self.console).await;
        join_all(self.at_close.take()).await;
        Ok(self.recorder.map_or(Ok(()), Recorder::finish)?)
    }
}

/// `name` tells the servers of a hub apart, and is empty otherwise.
fn configure_client(
    builder: ClientBuilder,
    name: &str,
    options: &Options,
    console: &Console,
) -> ClientBuilder {
    let prefix = if name.is_empty() { String::new() } else { format!("{name} ") };
    let mut builder = builder.max_request_time(options.timeout.unwrap_or(Duration::MAX));
    builder = options.timeout.into_iter().fold(builder, ClientBuilder::request_timeout);
    builder = options.protocol.clone().into_iter().fold(builder, ClientBuilder::protocol_version);
    let console = console.clone();
    if console.verbose {
        return builder.on_message(move |message| {
            let arrow = if message.direction() == Direction::Sent { '>' } else { '<' };
            console.say(Text::of(DIM, format!("{prefix}{arrow} ")).line(message.redacted()));
        });
    }
    builder.on_notification(move |notification| {
        if let NotificationKind::Log(log) = notification.kind() {
            let logger = log.logger.map(|logger| format!(" {logger}")).unwrap_or_default();
            let source = format!("{prefix}{}{logger}", log.level);
            console.log(source, log.data.parse().unwrap_or_else(|_| log.data.to_string()));
        }
    })
}

fn configure_stdio(stdio: Stdio, name: &str, console: &Console) -> Stdio {
    let (name, console) = (name.to_owned(), console.clone());
    stdio
        .shutdown_timeout(CHILD_GRACE)
        .configure_command(|command| {
            // A tool that shows its environment must not give away the gateway's own secrets.
            for secret in [TOKEN_VARIABLE, TOKENS_VARIABLE, STATE_KEY_VARIABLE] {
                command.env_remove(secret);
            }
        })
        .on_stderr(move |line| console.log(&name, line))
}

/// Not left to clap, whose error would repeat a malformed header, and with it a token.
fn parse_header(header: &str) -> Result<(String, String)> {
    let (name, mut rest) =
        header.split_once(':').ok_or_else(|| Failure::usage("--header takes 'NAME: VALUE'"))?;
    // A host starts `serve` with no shell, so variables are filled in here.
    let mut value = String::new();
    while let Some((before, after)) = rest.split_once("${")
        && let Some((variable, after)) = after.split_once('}')
    {
        value += before;
        value += &from_environment(variable)?;
        rest = after;
    }
    Ok((name.trim().to_owned(), (value + rest).trim().to_owned()))
}

fn variable(word: &str) -> Result<(String, String)> {
    match word.split_once('=') {
        Some(("", _)) => Err(Failure::usage("--env takes NAME=VALUE")),
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Ok((word.to_owned(), from_environment(word)?)),
    }
}
