//! Tasks, in both dialects.

use std::time::Duration;

use mcp_dial::futures::StreamExt;
use mcp_dial::protocol::{ProtocolVersion, SubscriptionFilter, TaskStatus, TaskSupport};
use mcp_dial::server::{
    JsonSchema, Server, ServerOptions, ToolCall, ToolDefinition, ToolResult, text_result,
};
use mcp_dial::{Change, Client, json};

use crate::raw::{Lines, request};
use crate::support::*;

fn definition() -> ToolDefinition {
    ToolDefinition::new("job", "A task.", JsonSchema::new()).task_support(TaskSupport::Required)
}

async fn interview(call: ToolCall) -> ToolResult {
    call.progress(1.0, None).await;
    let before = ask(&call, "before").await?;
    call.continue_as_task().await;
    Ok(text_result(format!("{before} {}", ask(&call, "after").await?)))
}

fn stalling(options: ServerOptions) -> (Server, Stall) {
    let (server, stall) = (server_with(options), Stall::new());
    let own = stall.clone();
    let handler = move |call: ToolCall| {
        let stall = own.clone();
        async move {
            call.continue_as_task().await;
            stall.run(call).await
        }
    };
    server.add_tool(definition(), handler).unwrap();
    (server, stall)
}

#[tokio::test]
async fn one_call_reports_progress_asks_and_becomes_a_task() {
    let server = server();
    server.add_tool(definition(), interview).unwrap();
    for client in everywhere(&server, shouting()).await {
        let progress = Events::new();
        let sink = progress.clone();
        let call = client.call_tool("job", ()).on_progress(move |_| sink.happen());
        assert_eq!(soon(call).await.unwrap().text(), "BEFORE AFTER");
        progress.next().await;
    }
}

#[tokio::test]
async fn another_client_finishes_a_task() {
    let server = server();
    server.add_tool(definition(), interview).unwrap();
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    for version in ERAS {
        let connect = || shouting().protocol_version(version.clone()).connect(url.clone());
        let first = connect().await.unwrap();
        let id = first.call_tool_as_task("job", ()).await.unwrap().id().unwrap().to_owned();
        first.close().await.unwrap();

        let second = connect().await.unwrap();
        let task = soon(second.wait_for_task(&id, Duration::from_millis(10))).await.unwrap();
        assert_eq!(task.status, TaskStatus::Completed);
        assert_eq!(second.task_result(&id).await.unwrap().text(), "BEFORE AFTER");

        let (created, digit) = (task.created_at.unwrap(), |c: char| c.is_ascii_digit());
        assert_eq!(created.replace(digit, "0"), "0000-00-00T00:00:00Z");
    }
}

#[tokio::test]
async fn cancelling_stops_the_handler() {
    let (server, stall) = stalling(ServerOptions::new());
    for client in everywhere(&server, Client::builder()).await {
        let handle = client.call_tool_as_task("job", ()).await.unwrap();
        stall.started.next().await;
        handle.cancel().await.unwrap();
        stall.cancelled.next().await;
        let task = client.get_task(handle.id().unwrap()).await.unwrap();
        assert_eq!(task.status, TaskStatus::Cancelled);
    }
}

#[tokio::test]
async fn a_listener_hears_of_a_task() {
    let (server, _) = stalling(ServerOptions::new());
    let client = local(&server, Client::builder(), ProtocolVersion::V2026_07_28).await;
    let handle = client.call_tool_as_task("job", ()).await.unwrap();
    let filter = SubscriptionFilter::new().task(handle.id().unwrap());
    let mut changes = client.watch(filter).await.unwrap();
    handle.cancel().await.unwrap();
    let change = soon(changes.next()).await.unwrap().unwrap();
    assert!(matches!(change, Change::Task(task) if task.status == TaskStatus::Cancelled));
}

#[tokio::test]
async fn a_session_lists_only_its_own_tasks() {
    let (server, _) = stalling(ServerOptions::new());
    let connect = || local(&server, Client::builder(), ProtocolVersion::V2025_11_25);
    let (owner, other) = (connect().await, connect().await);
    let handle = owner.call_tool_as_task("job", ()).await.unwrap();
    assert_eq!(owner.list_tasks().await.unwrap()[0].task_id, handle.id().unwrap());
    assert_eq!(other.list_tasks().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn tasks_are_limited_in_number_and_in_time() {
    let (server, stall) =
        stalling(ServerOptions::new().max_tasks(1).task_ttl(Duration::from_secs(9)));
    let client = local(&server, Client::builder(), ProtocolVersion::V2026_07_28).await;
    let first = client.call_tool_as_task("job", ()).await.unwrap();
    let refused = client.call_tool_as_task("job", ()).await.unwrap_err();
    assert!(refused.to_string().contains("max_tasks"), "{refused}");

    stall.started.next().await;
    first.cancel().await.unwrap();
    stall.cancelled.next().await;
    let second = client.call_tool_as_task("job", ()).await.unwrap();
    assert!(client.get_task(first.id().unwrap()).await.is_err());

    stall.cancelled.next().await;
    let expired = client.get_task(second.id().unwrap()).await.unwrap_err();
    assert!(expired.to_string().contains("expired"), "{expired}");
}

#[tokio::test]
async fn an_unread_result_outranks_a_new_task() {
    for version in ERAS {
        let (server, release) = (server_with(ServerOptions::new().max_tasks(2)), Events::new());
        let released = release.clone();
        let job = move |call: ToolCall| {
            let released = released.clone();
            async move {
                call.continue_as_task().await;
                if call.arg_bool("long").is_some() {
                    released.next().await;
                }
                ok(call).await
            }
        };
        server.add_tool(definition(), job).unwrap();
        let client = local(&server, Client::builder(), version).await;
        let long = client.call_tool_as_task("job", json!({"long": true})).await.unwrap();
        for round in 0..6 {
            if round == 3 {
                release.happen();
            }
            assert_eq!(client.call_tool("job", ()).await.unwrap().text(), "ok");
        }
        let _unread = client.call_tool_as_task("job", ()).await.unwrap();
        let refused = client.call_tool_as_task("job", ()).await.unwrap_err();
        assert!(refused.to_string().contains("max_tasks"), "{refused}");
        assert_eq!(long.wait().await.unwrap().text(), "ok");
    }
}

#[tokio::test(start_paused = true)]
async fn one_waiter_gets_a_question_and_another_takes_over_if_it_leaves() {
    let server = server();
    server.add_tool(definition(), interview).unwrap();
    let mut first = Lines::initialized(&server, "2025-11-25").await;
    let started = first.call("tools/call", json!({"name": "job", "task": {}})).await;
    let wait =
        |id| request(id, "tasks/result", json!({"taskId": started["result"]["task"]["taskId"]}));
    let mut second = Lines::initialized(&server, "2025-11-25").await;
    let questions = async |client: &mut Lines| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (before, _) = client.exchange("ping", json!({})).await;
        before.iter().filter(|message| message["method"] == "elicitation/create").count()
    };
    for id in 1..=3 {
        first.send(wait(id)).await;
    }
    assert_eq!(questions(&mut first).await, 1);
    second.send(wait(1)).await;
    assert_eq!(questions(&mut second).await, 0);
    drop(first);
    assert_eq!(questions(&mut second).await, 1);
}

#[tokio::test]
async fn a_protocol_error_fails_a_call_and_a_task() {
    use mcp_dial::protocol::RpcError;
    let server = server();
    let broken = |call: ToolCall| async move {
        if call.name() == "job" {
            call.continue_as_task().await;
        }
        Err(mcp_dial::server::protocol_error(RpcError::new(7, "broken")))
    };
    server.add_tool(definition(), broken).unwrap();
    add(&server, "plain", broken);
    for version in ERAS {
        let client = local(&server, Client::builder(), version).await;
        for name in ["job", "plain"] {
            assert_eq!(client.call_tool(name, ()).await.unwrap_err().rpc().unwrap().code, 7);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_does_not_wait_for_its_client_and_its_last_progress_arrives() {
    let (server, done) = (server(), Events::new());
    let finished = done.clone();
    let count = move |call: ToolCall| {
        let finished = finished.clone();
        async move {
            for step in 1..=5000 {
                call.progress(step.into(), None).await;
            }
            finished.happen();
            std::future::pending().await
        }
    };
    server.add_tool(definition(), count).unwrap();
    let mut client = Lines::initialized(&server, "2025-11-25").await;
    let call = json!({"name": "job", "task": {}, "_meta": {"progressToken": 1}});
    client.send(request(1, "tools/call", call)).await;
    done.next().await;
    while client.next().await["params"]["progress"] != 5000 {}
}

#[tokio::test]
async fn listening_for_a_task_that_has_ended_gives_its_state() {
    let server = server();
    add(&server, "brief", |call| async move {
        call.continue_as_task().await;
        Ok(text_result("done"))
    });
    let client = local(&server, Client::builder(), ProtocolVersion::V2026_07_28).await;
    let task = client.call_tool_as_task("brief", ()).await.unwrap();
    let id = task.id().unwrap().to_owned();
    task.wait().await.unwrap();
    let mut changes = client.watch(SubscriptionFilter::new().task(id)).await.unwrap();
    let change = soon(changes.next()).await.unwrap().unwrap();
    assert!(matches!(change, Change::Task(task) if task.status == TaskStatus::Completed));
}

#[tokio::test]
async fn the_results_of_tasks_are_bounded_and_those_that_were_read_make_room() {
    let server = server_with(ServerOptions::new().max_buffered_bytes(1 << 20));
    add(&server, "large", |call| async move {
        call.continue_as_task().await;
        Ok(text_result("x".repeat(600_000)))
    });
    let client = local(&server, Client::builder(), ProtocolVersion::V2026_07_28).await;
    let start = async || client.call_tool_as_task("large", ()).await.unwrap();
    let (kept, dropped) = (start().await, start().await);
    assert!(dropped.wait().await.unwrap_err().to_string().contains("max_buffered_bytes"));
    kept.wait().await.unwrap();
    start().await.wait().await.unwrap();
}
