//! Lists, calls or reads on any MCP server. `--help` shows how.

mod arguments;
mod show;

use std::io::{self, Write};
use std::process::ExitCode;

use arguments::{Action, Arguments, Server, USAGE};
use mcp_dial::oauth::{Browser, FileStore, OAuth};
use mcp_dial::protocol::{Prompt, Resource, ResourceTemplate, Tool};
use mcp_dial::{BoxError, Call, Client, Error, ErrorKind, Http, Stdio};
use serde::Serialize;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let arguments = match Arguments::parse(words) {
        Ok(Some(arguments)) => arguments,
        Ok(None) => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        Err(problem) => {
            eprintln!("error: {problem}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let Err(error) = run(&arguments).await else { return ExitCode::SUCCESS };
    eprintln!("error: {}", show::printable(&error.to_string()));
    if let Some(hint) = error.downcast_ref().and_then(|error| hint(error, &arguments)) {
        eprintln!("hint: {hint}");
    }
    ExitCode::FAILURE
}

async fn run(arguments: &Arguments) -> Result<(), BoxError> {
    let builder = Client::builder().client_info("inspect", env!("CARGO_PKG_VERSION"));
    let client = match &arguments.server {
        Server::Url(url) => {
            let http = (arguments.headers.iter())
                .fold(Http::new(url)?, |http, (name, value)| http.header(name, value));
            builder.build(if arguments.login { with_login(http, arguments)? } else { http })
        }
        // As with any command typed in a shell, the server sees the environment.
        Server::Command(program, rest) => {
            builder.build(Stdio::command(program).args(rest).inherit_env(true))
        }
    };
    let outcome = tokio::select! {
        outcome = act(&client, arguments) => outcome,
        _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
    };
    let closed = client.close().await;
    outcome.and(closed.map_err(Into::into))
}

fn with_login(http: Http, arguments: &Arguments) -> Result<Http, BoxError> {
    let home = std::env::home_dir().ok_or("there is no home folder to keep tokens in")?;
    let store = FileStore::new(home.join(".mcp-dial/tokens.json"));
    Ok(http.authorizer(OAuth::interactive(Browser::new()).store(store).options(&arguments.oauth)?))
}

/// All that a server offers.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Overview {
    server: mcp_dial::protocol::InitializeResult,
    tools: Vec<Tool>,
    resources: Vec<Resource>,
    resource_templates: Vec<ResourceTemplate>,
    prompts: Vec<Prompt>,
}

async fn act(client: &Client, arguments: &Arguments) -> Result<(), BoxError> {
    let (server, json) = (client.initialize().await?, arguments.json);
    match &arguments.action {
        Action::List => {
            let offers = &server.capabilities;
            let has_resources = offers.resources.is_some();
            let overview = Overview {
                tools: listing(offers.tools.is_some(), client.list_tools()).await?,
                resources: listing(has_resources, client.list_resources()).await?,
                resource_templates: listing(has_resources, client.list_resource_templates())
                    .await?,
                prompts: listing(offers.prompts.is_some(), client.list_prompts()).await?,
                server,
            };
            print(json, &overview, show::overview)
        }
        Action::Call(tool, input) => {
            let result = client.call_tool(tool, input).await?;
            print(json, &result, show::tool_result)?;
            if result.is_error() { Err("the tool reported a failure".into()) } else { Ok(()) }
        }
        Action::Read(uri) => print(json, &client.read_resource(uri).await?, show::resource),
        Action::Prompt(name, input) => {
            print(json, &client.get_prompt(name, input).await?, show::prompt)
        }
    }
}

/// Many servers declare resources and have no method for their templates.
async fn listing<T: Send + 'static>(offered: bool, call: Call<Vec<T>>) -> Result<Vec<T>, Error> {
    if !offered {
        return Ok(Vec::new());
    }
    match call.await {
        Err(error) if error.rpc().is_some_and(|rpc| rpc.code == -32601) => Ok(Vec::new()),
        listed => listed,
    }
}

fn print<T: Serialize>(json: bool, value: &T, show: fn(&T) -> String) -> Result<(), BoxError> {
    let text =
        if json { serde_json::to_string_pretty(value)? } else { show::printable(&show(value)) };
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn hint(error: &Error, arguments: &Arguments) -> Option<&'static str> {
    Some(match (error.kind(), &arguments.server) {
        (ErrorKind::Unauthorized, _) if !arguments.login => {
            "log in with --login, or send a token with --header 'Authorization: Bearer ...'"
        }
        (ErrorKind::Connect, Server::Url(_)) => "is the server running, and on that port?",
        (ErrorKind::Http | ErrorKind::InvalidResponse, Server::Url(_)) => {
            "is that the server's MCP endpoint? Most end in /mcp or /sse"
        }
        (ErrorKind::Rpc, _) if !matches!(arguments.action, Action::List) => {
            "`list` shows the names and arguments that the server takes"
        }
        _ => return None,
    })
}
