//! Tasks, in both dialects.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcp_dial::protocol::{ElicitResult, ProtocolVersion, TaskStatus};
use mcp_dial::{Client, ClientBuilder, ErrorKind, StreamableHttp, json};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::peer::*;

pub fn task(status: &str) -> Value {
    json!({"taskId": "t1", "status": status, "pollInterval": 10, "pollIntervalMs": 10})
}

fn confirming() -> ClientBuilder {
    Client::builder()
        .on_elicitation(|_, _| async { Ok(ElicitResult::accept(json!({"name": "Ann"}))) })
}

/// A peer whose tool `work` always becomes a task.
pub async fn tasking(wire: Wire, era: Era, builder: ClientBuilder) -> (Peer, Client) {
    let peer = Peer::start(wire, era).await;
    let capabilities =
        json!({"tools": {}, "tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}});
    peer.always("initialize", with(initialized(LEGACY), json!({"capabilities": capabilities})));
    let extension = json!({"capabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}});
    if era == Era::Modern {
        peer.always("server/discover", with(discovered(&[MODERN]), extension));
    }
    peer.always(
        "tools/list",
        json!({"tools": [{"name": "work", "execution": {"taskSupport": "required"}}]}),
    );
    peer.on("tools/call", move |call| match era {
        Era::Modern => call.reply(with(task("working"), json!({"resultType": "task"}))),
        Era::Legacy if call.params()["task"].is_object() => {
            call.reply(json!({"task": task("working")}))
        }
        Era::Legacy => call.fail(-32601, "this tool requires a task"),
    });
    let client = soon(builder.connect(peer.transport())).await.unwrap();
    (peer, client)
}

pub async fn finish(peer: &Peer) {
    let poll = peer.next("tasks/get").await;
    if peer.era == Era::Modern {
        return poll.reply(with(task("completed"), json!({"result": text("finished")})));
    }
    poll.reply(task("completed"));
    peer.next("tasks/result").await.reply(text("finished"));
}

everywhere!(a_call_waits_for_its_task_through_a_fault);
async fn a_call_waits_for_its_task_through_a_fault(wire: Wire, era: Era) {
    let (peer, client) = tasking(wire, era, Client::builder()).await;
    let call = tokio::spawn(client.call_tool("work", ()));
    peer.next("tasks/get").await.reply(task("working"));
    peer.next("tasks/get").await.hang_up();
    finish(&peer).await;
    assert_eq!(done(call).await.unwrap().text(), "finished");
    assert_eq!((peer.count("tools/call"), peer.count("tasks/cancel")), (1, 0));
}

#[tokio::test]
async fn one_modern_call_reports_progress_asks_for_input_and_becomes_a_task() {
    for wire in [Wire::Streamable, Wire::Sse, Wire::Stdio, Wire::Io, Wire::InProcess] {
        let (peer, client) = Peer::pair_with(wire, Era::Modern, confirming()).await;
        let (reports, heard) = std::sync::mpsc::channel();
        let call = client.call_tool("work", ()).timeout(Duration::from_secs(60));
        let call = tokio::spawn(call.on_progress(move |p| reports.send(p.progress).unwrap()));
        let request = peer.next("tools/call").await;
        request.progress(1);
        let (answer, request) = request.ask(question()).await;
        assert_eq!(answer["content"]["name"], "Ann");
        request.progress(2);
        request.reply(with(task("working"), json!({"resultType": "task"})));
        finish(&peer).await;
        assert_eq!(done(call).await.unwrap().text(), "finished");
        assert_eq!(Vec::from_iter(heard.try_iter()), [1.0, 2.0]);
    }
}

#[tokio::test]
async fn another_client_finishes_a_task_over_http() {
    for era in [Era::Modern, Era::Legacy] {
        let (peer, first) = tasking(Wire::Streamable, era, Client::builder()).await;
        let id = first.call_tool_as_task("work", ()).await.unwrap().id().unwrap().to_owned();
        first.detach().await.unwrap();
        let result = tokio::spawn(Client::connect(peer.url()).await.unwrap().task_result(id));
        finish(&peer).await;
        assert_eq!(done(result).await.unwrap().text(), "finished");
        assert_eq!(peer.count("tasks/cancel"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_is_put_once_however_often_it_is_polled() {
    static ASKED: AtomicUsize = AtomicUsize::new(0);
    let builder = Client::builder().on_elicitation(|_, _| async {
        ASKED.fetch_add(1, SeqCst);
        sleep(Duration::from_millis(100)).await;
        Ok(ElicitResult::decline())
    });
    let (peer, client) = tasking(Wire::InProcess, Era::Modern, builder).await;
    peer.always(
        "tasks/get",
        with(task("input_required"), json!({"inputRequests": {"q": question()}})),
    );
    let handle = client.call_tool_as_task("work", ()).await.unwrap();
    let _waiters = [tokio::spawn(handle.wait()), tokio::spawn(client.task_result("t1"))];
    let update = peer.next("tasks/update").await;
    assert_eq!(update.params()["inputResponses"], json!({"q": {"action": "decline"}}));
    update.reply(json!({}));
    until(|| peer.count("tasks/get") > 50).await;
    assert_eq!((ASKED.load(SeqCst), peer.count("tasks/update")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_ends_while_the_user_is_asked_withdraws_its_question() {
    let (builder, mut questions) = crate::input::pondering();
    let (peer, client) = tasking(Wire::InProcess, Era::Modern, builder).await;
    peer.always(
        "tasks/get",
        with(task("input_required"), json!({"inputRequests": {"q": question()}})),
    );
    let call = tokio::spawn(client.call_tool("work", ()));
    let handler = soon(questions.recv()).await.unwrap();
    peer.always("tasks/get", task("cancelled"));
    assert_fails(done(call).await, ErrorKind::Cancelled, "was cancelled");
    handler.await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_legacy_task_asks_during_tasks_result_which_has_no_time_limit() {
    let (peer, client) = tasking(Wire::InProcess, Era::Legacy, confirming()).await;
    peer.always("tasks/get", task("input_required"));
    let call = tokio::spawn(client.call_tool("work", ()));
    let (answer, request) = peer.next("tasks/result").await.ask(question()).await;
    assert_eq!(answer["content"]["name"], "Ann");
    sleep(Duration::from_secs(7200)).await;
    request.reply(text("finished"));
    assert_eq!(done(call).await.unwrap().text(), "finished");
}

#[tokio::test(start_paused = true)]
async fn only_dropping_call_tool_cancels_the_task() {
    let second = Duration::from_secs(1);
    for era in [Era::Modern, Era::Legacy] {
        let (peer, client) = tasking(Wire::InProcess, era, Client::builder()).await;
        peer.always("tasks/get", task("working"));
        let handle = client.call_tool_as_task("work", ()).await.unwrap();
        tokio::time::timeout(second, handle.wait()).await.unwrap_err();
        tokio::time::timeout(second, client.wait_for_task("t1", second)).await.unwrap_err();
        drop(handle);
        sleep(second).await;
        assert_eq!(peer.count("tasks/cancel"), 0);

        tokio::time::timeout(second, client.call_tool("work", ())).await.unwrap_err();
        assert_eq!(peer.next("tasks/cancel").await.params()["taskId"], "t1");
    }
}

#[tokio::test(start_paused = true)]
async fn the_servers_poll_interval_wins() {
    for (era, interval, seconds) in [
        (Era::Modern, json!({"pollIntervalMs": 7000}), 7),
        (Era::Legacy, json!({"pollInterval": 5000}), 5),
        (Era::Modern, json!({}), 2),
    ] {
        let (peer, client) = tasking(Wire::InProcess, era, Client::builder()).await;
        let began = Instant::now();
        let waiting = tokio::spawn(client.wait_for_task("t1", Duration::from_secs(2)));
        peer.next("tasks/get")
            .await
            .reply(with(interval, json!({"taskId": "t1", "status": "working"})));
        peer.next("tasks/get").await.reply(task("failed"));
        assert_eq!(done(waiting).await.unwrap().status, TaskStatus::Failed);
        assert_eq!(began.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_without_a_result_says_why() {
    let (peer, client) = tasking(Wire::InProcess, Era::Modern, Client::builder()).await;
    for (status, more, kind, words) in [
        ("failed", json!({"error": {"code": -1, "message": "no disk"}}), ErrorKind::Rpc, "no disk"),
        ("cancelled", json!({"statusMessage": "by the admin"}), ErrorKind::Cancelled, "admin"),
        ("completed", json!({}), ErrorKind::InvalidResponse, "without a result"),
    ] {
        peer.always("tasks/get", with(task(status), more));
        assert!(assert_fails(soon(client.call_tool("work", ())).await, kind, words).may_have_run());
    }
    assert_fails(client.list_tasks().await, ErrorKind::Unsupported, "tasks/list");
}

#[tokio::test]
async fn a_task_reports_progress_for_as_long_as_its_handle_lives() {
    let (peer, client) = tasking(Wire::InProcess, Era::Legacy, Client::builder()).await;
    peer.hold("tools/call");
    let (reports, heard) = std::sync::mpsc::channel();
    let call = client.call_tool_as_task("work", ());
    let call = tokio::spawn(call.on_progress(move |p| reports.send(p.progress).unwrap()));
    let request = peer.next("tools/call").await;
    request.reply(json!({"task": task("working")}));
    let handle = done(call).await.unwrap();
    request.progress(1);
    client.ping().await.unwrap();
    drop(handle);
    request.progress(2);
    client.ping().await.unwrap();
    assert_eq!(Vec::from_iter(heard.try_iter()), [1.0]);
}

#[tokio::test]
async fn a_resumed_client_learns_that_a_tool_requires_a_task() {
    let (peer, _first) = tasking(Wire::Streamable, Era::Legacy, Client::builder()).await;
    let resumed = async || {
        let client = Client::new(StreamableHttp::new(peer.url()).unwrap().session(SESSION));
        client.resume(ProtocolVersion::V2025_11_25).await.unwrap();
        client
    };
    let call = tokio::spawn(resumed().await.call_tool("work", ()));
    finish(&peer).await;
    assert_eq!(done(call).await.unwrap().text(), "finished");

    let outcome = soon(resumed().await.call_tool("unlisted", ())).await;
    assert_fails(outcome, ErrorKind::Rpc, "requires a task");
    assert_eq!(peer.count("tools/call"), 3);
}

#[tokio::test(start_paused = true)]
async fn a_proxy_may_cut_a_blocked_tasks_result_any_number_of_times() {
    let (peer, client) = tasking(Wire::InProcess, Era::Legacy, Client::builder()).await;
    peer.always("tasks/get", task("input_required"));
    let call = tokio::spawn(client.call_tool("work", ()));
    for _ in 0..20 {
        let blocked = peer.next("tasks/result").await;
        sleep(Duration::from_secs(30)).await;
        blocked.hang_up();
    }
    peer.next("tasks/result").await.reply(text("finished"));
    assert_eq!(done(call).await.unwrap().text(), "finished");
}

#[tokio::test(start_paused = true)]
async fn a_task_is_collected_in_the_era_that_the_server_came_back_in() {
    let (peer, client) = tasking(Wire::InProcess, Era::Modern, Client::builder()).await;
    let call = tokio::spawn(client.call_tool("work", ()));
    let poll = peer.next("tasks/get").await;
    peer.on("server/discover", |probe| probe.fail(-32601, "no such method"));
    poll.hang_up();
    peer.next("tasks/get").await.reply(task("input_required"));
    peer.next("tasks/result").await.reply(text("finished"));
    assert_eq!(done(call).await.unwrap().text(), "finished");
}
