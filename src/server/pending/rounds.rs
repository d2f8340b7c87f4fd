//! The questions and answers of a call on 2026-07-28, which asks in input rounds.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::events::Question;
use crate::protocol::{InputRequest, RawJson};

pub type Answers = BTreeMap<String, RawJson>;

#[derive(Default)]
pub struct Round {
    /// The client's answers, by the key of their question.
    given: Answers,
    /// Answers that came before any question was asked, by the name of their question.
    in_advance: Answers,
    /// The answers that the handler has had, and needs again when it runs again.
    used: Answers,
    times_asked: HashMap<u64, usize>,
    /// By the name or key that the client sees. Dropping a question would make it fail.
    open: BTreeMap<String, (String, Question)>,
}

impl Round {
    /// For a request that came with no state.
    pub fn first(responses: Answers) -> Self {
        Self { given: responses.clone(), in_advance: responses, ..Self::default() }
    }

    /// For a handler that runs again. `names` has the key of each question that had a name.
    pub fn rerun(earlier: Answers, names: &BTreeMap<String, String>, responses: Answers) -> Self {
        let key = |name: String| names.get(&name).cloned().unwrap_or(name);
        let mut given: Answers = responses.into_iter().map(|(name, it)| (key(name), it)).collect();
        // An answer that the handler has acted on cannot be changed.
        given.extend(earlier);
        Self { given, ..Self::default() }
    }

    /// For a handler that was kept: answers its open questions.
    pub fn resume(&mut self, responses: Answers) {
        for (name, answer) in responses {
            if let Some((_, question)) = self.open.remove(&name) {
                let _ = question.answer.send(Ok(answer));
            }
        }
        self.open.retain(|_, (_, question)| !question.answer.is_closed());
    }

    /// Answers a question if the client has, and otherwise keeps it for the next round.
    pub fn put(&mut self, question: Question) {
        let key = self.key(&question.request);
        let in_advance = question.name.as_ref().and_then(|name| self.in_advance.remove(name));
        if let Some(answer) = self.given.remove(&key).or(in_advance) {
            self.used.insert(key, answer.clone());
            let _ = question.answer.send(Ok(answer));
        } else {
            let name = question.name.clone().filter(|name| !self.open.contains_key(name));
            self.open.insert(name.unwrap_or_else(|| key.clone()), (key, question));
        }
    }

    pub fn needs_input(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn requests(&self) -> BTreeMap<String, InputRequest> {
        self.open.iter().map(|(name, (_, it))| (name.clone(), it.request.clone())).collect()
    }

    /// The key of each open question that has a name.
    pub fn names(&self) -> BTreeMap<String, String> {
        let named = self.open.iter().filter(|(name, (key, _))| *name != key);
        named.map(|(name, (key, _))| (name.clone(), key.clone())).collect()
    }

    pub fn take_used(&mut self) -> Answers {
        std::mem::take(&mut self.used)
    }

    /// A digest of the question, so that an answer to one is never taken for an answer to another.
    fn key(&mut self, request: &InputRequest) -> String {
        let words = (&request.method, request.params.as_ref().map(RawJson::as_str));
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(words);
        let times = self.times_asked.entry(digest).or_default();
        *times += 1;
        format!("{digest:016x}-{times}")
    }
}
