//! Many callers at once, on servers that keep state, speak late and crash. All that a caller sends
//! has its tag, such as `<ada-1>`, and no caller may ever see another's.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use futures::future::{join, join_all};
use mcp_dial::hub::{GatewayOptions, Hub};
use mcp_dial::protocol::{
    CallToolResult, ElicitRequest, ElicitResult, InputRequest, LoggingLevel, Notification, Root,
};
use mcp_dial::server::{JsonSchema, Server, ServerOptions, ToolCall, ToolResult, text_result};
use mcp_dial::{Call, Client, ClientBuilder, Http, json};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tokio::time::sleep;

use super::{Era, LIMIT, Record, serve};
use crate::config;

const CHILD: &str = "ISOLATION_CHILD";
const TEST: &str = "isolation::no_tag_ever_crosses";
const SERVERS: [&str; 4] = ["stdio-legacy", "stdio-modern", "http-legacy", "http-modern"];
const ACTS: [&str; 10] =
    ["note", "note", "log", "ask", "ask", "roots", "late", "late", "cancel", "crash"];
const CALLS_EACH: usize = 40;

/// What a server remembers, by process, session or cookie.
#[derive(Default)]
struct Memory {
    notes: Mutex<HashMap<String, BTreeSet<String>>>,
    lost_sessions: Mutex<HashSet<String>>,
}

impl Memory {
    /// Adds a note in each place, and gives all that those have.
    fn note(&self, places: &[String], note: &str) -> String {
        let mut notes = self.notes.lock().unwrap();
        let mut all = String::new();
        for place in places {
            let notes = notes.entry(place.clone()).or_default();
            notes.insert(note.to_owned());
            all.extend(notes.iter().map(|it| format!("kept {it} ")));
        }
        all
    }
}

fn server(memory: Arc<Memory>) -> Server {
    let server = Server::new("tagged", "1");
    server
        .add_tool_fn("work", "Works.", JsonSchema::new(), move |it| work(it, memory.clone()))
        .unwrap();
    server
}

async fn work(call: ToolCall, memory: Arc<Memory>) -> ToolResult {
    let tag = call.arg_str_required("tag")?.to_owned();
    let header = |name| Some(call.headers()?.get(name)?.to_str().unwrap().to_owned());
    let mut places = Vec::from_iter(["cookie", "mcp-session-id"].into_iter().filter_map(header));
    places.extend(call.headers().is_none().then(|| "process".into()));
    sleep(Duration::from_millis(call.arg_f64("pause").unwrap() as u64)).await;
    let form = ElicitRequest::form(format!("asked {tag}"), JsonSchema::new());
    let note = match call.arg_str_required("act")? {
        "log" => {
            call.log(LoggingLevel::Error, format!("logged {tag}")).await;
            tag
        }
        "ask" | "cancel" => json!(call.elicit(form).await?).to_string(),
        "roots" => json!(call.roots().await?).to_string(),
        "late" => {
            let (session, places, memory) =
                (call.caller().session().cloned(), places.clone(), memory.clone());
            let log = json!({"level": "error", "data": format!("late {tag}")});
            tokio::spawn(async move {
                let session = session?;
                sleep(Duration::from_millis(15)).await;
                session.notify(&Notification::new("notifications/message", Some(log.into()))).await;
                let mut question = InputRequest::new("elicitation/create");
                question.params = Some(json!(form).into());
                Some(memory.note(&places, session.ask(question).await.ok()?.as_str()))
            });
            tag
        }
        "crash" if call.headers().is_none() => std::process::exit(3),
        "crash" => {
            memory.lost_sessions.lock().unwrap().extend(header("mcp-session-id"));
            tag
        }
        _ => tag,
    };
    Ok(text_result(memory.note(&places, &note)))
}

/// It gives each new client a cookie, and forgets a session that has crashed.
async fn start_http() -> String {
    let (memory, cookies) = (Arc::<Memory>::default(), Arc::new(AtomicUsize::new(0)));
    let service = server(memory.clone()).http_service();
    let front = from_fn(move |request: Request, next: Next| {
        let session = request.headers().get("mcp-session-id").map(|it| it.to_str().unwrap());
        let is_lost = session.is_some_and(|it| memory.lost_sessions.lock().unwrap().contains(it));
        let is_new = !request.headers().contains_key("cookie");
        let cookie =
            is_new.then(|| [("set-cookie", format!("jar={}", cookies.fetch_add(1, SeqCst)))]);
        async move {
            if is_lost {
                return StatusCode::NOT_FOUND.into_response();
            }
            (cookie, next.run(request).await).into_response()
        }
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let router = axum::Router::new().route_service("/mcp", service).layer(front);
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Answers every input request with its tag.
fn answering(client: ClientBuilder, tag: &str, seen: &Record<String>) -> ClientBuilder {
    let (answer, asked) = (json!({"answered": tag}), seen.clone());
    client.roots([Root::new(format!("file:///root/{tag}"))]).on_elicitation(move |question, _| {
        asked.push(question.message);
        let answer = ElicitResult::accept(answer.clone());
        async move {
            sleep(Duration::from_millis(5)).await;
            Ok(answer)
        }
    })
}

/// Makes calls two at a time, and records each outcome.
async fn make_calls(
    seed: u8,
    tag: &str,
    seen: &Record<String>,
    call: impl Fn(&str, serde_json::Value) -> Call<CallToolResult>,
) {
    let lane = async |lane| {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed * 2 + lane; 32]);
        let mut below = |limit: usize| random.next_u32() as usize % limit;
        for _ in 0..CALLS_EACH / 2 {
            let (server, act) = (SERVERS[below(SERVERS.len())], ACTS[below(ACTS.len())]);
            let arguments = json!({"tag": tag, "act": act, "pause": below(8)});
            let limit =
                if act == "cancel" { Duration::from_millis(below(20) as u64) } else { LIMIT };
            match call(&format!("{server}__work"), arguments).timeout(limit).await {
                Ok(result) => seen.push(format!("{server}: {}", result.text())),
                Err(error) => seen.push(format!("{server} failed: {error}")),
            }
        }
    };
    join(lane(0), lane(1)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_tag_ever_crosses() {
    if std::env::var(CHILD).is_ok() {
        println!();
        return server(Arc::default()).serve_stdio().await.unwrap();
    }
    let program = std::env::current_exe().unwrap();
    let stdio =
        json!({"command": program, "args": [TEST, "--exact", "--nocapture"], "env": {CHILD: "1"}});
    let http = json!({"url": start_http().await});
    let servers =
        SERVERS.map(|name| (name, if name.starts_with("stdio") { &stdio } else { &http }));
    let host = Record::new();
    let asked = host.clone();
    let gateway = Hub::builder()
        .configure_client(move |server, client| {
            let era = if server.ends_with("legacy") { Era::Legacy } else { Era::Modern };
            answering(era.pin(client), "<host>", &asked)
        })
        .gateway(config(json!(HashMap::from(servers))), GatewayOptions::new());
    let identities = ["ada", "bob", "eve"];
    let tokens =
        identities.iter().fold(ServerOptions::new(), |it, name| it.bearer_token(name, name));
    let (guarded, open) =
        (serve(&gateway, tokens).await, serve(&gateway, ServerOptions::new()).await);

    // Each identity has two sessions, which are two callers, and two modern programs, which are one.
    let programs = identities.into_iter().chain(["anonymous"]).flat_map(|name| {
        let (one, two) = (format!("<{name}-1>"), format!("<{name}-2>"));
        let modern = || (name, Era::Modern, format!("<{name}>"));
        [(name, Era::Legacy, one), (name, Era::Legacy, two), modern(), modern()]
    });
    let callers = programs.zip(1..).map(async |((name, era, tag), seed)| {
        let seen = Record::new();
        let heard = seen.clone();
        let http = Http::new(if name == "anonymous" { &open } else { &guarded }).unwrap();
        let client =
            answering(era.pin(Client::builder()), &tag, &seen).on_notification(move |it| {
                heard.push(format!("{:?}", it.params().map(|it| it.as_str())))
            });
        let client = client.connect(http.bearer_token(name)).await.unwrap();
        client.set_level(LoggingLevel::Debug).await.unwrap();
        make_calls(seed, &tag, &seen, |tool, arguments| client.call_tool(tool, arguments)).await;
        (tag, seen, client)
    });
    // A crash of the hub's own connection would take the server from all who have yet to use it.
    let hosts_calls = make_calls(0, "<host>", &host, |tool, mut arguments| {
        if arguments["act"] == "crash" {
            arguments["act"] = json!("late");
        }
        gateway.hub().call_tool(tool, arguments)
    });
    let (callers, ()) = join(join_all(callers), hosts_calls).await;
    // Whether a crash is reported as a restart depends on timing. A reconnect always is.
    let (tag, seen, client) = &callers[0];
    for reconnects in [false, false, true, false] {
        if reconnects {
            gateway.hub().reconnect("stdio-legacy");
        }
        let call =
            client.call_tool("stdio-legacy__work", json!({"tag": tag, "act": "note", "pause": 0}));
        seen.push(call.await.map_or_else(|error| error.to_string(), |result| result.text().into()));
    }
    gateway.close().await;

    let callers = Vec::from_iter(callers.iter().map(|(tag, seen, _)| (tag.as_str(), seen.all())));
    for (tag, seen) in callers.iter().chain([&("<host>", host.all())]) {
        for text in seen {
            assert!(!text.replace(tag, "").contains('<'), "{tag} got {text}");
        }
    }
    let count =
        |words: &str| callers.iter().flat_map(|it| &it.1).filter(|it| it.contains(words)).count();
    let kinds = [
        "asked <",
        "logged <",
        "late <",
        "answered",
        "file:///root/<",
        "ConnectionLost",
        "restarted",
    ];
    let served = SERVERS.map(|server| format!("{server}: kept"));
    for words in kinds.into_iter().chain(served.iter().map(String::as_str)) {
        println!("{:4} with {words}", count(words));
        assert!(count(words) > 0, "the test never reached {words:?}");
    }
}
