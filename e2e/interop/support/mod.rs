//! What the tests share: the servers, a host that answers them, and ways to wait.

pub mod programs;
mod server;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{Stream, StreamExt};
use mcp_dial::protocol::{
    CallToolResult, CreateMessageResult, ElicitResult, LogMessage, NotificationKind, Root,
};
use mcp_dial::{Call, Change, Client, ClientBuilder};
use serde_json::json;
use tokio::time::{sleep, timeout};

pub use server::{Port, Server};

/// How long one step may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(45);

pub const ROOT: &str = "file:///project";

/// The resource that the tool `touch` of our two SDK servers reports as changed.
pub const NOTE: &str = "note://today";

/// What the tool `interview` of our two SDK servers makes of the answers of [`host`].
pub const INTERVIEW: &str = "Hello, Ada in file:///project";

/// A client whose user is Ada, and whose model greets whatever it is told.
pub fn host() -> ClientBuilder {
    Client::builder()
        .roots([Root::new(ROOT)])
        .on_elicitation(|_, _| async { Ok(ElicitResult::accept(json!({"name": "Ada"}))) })
        .on_sampling(|request, _| async move {
            let prompt = request.messages[0].content.blocks()[0].as_text().unwrap();
            Ok(CreateMessageResult::text(format!("Hello, {prompt}"), "greeter"))
        })
}

pub async fn bounded<T>(test: impl Future<Output = T>) -> T {
    timeout(3 * PATIENCE, test).await.expect("the test hung")
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}

/// Reads a watch up to the first change that equals `wanted`.
pub async fn await_change(
    watch: &mut (impl Stream<Item = mcp_dial::Result<Change>> + Unpin),
    wanted: Change,
) {
    let read = async { while watch.next().await.expect("the watch ended").unwrap() != wanted {} };
    timeout(PATIENCE, read).await.unwrap_or_else(|_| panic!("the watch never gave {wanted:?}"));
}

/// The text of a tool call that must succeed.
pub async fn text(call: Call<CallToolResult>) -> String {
    call.await.unwrap().error_for_tool().unwrap().text().into_owned()
}

/// Like [`text`], and checks that steps 1 to `steps` were reported, in order, before the result.
pub async fn text_after_progress(call: Call<CallToolResult>, steps: u32) -> String {
    let seen = Record::default();
    let record = seen.clone();
    let text = text(call.on_progress(move |p| record.push((p.progress, p.total)))).await;
    let expected: Vec<_> = (1..=steps).map(|step| (step.into(), Some(steps.into()))).collect();
    assert_eq!(seen.all(), expected);
    text
}

/// What a callback has been given so far.
#[derive(Clone)]
pub struct Record<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Record<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone> Record<T> {
    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl Record<NotificationKind> {
    pub fn notifications(client: &Client) -> Self {
        let heard = Self::default();
        let record = heard.clone();
        client.on_notification(move |notification| record.push(notification.kind()));
        heard
    }

    pub fn logged(&self, words: &str) -> bool {
        let says = |log: &LogMessage| log.data.as_str().contains(words);
        self.all().iter().any(|kind| matches!(kind, NotificationKind::Log(log) if says(log)))
    }

    pub fn updated(&self, uri: &str) -> bool {
        let kinds = self.all();
        kinds
            .iter()
            .any(|kind| matches!(kind, NotificationKind::ResourceUpdated(u) if u.uri == uri))
    }
}
