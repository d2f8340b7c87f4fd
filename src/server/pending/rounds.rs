//! The input rounds of a call on 2026-07-28, and the handlers that are kept between rounds.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use tokio_util::task::AbortOnDropHandle;

use super::Lifetime;
use crate::protocol::{InputRequest, RawJson, RpcError};
use crate::server::auth::random_id;
use crate::server::error::{internal_error, invalid_params};
use crate::server::options::ServerOptions;
use crate::server::request::running::{PendingInput, Running};
use crate::util::lock;

pub type Answers = BTreeMap<String, RawJson>;

#[derive(Default)]
pub struct Round {
    /// The client's answers, by the key of their input request.
    given: Answers,
    /// Answers that came before any input request was asked, by the name of their input request.
    in_advance: Answers,
    /// The answers that the handler has had, and needs again when it runs again.
    used: Answers,
    times_asked: HashMap<u64, usize>,
    /// By the name or key that the client sees. Dropping an input request would make it fail.
    open: BTreeMap<String, (String, PendingInput)>,
}

impl Round {
    /// For a request that came with no state.
    pub fn first(responses: Answers) -> Self {
        Self { given: responses.clone(), in_advance: responses, ..Self::default() }
    }

    /// For a handler that runs again. `names` has the key of each input request that had a name.
    pub fn rerun(earlier: Answers, names: &BTreeMap<String, String>, responses: Answers) -> Self {
        let key = |name: String| names.get(&name).cloned().unwrap_or(name);
        let mut given: Answers =
            responses.into_iter().map(|(name, answer)| (key(name), answer)).collect();
        // An answer that the handler has acted on cannot be changed.
        given.extend(earlier);
        Self { given, ..Self::default() }
    }

    /// For a handler that was kept: answers its open input requests.
    pub fn resume(&mut self, responses: Answers) {
        for (name, answer) in responses {
            if let Some((_, input)) = self.open.remove(&name) {
                let _ = input.answer.send(Ok(answer));
            }
        }
        self.open.retain(|_, (_, input)| !input.answer.is_closed());
    }

    /// Answers an input request if the client has, and otherwise keeps it for the next round.
    pub fn put(&mut self, input: PendingInput) {
        let key = self.key(&input.request);
        let in_advance = input.name.as_ref().and_then(|name| self.in_advance.remove(name));
        if let Some(answer) = self.given.remove(&key).or(in_advance) {
            self.used.insert(key, answer.clone());
            let _ = input.answer.send(Ok(answer));
        } else {
            let name = input.name.clone().filter(|name| !self.open.contains_key(name));
            self.open.insert(name.unwrap_or_else(|| key.clone()), (key, input));
        }
    }

    pub fn needs_input(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn requests(&self) -> BTreeMap<String, InputRequest> {
        self.open.iter().map(|(name, (_, input))| (name.clone(), input.request.clone())).collect()
    }

    /// The key of each open input request that has a name.
    pub fn names(&self) -> BTreeMap<String, String> {
        let named = self.open.iter().filter(|(name, (key, _))| *name != key);
        named.map(|(name, (key, _))| (name.clone(), key.clone())).collect()
    }

    pub fn take_used(&mut self) -> Answers {
        std::mem::take(&mut self.used)
    }

    /// A digest of the input request, so that an answer to one is never taken for an answer to
    /// another.
    fn key(&mut self, request: &InputRequest) -> String {
        let asked = (&request.method, request.params.as_ref().map(RawJson::as_str));
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(asked);
        let times = self.times_asked.entry(digest).or_default();
        *times += 1;
        format!("{digest:016x}-{times}")
    }
}

/// The handlers that are kept from one input round to the next. One may be dropped only after the
/// lock is released, since its destructors run then.
#[derive(Default)]
pub struct PausedCalls(Arc<Mutex<HashMap<String, Kept>>>);

pub struct Paused {
    pub running: Running,
    pub round: Round,
    pub fingerprint: [u8; 32],
}

struct Kept {
    call: Paused,
    _expiry: AbortOnDropHandle<()>,
}

impl PausedCalls {
    /// Gives the id that resumes the call.
    pub fn pause(
        &self,
        call: Paused,
        options: &ServerOptions,
        lifetime: &Lifetime,
    ) -> Result<String, RpcError> {
        let id = random_id().map_err(internal_error)?;
        let mut calls = lock(&self.0);
        if calls.len() >= options.max_paused_calls {
            let count = calls.len();
            return Err(internal_error(format!("{count} calls wait for input (max_paused_calls)")));
        }
        let (all, expired, ttl) = (Arc::downgrade(&self.0), id.clone(), options.request_state_ttl);
        let _expiry = lifetime.spawn_background(async move {
            tokio::time::sleep(ttl).await;
            drop(all.upgrade().map(|all| lock(&all).remove(&expired)));
        });
        calls.insert(id.clone(), Kept { call, _expiry });
        Ok(id)
    }

    pub fn resume(&self, id: &str, fingerprint: [u8; 32]) -> Result<Paused, RpcError> {
        let mut calls = lock(&self.0);
        let matches = calls.get(id).is_some_and(|kept| kept.call.fingerprint == fingerprint);
        let kept = if matches { calls.remove(id) } else { None };
        kept.map(|kept| kept.call).ok_or_else(|| {
            invalid_params(
                "the call that asked is not waiting here: it went on already, it expired \
                 (request_state_ttl), or it is on another replica",
            )
        })
    }

    pub fn clear(&self) {
        let _dropped_unlocked = std::mem::take(&mut *lock(&self.0));
    }
}
