//! The input rounds of 2026-07-28, with nothing kept on the server.
//!
//! The answers so far travel in `requestState`. It is not signed, since it holds only what the
//! client said itself: to change it is no more than to have answered differently.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use super::incoming::{Request, invalid_params};
use super::tool::Question;
use crate::protocol::{InputRequest, InputRequiredResult, JsonObject, RawJson, RpcError};

#[derive(Default)]
pub struct Round {
    given: JsonObject,
    used: JsonObject,
    times_asked: HashMap<u64, usize>,
    /// The questions are kept whole, or the handler would see them fail.
    open: BTreeMap<String, Question>,
}

impl Round {
    pub fn resume(request: &mut Request) -> Result<Self, RpcError> {
        let state: Option<String> = request.take("requestState")?;
        let mut given: JsonObject = serde_json::from_str(state.as_deref().unwrap_or("{}"))
            .map_err(|_| invalid_params("`requestState` is not one that this server gave out"))?;
        given.extend(request.take::<Option<JsonObject>>("inputResponses")?.unwrap_or_default());
        Ok(Self { given, ..Self::default() })
    }

    /// Answers a question if the client has, and otherwise keeps it for the next round.
    pub fn put(&mut self, question: Question) {
        let key = self.key(&question.request);
        match self.given.remove(&key) {
            Some(answer) => {
                self.used.insert(key, answer.clone());
                let _ = question.answer.send(Ok(answer));
            }
            None => drop(self.open.insert(key, question)),
        }
    }

    pub fn needs_input(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn to_result(&self) -> InputRequiredResult {
        let open = self.open.iter().map(|(key, it)| (key.clone(), it.request.clone()));
        let state = (!self.used.is_empty()).then(|| Value::from(self.used.clone()).to_string());
        InputRequiredResult { input_requests: Some(open.collect()), request_state: state }
    }

    /// Names a question by its words, so that a yes to one is never taken for a yes to another.
    fn key(&mut self, request: &InputRequest) -> String {
        let words = (&request.method, request.params.as_ref().map(RawJson::as_str));
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(words);
        let times = self.times_asked.entry(digest).or_default();
        *times += 1;
        format!("{digest:016x}-{times}")
    }
}
