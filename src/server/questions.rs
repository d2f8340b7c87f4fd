//! Questions as requests of the server's own, which is how the older revisions ask for input.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use serde_json::Value;
use tokio::sync::oneshot;

use super::link::Link;
use super::tool::Question;
use crate::error::Result;
use crate::protocol::{RawJson, RequestId, method};
use crate::util::lock;
use crate::wire::{self, Members};

/// Those that one client has yet to answer.
#[derive(Default)]
pub struct Questions(Mutex<State>);

#[derive(Default)]
struct State {
    open: HashMap<i64, oneshot::Sender<Result<Value>>>,
    last_id: i64,
    hung_up: bool,
}

impl Questions {
    pub fn answer(&self, id: &RequestId, outcome: Result<Value>) {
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

    fn open(&self) -> (i64, oneshot::Receiver<Result<Value>>) {
        let (sender, answered) = oneshot::channel();
        let mut state = lock(&self.0);
        state.last_id += 1;
        let id = state.last_id;
        if !state.hung_up {
            state.open.insert(id, sender);
        }
        (id, answered)
    }
}

impl Link {
    /// Sends a question, and passes its answer on when it comes. It is withdrawn if the asker
    /// stops waiting, or if the client drops the stream that the call's result would take.
    pub async fn ask(&self, Question { request, mut answer }: Question) {
        let (id, answered) = self.session.questions.open();
        let (session, outlet) = (self.session.clone(), self.outlet.clone());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                answered = answered => return drop(answered.map(|outcome| answer.send(outcome))),
                () = answer.closed() => {}
                () = outlet.closed() => {}
            }
            lock(&session.questions.0).open.remove(&id);
            let params = Members::default().with("requestId", &id);
            session.offer(wire::notification(method::CANCELLED, &params));
        });
        let members = request.params.and_then(|raw| raw.parse::<BTreeMap<String, RawJson>>().ok());
        let add = |params: Members, (key, value): (String, RawJson)| params.with(&key, &value);
        let params = members.into_iter().flatten().fold(Members::default(), add);
        self.send(wire::request(id, &request.method, &[&params], &[])).await;
    }
}
