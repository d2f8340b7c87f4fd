//! The gateway, between each kind of server and callers of both eras.
#![cfg(all(feature = "hub", feature = "server"))]

mod callers;
#[cfg(unix)]
mod child;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/deadlock.rs"]
mod deadlock;
mod forward;
mod isolation;
mod policy;
mod shared;
mod upstream;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_dial::hub::{Gateway, GatewayOptions, Hub, HubBuilder};
use mcp_dial::protocol::{
    CallToolResult, CreateMessageResult, ElicitResult, LoggingLevel, NotificationKind, Root,
};
use mcp_dial::serde_json::Value;
use mcp_dial::server::{Server, ServerOptions};
use mcp_dial::{Call, Client, ClientBuilder, Http, json};
use tokio::time::{sleep, timeout};

use self::upstream::Upstream;

const LIMIT: Duration = Duration::from_secs(30);

fn config(servers: Value) -> mcp_dial::Config {
    mcp_dial::Config::parse(&json!({"mcpServers": servers}).to_string()).unwrap()
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Era {
    Modern,
    Legacy,
}

const ERAS: [Era; 2] = [Era::Modern, Era::Legacy];

impl Era {
    fn pin(self, client: ClientBuilder) -> ClientBuilder {
        if self == Era::Legacy { client.legacy_protocol_only() } else { client }
    }
}

/// How the gateway reaches a server. On `Sse`, as on stdio, all requests share one stream.
#[derive(Debug, Clone, Copy)]
enum Reach {
    Http(Era),
    Sse(Era),
}

const REACHES: [Reach; 4] = [
    Reach::Http(Era::Modern),
    Reach::Http(Era::Legacy),
    Reach::Sse(Era::Modern),
    Reach::Sse(Era::Legacy),
];

/// A gateway that is being served, with the server `up` behind it.
struct Front {
    gateway: Gateway,
    url: String,
    upstream: Upstream,
    entry: Value,
}

impl Front {
    async fn new(reach: Reach, options: GatewayOptions) -> Self {
        Self::with(reach, Hub::builder(), options, ServerOptions::new()).await
    }

    async fn with(
        reach: Reach,
        hub: HubBuilder,
        options: GatewayOptions,
        access: ServerOptions,
    ) -> Self {
        let upstream = Upstream::new();
        let (era, kind, url) = match reach {
            Reach::Http(era) => (era, "http", upstream.server.start_http("127.0.0.1:0").await),
            Reach::Sse(era) => (era, "sse", upstream.server.start_sse("127.0.0.1:0").await),
        };
        let entry = json!({"type": kind, "url": url.unwrap().as_str()});
        let hub = hub.configure_client(move |_, client| era.pin(client));
        let gateway = hub.gateway(config(json!({"up": entry})), options);
        let url = serve(&gateway, access).await;
        let version = gateway.hub().client("up").unwrap().protocol_version().unwrap();
        assert_eq!(version.is_modern(), era == Era::Modern);
        Self { gateway, url, upstream, entry }
    }

    /// A caller that answers every question with its name, and sends that as its token.
    async fn caller(&self, era: Era, name: &'static str) -> Caller {
        let heard = Record::new();
        let (asked, logged) = (heard.clone(), heard.clone());
        let client = era
            .pin(Client::builder())
            .roots([Root::new(format!("file:///{name}"))])
            .on_elicitation(move |question, _| {
                asked.push(question.message);
                async move { Ok(ElicitResult::accept(json!({"name": name}))) }
            })
            .on_sampling(move |_, _| async move { Ok(CreateMessageResult::text(name, "model")) })
            .on_notification(move |notification| {
                if let NotificationKind::Log(log) = notification.kind() {
                    logged.push(log.data.parse().unwrap());
                }
            });
        let client =
            client.connect(Http::new(&self.url).unwrap().bearer_token(name)).await.unwrap();
        client.set_level(LoggingLevel::Debug).await.unwrap();
        Caller { client, heard }
    }
}

struct Caller {
    client: Client,
    /// The questions and log messages that it got.
    heard: Record<String>,
}

async fn serve(gateway: &Gateway, access: ServerOptions) -> String {
    gateway.hub().settled().await;
    let server = Server::from_backend("gateway", "1", gateway.clone()).with_options(access);
    server.start_http("127.0.0.1:0").await.unwrap().into()
}

fn tokens() -> ServerOptions {
    ServerOptions::new().bearer_token("ada", "ada").bearer_token("bob", "bob")
}

/// Has both callers in `held` at once, and gives the text of each result.
async fn side_by_side(front: &Front, ada: &Caller, bob: &Caller) -> [String; 2] {
    let call = |caller: &Caller, words| {
        tokio::spawn(caller.client.call_tool("up__held", json!({"words": words})))
    };
    let calls = [call(ada, "for ada"), call(bob, "for bob")];
    eventually(async || front.upstream.waiting.all().len() == 2).await;
    front.upstream.gate.add_permits(2);
    let [ada, bob] = calls;
    [ada.await, bob.await].map(|result| result.unwrap().unwrap().text().into_owned())
}

/// The session and the capabilities that the server sees.
async fn who(client: &Client) -> Value {
    client.call_tool("up__who", ()).await.unwrap().parse().unwrap()
}

/// The text of a call that must succeed.
async fn text(call: Call<CallToolResult>) -> String {
    call.timeout(LIMIT).await.unwrap().error_for_tool().unwrap().text().into_owned()
}

async fn names(client: &Client) -> Vec<String> {
    client.list_tools().fresh().await.unwrap().into_iter().map(|tool| tool.name).collect()
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(LIMIT, poll).await.unwrap();
}

#[derive(Clone)]
struct Record<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Record<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}
