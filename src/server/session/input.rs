//! Questions as requests of the server's own, which is how the older revisions ask for input.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::json;
use tokio::sync::oneshot;

use super::frame::Frame;
use super::outlet::Outlet;
use crate::error::Result;
use crate::protocol::{InputRequest, RawJson, RequestId, method};
use crate::util::lock;

/// Those that one client has yet to answer.
#[derive(Default)]
pub struct Questions(Mutex<State>);

#[derive(Default)]
struct State {
    open: HashMap<i64, oneshot::Sender<Result<RawJson>>>,
    last_id: i64,
    hung_up: bool,
}

impl Questions {
    /// Sends a question and waits for the answer. `None` if the client goes, or drops the stream
    /// of `outlet`. Dropping the future withdraws the question.
    pub async fn ask(&self, outlet: &Outlet, request: &InputRequest) -> Option<Result<RawJson>> {
        outlet.room().await;
        let (id, answered) = self.open()?;
        let _withdraw = Withdraw { questions: self, outlet, id };
        let params = request.params.as_ref().map_or("{}", RawJson::as_str);
        outlet.push(Frame::request(id, &request.method, params));
        tokio::select! {
            biased;
            answer = answered => answer.ok(),
            () = outlet.closed() => None,
        }
    }

    pub fn answer(&self, id: &RequestId, outcome: Result<RawJson>) {
        if let Some(asker) = id.as_number().and_then(|id| lock(&self.0).open.remove(&id)) {
            let _ = asker.send(outcome);
        }
    }

    /// Fails the open questions, and all later ones.
    pub fn hang_up(&self) {
        let mut state = lock(&self.0);
        state.open.clear();
        state.hung_up = true;
    }

    fn open(&self) -> Option<(i64, oneshot::Receiver<Result<RawJson>>)> {
        let mut state = Some(lock(&self.0)).filter(|state| !state.hung_up)?;
        let (id, (sender, answered)) = (state.last_id + 1, oneshot::channel());
        state.last_id = id;
        state.open.insert(id, sender);
        Some((id, answered))
    }
}

/// On drop, tells the client that a question which is still open needs no answer.
struct Withdraw<'a> {
    questions: &'a Questions,
    outlet: &'a Outlet,
    id: i64,
}

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        if lock(&self.questions.0).open.remove(&self.id).is_some() {
            let params = json!({"requestId": self.id}).to_string();
            self.outlet.push(Frame::notification(method::CANCELLED, Some(&params)));
        }
    }
}
