//! The command line.

use mcp_dial::oauth::Options;
use mcp_dial::protocol::JsonObject;

pub const USAGE: &str = "\
Usage: inspect [OPTIONS] [ACTION] URL
       inspect [OPTIONS] [ACTION] -- COMMAND [ARGUMENT...]

Actions:
  list                 show the tools, resources and prompts (the default)
  call TOOL [JSON]     call a tool, with its arguments as a JSON object
  read URI             read a resource
  prompt NAME [JSON]   get a prompt

Options:
  --json               print the server's answer as JSON
  --header 'NAME: X'   send an HTTP header
  --login              log in with a browser, keeping tokens in ~/.mcp-dial/tokens.json
  --oauth JSON         log in with a provider's settings: the `oauth` object of a config entry

Examples:
  inspect http://127.0.0.1:8080/mcp
  inspect call echo '{\"message\": \"hi\"}' -- npx -y @modelcontextprotocol/server-everything";

pub struct Arguments {
    pub server: Server,
    pub action: Action,
    pub headers: Vec<(String, String)>,
    pub json: bool,
    pub login: bool,
    pub oauth: Options,
}

pub enum Server {
    Url(String),
    Command(String, Vec<String>),
}

pub enum Action {
    List,
    Call(String, JsonObject),
    Read(String),
    Prompt(String, JsonObject),
}

impl Arguments {
    /// `None` if the user asked for help.
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Option<Self>, String> {
        let (mut plain, mut headers, mut command) = (Vec::new(), Vec::new(), None);
        let (mut json, mut login, mut oauth) = (false, false, Options::default());
        while let Some(word) = words.next() {
            match word.as_str() {
                "--help" | "-h" => return Ok(None),
                "--json" => json = true,
                "--login" => login = true,
                "--oauth" => {
                    let settings = serde_json::from_str(&words.next().unwrap_or_default());
                    oauth = settings.map_err(|error| format!("--oauth: {error}"))?;
                    login = true;
                }
                "--header" => {
                    let header = words.next().unwrap_or_default();
                    let (name, value) =
                        header.split_once(':').ok_or("--header takes 'NAME: VALUE'")?;
                    headers.push((name.trim().to_owned(), value.trim().to_owned()));
                }
                "--" => {
                    let program = words.next().ok_or("give the server's command after --")?;
                    command = Some(Server::Command(program, words.by_ref().collect()));
                }
                _ if word.starts_with('-') => {
                    // What follows `=` may be a secret.
                    let name = word.split_inclusive('=').next().unwrap_or_default();
                    return Err(format!(
                        "{name} is not an option; a server's command goes after --"
                    ));
                }
                _ => plain.push(word),
            }
        }

        let server = match command {
            Some(_) if login || !headers.is_empty() => {
                return Err("--login, --oauth and --header are for a server at a URL".into());
            }
            Some(command) => command,
            None => Server::Url(plain.pop_if(|word| word.contains("://")).ok_or(
                "end with the server: a URL that starts with http:// or https://, or -- and a command",
            )?),
        };
        Ok(Some(Self { server, action: Action::parse(&plain)?, headers, json, login, oauth }))
    }
}

impl Action {
    fn parse(words: &[String]) -> Result<Self, String> {
        Ok(match Vec::from_iter(words.iter().map(String::as_str))[..] {
            [] | ["list"] => Self::List,
            ["call", tool] => Self::Call(tool.into(), JsonObject::new()),
            ["call", tool, input] => Self::Call(tool.into(), object(input)?),
            ["read", uri] => Self::Read(uri.into()),
            ["prompt", name] => Self::Prompt(name.into(), JsonObject::new()),
            ["prompt", name, input] => Self::Prompt(name.into(), object(input)?),
            _ => return Err(format!("`{}` fits none of the actions", words.join(" "))),
        })
    }
}

fn object(text: &str) -> Result<JsonObject, String> {
    serde_json::from_str(text)
        .map_err(|error| format!("arguments are a JSON object, like '{{\"a\": 1}}': {error}"))
}
