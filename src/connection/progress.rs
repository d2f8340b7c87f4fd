//! Finds the call that a progress notification is for.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::Deserialize;

use super::call::CallState;
use crate::protocol::{Progress, RequestId, keys};
use crate::util::lock;

/// Our tokens are strings, so that they cannot clash with one in the caller's `_meta`.
const PREFIX: &str = "dial-";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    Ours(i64),
    Number(i64),
    Text(String),
}

/// The token to send, if the call has a callback for progress.
pub(super) fn token(call: &CallState) -> Option<String> {
    call.options.on_progress.as_ref().map(|_| format!("{PREFIX}{}", call.id))
}

#[derive(Default)]
pub(super) struct ProgressRoutes(Mutex<BTreeMap<Token, Arc<CallState>>>);

/// Keeps a call hearing progress until this is dropped.
pub(crate) struct ProgressRoute {
    routes: Arc<ProgressRoutes>,
    token: Token,
    call: i64,
}

impl ProgressRoutes {
    /// `None` if the call has no token, neither ours nor one of the caller's in `_meta`.
    pub fn add(self: &Arc<Self>, call: &Arc<CallState>) -> Option<ProgressRoute> {
        let token = match call.options.on_progress {
            Some(_) => Token::Ours(call.id),
            None => {
                match RequestId::deserialize(call.options.meta.get(keys::PROGRESS_TOKEN)?).ok()? {
                    RequestId::Number(number) => Token::Number(number),
                    RequestId::String(text) => Token::Text(text),
                }
            }
        };
        let _replaced = lock(&self.0).insert(token.clone(), call.clone());
        Some(ProgressRoute { routes: self.clone(), token, call: call.id })
    }

    pub fn deliver(&self, progress: &Progress) {
        let find = |token| lock(&self.0).get(&token).cloned();
        let call = match &progress.progress_token {
            RequestId::Number(number) => find(Token::Number(*number)),
            RequestId::String(text) => {
                let ours = text.strip_prefix(PREFIX).and_then(|id| id.parse().ok());
                ours.and_then(|id| find(Token::Ours(id)))
                    .or_else(|| find(Token::Text(text.clone())))
            }
        };
        if let Some(call) = call {
            call.progressed(progress);
        }
    }
}

impl Drop for ProgressRoute {
    fn drop(&mut self) {
        let mut routes = lock(&self.routes.0);
        // A later call may have taken over the caller's token.
        let is_ours = routes.get(&self.token).is_some_and(|call| call.id == self.call);
        let _removed = is_ours.then(|| routes.remove(&self.token));
        drop(routes);
    }
}
