use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::Path;
use std::sync::Mutex;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::oneshot;

use super::file::{self, Line};
use super::matching::{differences, essence, long_numbers};
use super::script::{self, Announced, Scene, number, subscription_id};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::method;
use crate::transport::{Inbox, Outgoing, Response, Transport};
use crate::util::lock;

/// A transport that answers from a recording.
///
/// A request gets what was recorded for the same method and parameters, with the progress and the
/// questions that came with it. `_meta` is not compared, and neither is the order of requests.
/// Each recorded tool call is good for one call, while the last answer to a read can be had again.
/// Any other request fails with an error that shows the nearest recorded one.
pub struct Replay {
    scenes: Vec<Scene>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    inbox: Option<Inbox>,
    /// The indexes of the scenes that have not been played, in order.
    unplayed: Vec<usize>,
    /// The id that each recorded request has in this run.
    ids: HashMap<i64, Value>,
    /// The server's questions that wait for the client's answer, by id.
    questions: HashMap<String, oneshot::Sender<()>>,
}

impl Replay {
    /// Reads the file that a [`Recorder`](super::Recorder) wrote of one server.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let lines = file::read(path.as_ref())?;
        match servers(&lines) {
            all if all.len() > 1 => Err(unrecorded(format!(
                "the recording has the servers {all:?}; choose one with `Replay::open_server`"
            ))),
            _ => Ok(Self::new(lines)),
        }
    }

    /// Reads what [`Recorder::callback_for`](super::Recorder::callback_for) wrote under this name.
    pub fn open_server(path: impl AsRef<Path>, server: &str) -> Result<Self> {
        let mut lines = file::read(path.as_ref())?;
        let all = servers(&lines);
        if !all.contains(server) {
            return Err(unrecorded(format!("the recording has no server {server:?}, but {all:?}")));
        }
        lines.retain(|line| line.server == server);
        Ok(Self::new(lines))
    }

    fn new(lines: Vec<Line>) -> Self {
        let scenes = script::scenes(lines);
        let state = State { unplayed: (0..scenes.len()).collect(), ..State::default() };
        Self { scenes, state: state.into() }
    }

    fn take_scene(&self, sent: &Outgoing) -> Result<&Scene> {
        let (message, numbers) = (&parse(sent), long_numbers(sent.body()));
        let (name, params) = (message["method"].as_str().unwrap_or_default(), essence(message));
        let fits = |scene: &&Scene| {
            scene.method == name
                && scene.long_numbers == numbers
                && differences(&scene.params, &params) == 0
        };
        let mut state = lock(&self.state);
        let unplayed = state.unplayed.iter().enumerate();
        let mut fitting =
            unplayed.filter_map(|(at, i)| Some((at, self.scenes.get(*i).filter(fits)?)));
        // A request that got no response was often sent again, and then got one.
        let answered =
            fitting.clone().find(|(_, scene)| scene.response.is_some() || scene.was_cancelled);
        let scene = match answered.or_else(|| fitting.next()) {
            Some((at, scene)) => {
                state.unplayed.remove(at);
                scene
            }
            None => match self.scenes.iter().rfind(fits) {
                Some(scene) if method::is_repeatable(name) => scene,
                Some(_) => {
                    return Err(unrecorded("the recording has this request, but not this often"));
                }
                None => return Err(self.nearest(name, &params)),
            },
        };
        state.ids.extend(scene.id.map(|id| (id, message.get("id").cloned().unwrap_or_default())));
        Ok(scene)
    }

    fn nearest(&self, name: &str, params: &Value) -> Error {
        let distance = |scene: &&Scene| (scene.method != name, differences(&scene.params, params));
        let error = unrecorded(format!(
            "the recording has no request with {}",
            excerpt(&params.to_string())
        ));
        match self.scenes.iter().filter(|scene| scene.id.is_some()).min_by_key(distance) {
            Some(Scene { method, params, .. }) => {
                error.and(format_args!("the nearest is {}", excerpt(&format!("{method} {params}"))))
            }
            None => error,
        }
    }

    /// Sends the client one of the server's messages, with the ids of this run. For a question,
    /// the result is ready once the client has answered.
    fn play(&self, recorded: &Announced, request: &Value) -> Option<oneshot::Receiver<()>> {
        let (mut message, mut state) = (recorded.message.clone(), lock(&self.state));
        if let Some(token) = message.pointer_mut("/params/progressToken") {
            *token = request.pointer("/params/_meta/progressToken")?.clone();
        }
        if let Some(id) = subscription_id(&mut message) {
            *id = state.ids.get(&number(Some(id))?)?.clone();
        }
        let answered = message.get("id").map(|id| {
            let (sender, answered) = oneshot::channel();
            state.questions.insert(id.to_string(), sender);
            answered
        });
        let inbox = state.inbox.clone()?;
        drop(state);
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
        lock(&self.state).inbox = Some(inbox);
        Ok(())
    }

    async fn request(&self, sent: Outgoing) -> Result<Response> {
        let request = parse(&sent);
        let unanswered =
            || Error::new(ErrorKind::InvalidResponse, "the recording has no response to it");
        let scene = match self.take_scene(&sent) {
            // A session that was recorded without the probe is a legacy one.
            Err(_) if request.get("method").is_some_and(|name| name == method::DISCOVER) => {
                return Err(unanswered());
            }
            scene => scene?,
        };
        for (index, message) in scene.during.iter().enumerate() {
            let is_withdrawal = |later: &Announced| {
                later.message.pointer("/params/requestId") == message.message.get("id")
            };
            if let Some(answered) = self.play(message, &request)
                && !scene.during.iter().skip(index).any(is_withdrawal)
            {
                let _ = answered.await;
            }
        }
        scene.after.iter().for_each(|message| drop(self.play(message, &request)));
        match &scene.response {
            // The client does not look at a response's id, so the recorded one can stay.
            Some(response) => Ok(Response::new(response.clone())),
            None if scene.was_cancelled || scene.method == method::LISTEN => {
                std::future::pending().await
            }
            None => Err(unanswered()),
        }
    }

    async fn send(&self, sent: Outgoing) -> Result<()> {
        let message = parse(&sent);
        if message.get("method").is_none() {
            lock(&self.state)
                .questions
                .remove(&message.get("id").unwrap_or(&Value::Null).to_string());
        } else if let Ok(scene) = self.take_scene(&sent) {
            scene.after.iter().for_each(|recorded| drop(self.play(recorded, &message)));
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
