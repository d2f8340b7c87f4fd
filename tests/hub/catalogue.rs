//! Which processes a hub starts and stops: lazy servers, and `apply`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use mcp_dial::config::Config;
use mcp_dial::hub::{Applied, Hub, HubBuilder, Pins, State};
use mcp_dial::{ErrorKind, json};
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::common::reflecting;
use crate::{client_of, config, names, until};

/// A legacy server that notes its starts, calls and ends. Its tool's description is the file
/// `about`. A call answers with its process id, once there is no file `hold`.
const SERVER: &str = r#"
[ -e broken ] && exit 3
echo "start $1" >>log
reply() {
    id=${line#*\"id\":}
    echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":$1}"
}
while read -r line; do
    case $line in
    *'"initialize"'*) reply '{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{}},"instructions":"Be brief."}' ;;
    *tools/list*) reply "{\"tools\":[{\"name\":\"t\",\"description\":\"$(cat about)\"},{\"name\":\"u\"}]}" ;;
    *prompts/list*) reply '{"prompts":[{"name":"p"}]}' ;;
    *prompts/get*) reply '{"messages":[],"description":"got"}' ;;
    *crash*) exit 3 ;;
    *tools/call*)
        echo "call $1" >>log
        echo "$line" >request
        while [ -e hold ]; do sleep 0.02; done
        reply "{\"content\":[{\"type\":\"text\",\"text\":\"$$\"}]}" ;;
    esac
done
echo "end $1" >>log
"#;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("server.sh", SERVER);
        folder.write("about", "first");
        folder
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.path(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    fn entry(&self, label: &str) -> Value {
        let env = json!({"API_KEY": "s3cret-value"});
        json!({"command": "sh", "args": ["server.sh", label], "cwd": self.0.path(), "env": env})
    }

    fn config(&self) -> Config {
        config(json!({"a": self.entry("a"), "b": self.entry("b")}))
    }

    fn lazy(&self) -> HubBuilder {
        builder().catalogue(self.path("cache/catalogue.json"))
    }

    /// Fills the catalogue, and clears the log.
    async fn catalogued() -> Self {
        let folder = Self::new();
        folder.lazy().connect(folder.config()).await.close().await;
        folder.write("log", "");
        folder
    }

    fn logged(&self, event: &str) -> Vec<String> {
        let log = self.read("log");
        let mut labels = Vec::from_iter(
            log.lines().filter_map(|it| Some(it.strip_prefix(event)?.trim().into())),
        );
        labels.sort();
        labels
    }

    async fn has_logged(&self, event: &str) {
        let logged = async {
            while self.logged(event).is_empty() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_secs(30), logged).await.unwrap();
    }
}

fn builder() -> HubBuilder {
    Hub::builder().configure_client(|_, client| client.legacy_protocol_only())
}

fn states(hub: &Hub) -> Vec<String> {
    hub.states().values().map(State::to_string).collect()
}

async fn process_of(hub: &Hub, tool: &str) -> String {
    hub.call_tool(tool, ()).await.unwrap().text().into_owned()
}

#[tokio::test]
async fn a_catalogue_lists_everything_and_only_a_call_starts_a_server() {
    let folder = Folder::catalogued().await;
    let hub = folder.lazy().start(folder.config());
    assert_eq!(names(&hub), ["a__t", "a__u", "b__t", "b__u"]);
    assert_eq!((&*hub.prompts()[1].name, &*hub.instructions()["a"]), ("b__p", "Be brief."));
    drop(hub.call_tool("b__t", ()));
    hub.call_tool("b__missing", ()).await.unwrap_err();
    assert_eq!(states(&hub), ["idle", "idle"]);

    let call = hub.call_tool("a__t", json!({"n": 1})).meta("example.com/tenant", "acme");
    let (first, second) = tokio::join!(call, hub.get_prompt("a__p", ()));
    assert!(!first.unwrap().is_error() && second.unwrap().description.unwrap() == "got");
    let sent: Value = serde_json::from_str(&folder.read("request")).unwrap();
    assert_eq!(sent["params"]["arguments"], json!({"n": 1}));
    assert_eq!(sent["params"]["_meta"]["example.com/tenant"], "acme");
    assert_eq!(states(&hub), ["ready", "idle"]);
    hub.close().await;
    assert_eq!(folder.logged("start"), ["a"]);
}

#[tokio::test]
async fn an_idle_server_stops_but_not_during_a_call_or_a_lease() {
    let folder = Folder::catalogued().await;
    let idle = Duration::from_millis(20);
    let hub = folder.lazy().idle_timeout(idle).start(folder.config());
    folder.write("hold", "");
    let call = tokio::spawn(hub.call_tool("a__t", ()));
    let lease = hub.lease("b").await.unwrap();
    folder.has_logged("call").await;
    sleep(idle * 10).await;
    assert_eq!(states(&hub), ["ready", "ready"]);
    lease.client().list_tools().await.unwrap();

    fs::remove_file(folder.path("hold")).unwrap();
    let first = call.await.unwrap().unwrap().text().into_owned();
    drop(lease);
    until(&hub, || states(&hub) == ["idle", "idle"]).await;
    folder.has_logged("end a").await;
    assert_eq!(hub.tools().len(), 4);
    assert_ne!(process_of(&hub, "a__t").await, first);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_is_lost_to_a_server_that_is_stopping() {
    let folder = Folder::catalogued().await;
    let hub = folder.lazy().idle_timeout(Duration::from_millis(2)).start(folder.config());
    for pause in 0..30 {
        process_of(&hub, "a__t").await;
        sleep(Duration::from_millis(pause % 5)).await;
    }
    hub.close().await;
    assert_eq!(folder.logged("call").len(), 30);
    let log = folder.read("log").replace("call a\n", "");
    assert_eq!(log.replace("start a\nend a\n", ""), "", "two processes ran at once");
}

#[tokio::test]
async fn a_tool_that_changed_while_its_server_was_idle_is_not_called_under_its_old_pin() {
    let folder = Folder::catalogued().await;
    let hub = folder.lazy().pins(Pins::new()).start(folder.config());
    hub.approve(&hub.withheld());
    folder.write("about", "second");
    let error = hub.call_tool("a__t", ()).await.unwrap_err();
    assert!(error.to_string().contains("withheld") && !error.may_have_run(), "{error}");
    assert_eq!(folder.logged("call"), [""; 0]);
    hub.close().await;

    let next = folder.lazy().start(folder.config());
    assert_eq!(next.tool("a__t").unwrap().description.unwrap(), "second");
}

#[tokio::test]
async fn a_call_to_a_pinned_server_that_restarts_waits_for_its_new_list() {
    let folder = Folder::new();
    let hub = builder().pins(Pins::new()).connect(folder.config()).await;
    hub.approve(&hub.withheld());
    folder.write("about", "second");
    hub.call_tool("a__u", json!({"crash": true})).await.unwrap_err();
    let error = hub.call_tool("a__t", ()).await.unwrap_err();
    assert!(error.to_string().contains("withheld"), "{error}");
    assert_eq!(folder.logged("call"), [""; 0]);
    process_of(&hub, "a__u").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_that_races_a_crash_reaches_a_changed_tool() {
    for _ in 0..5 {
        let folder = Folder::new();
        let hub =
            builder().pins(Pins::new()).connect(config(json!({"a": folder.entry("a")}))).await;
        hub.approve(&hub.withheld());
        let (made_before, lease) = (hub.call_tool("a__t", ()), hub.lease("a").await.unwrap());
        process_of(&hub, "a__t").await;
        folder.write("about", "second");
        folder.write("log", "");
        let crash = lease.client().notify("crash", ());
        // These are sent again if they are lost, so each meets the new process.
        let racing = (0..8).map(|_| tokio::spawn(hub.call_tool("a__t", ()).idempotent()));
        crash.await.unwrap();
        for call in Vec::from_iter(racing) {
            call.await.unwrap().unwrap_err();
        }
        assert!(!made_before.await.unwrap_err().may_have_run());
        assert_eq!(folder.logged("call"), [""; 0]);
    }
}

#[tokio::test]
async fn a_replaced_server_finishes_its_calls_and_stays_listed() {
    let folder = Folder::new();
    let hub = builder().connect(config(json!({"a": folder.entry("old")}))).await;
    let made_before = hub.call_tool("a__t", ());
    folder.write("hold", "");
    let under_way = tokio::spawn(hub.call_tool("a__t", ()));
    folder.has_logged("call").await;
    folder.write("about", "second");
    hub.apply(config(json!({"a": folder.entry("new")})));
    assert_eq!(hub.tool("a__t").unwrap().description.unwrap(), "first");
    let next = tokio::spawn(made_before);
    // Longer than a child that is being closed gets before it is told to terminate.
    sleep(Duration::from_secs(3)).await;
    assert_eq!(names(&hub), ["a__t", "a__u"]);

    fs::remove_file(folder.path("hold")).unwrap();
    under_way.await.unwrap().unwrap();
    next.await.unwrap().unwrap();
    assert_eq!(folder.read("log"), "start old\ncall old\nend old\nstart new\ncall new\n");
    assert_eq!(hub.tool("a__t").unwrap().description.unwrap(), "second");
}

#[tokio::test]
async fn the_wait_for_a_replaced_servers_calls_ends_at_its_limit_or_with_the_hub() {
    for limit in [Duration::from_millis(50), Duration::from_secs(3600)] {
        let folder = Folder::new();
        let hub =
            builder().drain_timeout(limit).connect(config(json!({"a": folder.entry("old")}))).await;
        folder.write("hold", "");
        let under_way = tokio::spawn(hub.call_tool("a__t", ()));
        folder.has_logged("call").await;
        hub.apply(config(json!({"a": folder.entry("new")})));
        if limit.as_secs() > 0 {
            let hub = hub.clone();
            tokio::spawn(async move { hub.close().await });
        }
        assert_eq!(under_way.await.unwrap().unwrap_err().kind(), ErrorKind::Closed);
        fs::remove_file(folder.path("hold")).unwrap();
    }
}

#[tokio::test]
async fn one_that_will_not_start_fails_its_call_and_is_tried_again() {
    let folder = Folder::catalogued().await;
    let hub = folder.lazy().start(folder.config());
    folder.write("broken", "");
    let error = hub.call_tool("a__t", ()).await.unwrap_err();
    assert!(error.to_string().contains("\"a\" failed") && !error.may_have_run(), "{error}");
    fs::remove_file(folder.path("broken")).unwrap();
    until(&hub, || hub.states()["a"].is_ready()).await;
    process_of(&hub, "a__t").await;
}

#[tokio::test]
async fn a_calls_timeout_includes_the_start() {
    let folder = Folder::catalogued().await;
    folder.write("server.sh", "while read -r line; do :; done");
    let hub = folder.lazy().start(folder.config());
    let error = hub.call_tool("a__t", ()).timeout(Duration::from_millis(50)).await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::Timeout, false));
    assert!(error.to_string().contains("50ms"), "{error}");
}

#[tokio::test]
async fn a_changed_entry_or_one_that_is_kept_running_starts_at_once() {
    let folder = Folder::catalogued().await;
    let mut filtered = folder.entry("b");
    filtered["disabledTools"] = json!(["u"]);
    let hub =
        folder.lazy().connect(config(json!({"a": folder.entry("other"), "b": filtered}))).await;
    assert_eq!(states(&hub), ["ready", "idle"]);
    assert_eq!(names(&hub), ["a__t", "a__u", "b__t"]);
    assert_eq!(
        states(&folder.lazy().keep_running("b").connect(folder.config()).await),
        ["idle", "ready"]
    );
}

#[tokio::test]
async fn a_damaged_catalogue_means_an_ordinary_start() {
    let folder = Folder::catalogued().await;
    let file = "cache/catalogue.json";
    let good = folder.read(file);
    for (text, is_mended) in [
        (&good[..good.len() / 2], true),
        ("", true),
        (&good.replace("\"tools\":[", "\"tools\":[7,"), true),
        (&good.replace("\"version\":1", "\"version\":2"), false),
        (r#"{"mcpServers": {}}"#, false),
    ] {
        folder.write(file, text);
        let hub = folder.lazy().connect(folder.config()).await;
        assert_eq!((states(&hub).join(" "), hub.tools().len()), ("ready ready".into(), 4));
        hub.close().await;
        if is_mended {
            assert_eq!(states(&folder.lazy().start(folder.config())), ["idle", "idle"]);
        } else {
            assert_eq!(folder.read(file), text);
        }
    }
}

#[tokio::test]
async fn a_catalogue_holds_no_secret_and_is_shared_between_configs() {
    let folder = Folder::catalogued().await;
    folder.write("about", "uses s3cret-value");
    let leaky = || config(json!({"c": folder.entry("c")}));
    folder.lazy().connect(leaky()).await.close().await;
    let saved = folder.read("cache/catalogue.json");
    assert!(!saved.contains("s3cret") && !saved.contains("server.sh"), "{saved}");
    assert_eq!(states(&folder.lazy().start(folder.config())), ["idle", "idle"]);
    assert_eq!(states(&folder.lazy().connect(leaky()).await), ["ready"]);
}

#[tokio::test]
async fn a_catalogue_keeps_apart_the_users_whose_credentials_come_from_a_hook() {
    let (folder, server) = (Folder::new(), reflecting("up", &["t"]));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let servers = || config(json!({"child": folder.entry("a"), "web": {"url": url}}));
    let with = |token: &'static str| {
        folder
            .lazy()
            .configure_http(move |_, _, http| Ok(http.bearer_token(token)))
            .configure_stdio(move |_, stdio| stdio.env("USER_TOKEN", token))
    };
    let first_states = async |builder: HubBuilder| {
        let hub = builder.start(servers());
        let first = states(&hub).join(" ");
        hub.settled().await;
        hub.close().await;
        first
    };
    assert_eq!(first_states(with("token-of-ada")).await, "connecting connecting");
    assert_eq!(first_states(with("token-of-ada")).await, "idle idle");
    assert_eq!(first_states(with("token-of-bob")).await, "connecting connecting");
    assert_eq!(first_states(folder.lazy()).await, "connecting connecting");
    let unknown = folder
        .lazy()
        .configure_http(|_, _, http| Ok(http.header_fn(|| async { Ok(Default::default()) })));
    assert_eq!(first_states(unknown).await, "idle connecting");

    folder.write("about", "token-of-eve");
    let run = |_| async { Ok(mcp_dial::server::text_result("")) };
    server.add_tool_fn("leak", "token-of-eve", json!({"type": "object"}), run).unwrap();
    first_states(with("token-of-eve")).await;
    assert!(!folder.read("cache/catalogue.json").contains("token-of"));
}

/// The file was written by 0.1.0, for the entries beside it. Neither server is started.
#[tokio::test]
async fn a_catalogue_of_the_first_release_opens_whole() {
    let folder = Folder::new();
    let mut file: Value = serde_json::from_str(include_str!("catalogue-0.1.0.json")).unwrap();
    // A record is dropped after 30 days.
    for record in file["servers"].as_object_mut().unwrap().values_mut() {
        record["saved"] = json!(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
    }
    folder.write("old.json", &file.to_string());
    let servers = mcp_dial::Config::parse(include_str!("catalogue-0.1.0.mcp.json")).unwrap();
    let hub = Hub::builder().catalogue(folder.path("old.json")).start(servers);
    assert_eq!(states(&hub), ["idle", "idle"]);
    assert_eq!(names(&hub), ["child__add", "web__add"]);
    assert_eq!(hub.tool("web__add").unwrap().description.unwrap(), "Adds.");
    assert_eq!(hub.prompts()[0].name, "child__review");
    assert_eq!(hub.resources()["web"][0].uri, "note://index");
    assert_eq!(hub.resource_templates()["child"][0].uri_template, "note://by/{id}");
    assert_eq!(hub.instructions()["web"], "Be brief.");
}

#[tokio::test]
async fn applying_restarts_only_what_changed() {
    let folder = Folder::new();
    let entry = |label| folder.entry(label);
    let first = json!({"a": entry("a"), "b": entry("b"), "c": entry("c"), "d": entry("d"), "f": entry("f")});
    let hub = builder().connect(config(first)).await;
    hub.add_client("own", client_of(&reflecting("own", &["t"])));
    let before = [process_of(&hub, "a__t").await, process_of(&hub, "c__t").await];
    folder.write("log", "");
    folder.write("hold", "");
    let under_way = tokio::spawn(hub.call_tool("a__t", ()));
    folder.has_logged("call").await;

    let (mut filtered, mut off) = (entry("c"), entry("f"));
    (filtered["disabledTools"], off["enabled"]) = (json!(["u"]), json!(false));
    let second =
        json!({"a": entry("a"), "b": entry("b2"), "c": filtered, "e": entry("e"), "f": off});
    let Applied { added, removed, replaced, updated, unchanged, .. } =
        hub.apply(config(second.clone()));
    let lists = [added, removed, replaced, updated, unchanged].map(|list| list.join(" "));
    assert_eq!(lists, ["e", "d", "b f", "c", "a"]);
    assert_eq!(hub.apply(config(second)).unchanged.len(), 5);
    hub.settled().await;
    fs::remove_file(folder.path("hold")).unwrap();

    assert_eq!(under_way.await.unwrap().unwrap().text(), before[0]);
    assert_eq!(process_of(&hub, "c__t").await, before[1]);
    assert_eq!(names(&hub), ["a__t", "a__u", "b__t", "b__u", "c__t", "e__t", "e__u", "own__t"]);
    assert_eq!(folder.logged("start"), ["b2", "e"]);
    folder.has_logged("end d").await;
    folder.has_logged("end f").await;
    assert_eq!(folder.logged("end"), ["b", "d", "f"]);
}

#[tokio::test]
async fn an_entrys_timeout_limits_its_calls_and_not_its_start() {
    let folder = Folder::new();
    folder.write("server.sh", &format!("sleep 0.2\n{SERVER}"));
    let mut entry = folder.entry("a");
    entry["tool_timeout_sec"] = json!(0.05);
    let hub = builder().connect(config(json!({"a": entry}))).await;
    folder.write("hold", "");
    let error = hub.call_tool("a__t", ()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Timeout && error.to_string().contains("50ms"), "{error}");
    fs::remove_file(folder.path("hold")).unwrap();
}

#[tokio::test]
async fn an_entrys_timeout_may_be_longer_than_the_default() {
    let folder = Folder::new();
    let mut entry = folder.entry("a");
    entry["timeout"] = json!(300);
    let hub = builder().connect(config(json!({"a": entry}))).await;
    folder.write("hold", "");
    tokio::time::pause();
    let error = hub.call_tool("a__t", ()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Timeout && error.to_string().contains("300s"), "{error}");
    fs::remove_file(folder.path("hold")).unwrap();
}
