//! A message from the client, and the ways to answer it.

use std::collections::HashMap;

use mcp_dial::json;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::{Era, Peer, Wire, soon, with};

/// What to do to a connection.
pub(super) enum Output {
    /// Bytes of a pipe, or of a body. Over HTTP they open an event stream if need be.
    Bytes(Vec<u8>),
    Head(String),
    HangUp,
}

#[derive(Clone)]
pub struct Incoming {
    pub method: String,
    pub body: Value,
    pub headers: HashMap<String, String>,
    pub(super) peer: Peer,
    /// The connection that it came on, and the one for replies. They differ in HTTP+SSE.
    pub(super) own: UnboundedSender<Output>,
    pub(super) replies: UnboundedSender<Output>,
}

impl Incoming {
    pub fn id(&self) -> &Value {
        &self.body["id"]
    }

    pub fn params(&self) -> &Value {
        &self.body["params"]
    }

    pub fn response(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.id(), "result": result})
    }

    pub fn reply(&self, result: Value) {
        self.send(self.response(result));
    }

    pub fn fail(&self, code: i64, message: &str) {
        self.send(json!({"id": self.id(), "error": {"code": code, "message": message}}));
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub fn progress(&self, progress: usize) {
        let token = &self.params()["_meta"]["progressToken"];
        self.notify(
            "notifications/progress",
            json!({"progressToken": token, "progress": progress}),
        );
    }

    pub fn send(&self, message: Value) {
        let message = with(message, json!({"jsonrpc": "2.0"}));
        self.write(match self.peer.wire {
            Wire::Streamable | Wire::Sse => format!("data: {message}\n\n"),
            _ => format!("{message}\n"),
        });
    }

    /// Asks for input in the way of the era. Returns the answer, and the request to reply to.
    pub async fn ask(self, question: Value) -> (Value, Self) {
        self.put(question);
        if self.peer.era == Era::Legacy {
            return (self.peer.next("answer").await.body["result"].clone(), self);
        }
        let again = self.peer.next(&self.method).await;
        (again.params()["inputResponses"]["q"].clone(), again)
    }

    /// Like [`ask`](Self::ask), without waiting.
    pub fn put(&self, question: Value) {
        match self.peer.era {
            Era::Legacy => self.send(with(question, json!({"id": "q"}))),
            Era::Modern => {
                self.reply(
                    json!({"resultType": "input_required", "inputRequests": {"q": question}}),
                );
            }
        }
    }

    pub fn write(&self, bytes: impl AsRef<[u8]>) {
        let _ = self.replies.send(Output::Bytes(bytes.as_ref().into()));
    }

    /// Sends a whole HTTP response. Each of the `headers` ends with CRLF.
    pub fn http(&self, status: u16, headers: &str, body: impl AsRef<[u8]>) {
        let _ = self.own.send(Output::Head(format!("HTTP/1.1 {status} \r\n{headers}")));
        let _ = self.own.send(Output::Bytes(body.as_ref().into()));
        let _ = self.own.send(Output::HangUp);
    }

    /// Answers as a server that has forgotten the session.
    pub fn refuse_session(&self, status: u16, body: &'static str) {
        self.peer.lose_session(status, body);
        self.http(status, "", body);
    }

    pub fn acknowledge(&self) {
        if matches!(self.peer.wire, Wire::Streamable | Wire::Sse) {
            self.http(202, "", "");
        }
    }

    pub fn hang_up(&self) {
        let _ = self.replies.send(Output::HangUp);
    }

    /// Waits for the client to hang up.
    pub async fn closed(&self) {
        soon(self.replies.closed()).await;
    }

    /// Checks that the client gives this request up as its era and transport require.
    pub async fn assert_cancelled(&self) {
        if (self.peer.wire, self.peer.era) == (Wire::Streamable, Era::Modern) {
            return self.closed().await;
        }
        let notice = self.peer.next("notifications/cancelled").await;
        assert_eq!(&notice.params()["requestId"], self.id());
    }
}
