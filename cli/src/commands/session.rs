//! One connection, which runs commands for the command line and the shell alike.

use std::time::Duration;

use mcp_dial::protocol::{RpcError, Tool};
use mcp_dial::{Call, Client};

use super::{protocol, tools};
use crate::args::Action;
use crate::connect::Dialer;
use crate::connect::target::Target;
use crate::console::Console;
use crate::failure::{Kind, Result};

pub struct Session<'a> {
    pub target: Target,
    pub client: Client,
    pub dialer: &'a Dialer,
    pub console: &'a Console,
    /// The shell reads stdin itself, and its commands name no server.
    pub is_shell: bool,
}

impl<'a> Session<'a> {
    pub fn new(target: &Target, dialer: &'a Dialer) -> Result<Self> {
        Ok(Self::of(target.clone(), dialer.attended_client(target)?, dialer))
    }

    pub fn of(target: Target, client: Client, dialer: &'a Dialer) -> Self {
        Self { target, client, dialer, console: &dialer.console, is_shell: false }
    }

    /// Runs a command, whose arguments no longer include the server.
    pub async fn run(&self, action: Action) -> Result<()> {
        let mut is_watching = false;
        let work = async {
            match &action {
                Action::Tools(args) => tools::of_one_server(args, self).await,
                Action::Call(args) => tools::call(args, self).await,
                Action::Resources(args) => protocol::resources(&args.plain, self).await,
                Action::Read(args) => protocol::read(args, self).await,
                Action::Prompts(args) => protocol::prompts(&args.plain, self).await,
                Action::Prompt(args) => protocol::prompt(args, self).await,
                Action::Info(args) => protocol::info(&args.plain, self).await,
                Action::Request(args) => protocol::request(&args.plain, self).await,
                Action::Watch(args) => {
                    let changes = protocol::subscribe(&args.plain, self).await?;
                    is_watching = true;
                    protocol::watch(changes, self).await
                }
            }
        };
        match self.dialer.limited(work).await {
            Err(end) if is_watching && end.kind == Kind::Timeout && end.source.is_none() => Ok(()),
            outcome => outcome.map_err(|failure| self.target.advise(failure)),
        }
    }

    /// The tools that the server's entry allows.
    pub async fn tools(&self) -> Result<Vec<Tool>> {
        let mut tools = listing(self.client.list_tools()).await?;
        tools.retain(|tool| self.allows(&tool.name));
        Ok(tools)
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.target.entry.options().is_none_or(|options| options.allows_tool(tool))
    }

    /// The hint for a name that is missing or unknown.
    pub fn listed_by(&self, command: &str) -> String {
        match self.is_shell {
            true => format!("`{command}` lists them"),
            false => format!("{} lists them", self.target.command_line(command)),
        }
    }

    /// Asks for the server's logs, and shows them and progress while the guard lives.
    pub async fn follow(&self) -> Result<impl Sized + use<'a>> {
        let offers_logs = self.client.initialize().await?.capabilities.logging.is_some();
        if offers_logs && !self.console.quiet {
            // A server that refuses this can still do the work.
            let _ = self.client.set_level(self.dialer.options.log_level.clone()).await;
        }
        Ok(self.console.follow())
    }

    /// Waits for the server's work with its logs and progress, for as long as it takes unless the
    /// server's entry or `--timeout` has a limit.
    pub async fn work<T>(&self, call: Call<T>) -> Result<T> {
        let _following = self.follow().await?;
        let of_entry = self.target.entry.options().and_then(|options| options.request_timeout);
        let limit = self.dialer.options.timeout.or(of_entry).unwrap_or(Duration::MAX);
        let console = self.console.clone();
        Ok(call.request_timeout(limit).on_progress(move |report| console.progress(report)).await?)
    }
}

/// A server that lacks the method has none of its items.
pub async fn listing<T>(call: Call<Vec<T>>) -> Result<Vec<T>> {
    match call.await {
        Err(error) if error.rpc().is_some_and(|rpc| rpc.code == RpcError::METHOD_NOT_FOUND) => {
            Ok(Vec::new())
        }
        listed => Ok(listed?),
    }
}
