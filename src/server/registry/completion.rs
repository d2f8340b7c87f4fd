//! Completing the arguments of prompts and the variables of templates.

use std::collections::BTreeMap;
use std::fmt;

use super::handler::{Handler, HandlerResult, boxed, to_rpc_error};
use crate::protocol::{CompleteRequest, CompleteResult, Completion, RpcError};
use crate::server::request::Request;

/// The specification's limit.
const MOST_VALUES: usize = 100;

/// A definition's handlers, by the argument that each completes.
#[derive(Clone, Default)]
pub struct Completers(BTreeMap<String, Handler<(CompleteRequest, Request), Vec<String>>>);

impl Completers {
    pub fn insert<H, F>(&mut self, argument: String, handler: H)
    where
        H: Fn(CompleteRequest, Request) -> F + Send + Sync + 'static,
        F: Future<Output = HandlerResult<Vec<String>>> + Send + 'static,
    {
        self.0.insert(argument, boxed(move |(asked, request)| handler(asked, request)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// An argument without a handler has no suggestions.
    pub async fn complete(
        &self,
        asked: CompleteRequest,
        request: Request,
    ) -> Result<CompleteResult, RpcError> {
        let mut values = match self.0.get(&asked.argument.name) {
            Some(handler) => handler((asked, request)).await.map_err(to_rpc_error)?,
            None => Vec::new(),
        };
        let (total, has_more) = (Some(values.len() as u64), Some(values.len() > MOST_VALUES));
        values.truncate(MOST_VALUES);
        Ok(CompleteResult::new(Completion { total, has_more, ..Completion::new(values) }))
    }
}

impl fmt::Debug for Completers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.arguments()).finish()
    }
}
