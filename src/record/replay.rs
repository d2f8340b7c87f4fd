//! The transport that answers requests from a recording.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::Path;
use std::sync::Mutex;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::oneshot;

use super::recorder::{self, Line};
use super::script::{
    self, Exchange, ServerMessage, compared_params, differences, long_numbers, number,
    subscription_id,
};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::method;
use crate::transport::{Inbox, Outgoing, Response, Transport};
use crate::util::lock;

/// A transport that answers from a recording.
///
/// A request gets what was recorded for the same method and parameters, with the progress and the
/// input requests that came with it. `_meta` is not compared, and neither is the order of requests.
/// Each recorded tool call is good for one call, while the last answer to a read can be had again.
/// Any other request fails with an error that shows the nearest recorded one.
pub struct Replay {
    exchanges: Vec<Exchange>,
    repeats_calls: bool,
    playback: Mutex<Playback>,
}

#[derive(Default)]
struct Playback {
    inbox: Option<Inbox>,
    /// The indexes of the exchanges that have not been played, in order.
    unplayed: Vec<usize>,
    /// The id that each recorded request has in this run.
    ids: HashMap<i64, Value>,
    /// The server's input requests that wait for the client's answer, by id.
    input_requests: HashMap<String, oneshot::Sender<()>>,
}

impl Replay {
    /// Reads the file that a [`Recorder`](super::Recorder) wrote of one server.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let lines = recorder::read(path.as_ref())?;
        match servers(&lines) {
            all if all.len() > 1 => Err(unrecorded(format!(
                "the recording has the servers {all:?}; choose one with `Replay::open_server`"
            ))),
            _ => Ok(Self::new(lines)),
        }
    }

    /// Reads what [`Recorder::callback_for`](super::Recorder::callback_for) wrote under this name.
    pub fn open_server(path: impl AsRef<Path>, server: &str) -> Result<Self> {
        let mut lines = recorder::read(path.as_ref())?;
        let all = servers(&lines);
        if !all.contains(server) {
            return Err(unrecorded(format!("the recording has no server {server:?}, but {all:?}")));
        }
        lines.retain(|line| line.server == server);
        Ok(Self::new(lines))
    }

    /// Whether the last answer to a tool call can be had again, as that to a read can. Off by
    /// default, so that a test notices a call too many.
    #[must_use]
    pub fn repeat_calls(self, repeats_calls: bool) -> Self {
        Self { repeats_calls, ..self }
    }

    fn new(lines: Vec<Line>) -> Self {
        let exchanges = script::exchanges(lines);
        let playback = Playback { unplayed: (0..exchanges.len()).collect(), ..Playback::default() };
        Self { exchanges, repeats_calls: false, playback: playback.into() }
    }

    fn take_exchange(&self, sent: &Outgoing) -> Result<&Exchange> {
        let (message, numbers) = (&parse(sent), long_numbers(sent.body()));
        let (name, params) =
            (message["method"].as_str().unwrap_or_default(), compared_params(message));
        let fits = |exchange: &&Exchange| {
            exchange.method == name
                && exchange.long_numbers == numbers
                && differences(&exchange.params, &params) == 0
        };
        let mut playback = lock(&self.playback);
        let unplayed = playback.unplayed.iter().enumerate();
        let mut fitting =
            unplayed.filter_map(|(at, i)| Some((at, self.exchanges.get(*i).filter(fits)?)));
        // A request that got no response was often sent again, and then got one.
        let answered = fitting
            .clone()
            .find(|(_, exchange)| exchange.response.is_some() || exchange.was_cancelled);
        let exchange = match answered.or_else(|| fitting.next()) {
            Some((at, exchange)) => {
                playback.unplayed.remove(at);
                exchange
            }
            None => match self.exchanges.iter().rfind(fits) {
                Some(exchange) if self.repeats_calls || method::is_repeatable(name) => exchange,
                Some(_) => {
                    return Err(unrecorded("the recording has this request, but not this often"));
                }
                None => return Err(self.nearest(name, &params)),
            },
        };
        playback
            .ids
            .extend(exchange.id.map(|id| (id, message.get("id").cloned().unwrap_or_default())));
        Ok(exchange)
    }

    fn nearest(&self, name: &str, params: &Value) -> Error {
        let distance =
            |exchange: &&Exchange| (exchange.method != name, differences(&exchange.params, params));
        let error = unrecorded(format!(
            "the recording has no request with {}",
            excerpt(&params.to_string())
        ));
        match self.exchanges.iter().filter(|exchange| exchange.id.is_some()).min_by_key(distance) {
            Some(Exchange { method, params, .. }) => {
                error.and(format_args!("the nearest is {}", excerpt(&format!("{method} {params}"))))
            }
            None => error,
        }
    }

    /// Sends the client one of the server's messages, with the ids of this run. For an input
    /// request, the result is ready once the client has answered.
    fn play(&self, recorded: &ServerMessage, request: &Value) -> Option<oneshot::Receiver<()>> {
        let (mut message, mut playback) = (recorded.message.clone(), lock(&self.playback));
        if let Some(token) = message.pointer_mut("/params/progressToken") {
            *token = request.pointer("/params/_meta/progressToken")?.clone();
        }
        if let Some(id) = subscription_id(&mut message) {
            *id = playback.ids.get(&number(Some(id))?)?.clone();
        }
        let answered = message.get("id").map(|id| {
            let (sender, answered) = oneshot::channel();
            playback.input_requests.insert(id.to_string(), sender);
            answered
        });
        let inbox = playback.inbox.clone()?;
        drop(playback);
        let text =
            if message == recorded.message { recorded.text.clone() } else { message.to_string() };
        inbox.deliver(&text.into(), |_, _| {});
        answered
    }
}

fn servers(lines: &[Line]) -> BTreeSet<&str> {
    lines.iter().map(|line| line.server.as_str()).collect()
}

fn unrecorded(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

fn parse(message: &Outgoing) -> Value {
    serde_json::from_slice(message.body()).unwrap_or_default()
}

#[async_trait]
impl Transport for Replay {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        lock(&self.playback).inbox = Some(inbox);
        Ok(())
    }

    async fn request(&self, sent: Outgoing) -> Result<Response> {
        let request = parse(&sent);
        let unanswered =
            || Error::new(ErrorKind::InvalidResponse, "the recording has no response to it");
        let exchange = match self.take_exchange(&sent) {
            // A session that was recorded without the probe is a legacy one.
            Err(_) if request.get("method").is_some_and(|name| name == method::DISCOVER) => {
                return Err(unanswered());
            }
            exchange => exchange?,
        };
        for (index, message) in exchange.during.iter().enumerate() {
            let is_withdrawal = |later: &ServerMessage| {
                later.message.pointer("/params/requestId") == message.message.get("id")
            };
            if let Some(answered) = self.play(message, &request)
                && !exchange.during.iter().skip(index).any(is_withdrawal)
            {
                let _ = answered.await;
            }
        }
        exchange.after.iter().for_each(|message| drop(self.play(message, &request)));
        match &exchange.response {
            // The client does not look at a response's id, so the recorded one can stay.
            Some(response) => Ok(Response::new(response.clone())),
            None if exchange.was_cancelled || exchange.method == method::LISTEN => {
                std::future::pending().await
            }
            None => Err(unanswered()),
        }
    }

    async fn send(&self, sent: Outgoing) -> Result<()> {
        let message = parse(&sent);
        if message.get("method").is_none() {
            lock(&self.playback)
                .input_requests
                .remove(&message.get("id").unwrap_or(&Value::Null).to_string());
        } else if let Ok(exchange) = self.take_exchange(&sent) {
            exchange.after.iter().for_each(|recorded| drop(self.play(recorded, &message)));
        }
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}
