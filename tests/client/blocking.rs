use std::sync::mpsc;

use mcp_dial::blocking::Client;
use mcp_dial::protocol::SubscriptionFilter;
use mcp_dial::server::{JsonSchema, ToolCall, text_result};
use mcp_dial::{Change, ErrorKind, InProcess, Lagged, json};
use serde_json::Value;

use crate::common::reflecting;

fn use_from_many_threads() {
    let client = Client::connect(InProcess::new(reflecting("a", &["one", "two"]))).unwrap();
    let names: Vec<_> = client.iter_tools().map(|tool| tool.unwrap().name).collect();
    assert_eq!(names, ["one", "two"]);
    let call = |n: u32| {
        let seen: Value = client.call_tool("one", json!({"n": n})).unwrap().parse().unwrap();
        assert_eq!(seen["arguments"]["n"], n);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| (200..400).for_each(call));
        (0..200).for_each(call);
    });
    client.close().unwrap();
    let after: Vec<_> = client.iter_tools().map(|item| item.unwrap_err().kind()).collect();
    assert_eq!(after, [ErrorKind::Closed]);
}

#[test]
fn works_without_a_runtime() {
    use_from_many_threads();
}

#[tokio::test]
async fn works_and_is_dropped_inside_a_runtime() {
    use_from_many_threads();
}

#[test]
fn watches_and_refuses_to_block_in_its_own_callback() {
    let server = reflecting("a", &[]);
    let client = Client::connect(InProcess::new(server.clone())).unwrap();
    let mut changes = client.watch(SubscriptionFilter::new().tools()).unwrap();
    let work = |call: ToolCall| async move {
        call.progress(1.0, None).await;
        Ok(text_result("done"))
    };
    server.add_tool_fn("work", "Works.", JsonSchema::new(), work).unwrap();
    assert!(matches!(changes.next(), Some(Ok(Change::Tools))));

    let ((tell, told), same) = (mpsc::channel(), client.clone());
    let call = client.as_async().call_tool("work", ());
    let result = client.wait(call.on_progress(move |_| tell.send(same.ping()).unwrap()));
    assert_eq!(result.unwrap().text(), "done");
    assert_eq!(told.try_recv().unwrap().unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[cfg(unix)]
#[test]
fn a_child_that_dies_is_an_error() {
    let child = mcp_dial::Stdio::command("sh").args(["-c", "echo no key >&2; exit 3"]);
    let error = Client::connect(child).unwrap_err();
    assert!(error.to_string().contains("no key"), "{error}");
}

#[test]
fn iterates_over_notifications_and_from_a_cursor() {
    let server = reflecting("a", &[]);
    let work = |call: ToolCall| async move {
        for step in 0..1030 {
            call.progress(step.into(), None).await;
        }
        Ok(text_result("done"))
    };
    server.add_tool_fn("work", "Works.", JsonSchema::new(), work).unwrap();
    let client = Client::connect(InProcess::new(server)).unwrap();
    let mut rest = client.iter(client.as_async().iter_tools().starting_at("unknown"));
    assert!(rest.next().unwrap().unwrap_err().to_string().contains("`cursor`"));

    let mut notifications = client.notifications();
    client.wait(client.as_async().call_tool("work", ()).on_progress(|_| {})).unwrap();
    client.close().unwrap();
    assert_eq!(notifications.next().unwrap().unwrap_err().detail::<Lagged>().unwrap().skipped, 6);
    let methods: Vec<_> = notifications.map(|it| it.unwrap().method().to_owned()).collect();
    assert_eq!(methods, ["notifications/progress"; 1024]);
}
