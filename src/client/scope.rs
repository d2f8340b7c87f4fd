//! The steps that calls are made of: sending, input rounds and the cache.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::Client;
use super::cache::Key;
use super::core::Core;
use crate::connection::{Caller, Connection, Link, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{InputRequest, InputRequiredResult, RawJson};
use crate::util::backoff;
use crate::wire::{Members, Response, ResultType};

/// One call that is under way.
#[derive(Clone)]
pub(super) struct Scope {
    pub core: Arc<Core>,
    pub caller: Arc<Caller>,
}

impl Scope {
    pub fn connection(&self) -> &Arc<Connection> {
        &self.core.connection
    }

    pub async fn link(&self) -> Result<Arc<Link>> {
        self.connection().link().await
    }

    /// Who the server takes the caller for, or `None` if that may differ from call to call.
    pub fn identity(&self) -> Option<u64> {
        let options = &self.caller.options;
        let is_plain = options.headers.is_empty() && options.meta.is_empty();
        self.connection().transport.properties().identity.filter(|_| is_plain)
    }

    pub async fn send(&self, request: &Request) -> Result<Response> {
        self.connection().send(request, &self.caller).await
    }

    /// Sends a request, and again with the answers for as long as the server asks for input.
    pub async fn converse(&self, request: &mut Request) -> Result<(Response, ResultType)> {
        let mut rounds = 0;
        loop {
            let response = self.send(request).await?;
            match response.result_type()? {
                ResultType::InputRequired => rounds += 1,
                kind => return Ok((response, kind)),
            }
            request.step = Box::pin(self.input_round(response.result()?, rounds)).await?;
        }
    }

    /// Converses up to a result that cannot be a task.
    pub async fn complete(&self, request: &mut Request) -> Result<Response> {
        match self.converse(request).await? {
            (response, ResultType::Complete) => Ok(response),
            _ => Err(Error::new(ErrorKind::InvalidResponse, "only a tool call may become a task")),
        }
    }

    /// Like [`complete`](Self::complete), but keeps the result for as long as `ttl_ms` finds that
    /// it may.
    pub async fn cached<T: DeserializeOwned>(
        &self,
        key: Key,
        mut request: Request,
        fresh: bool,
        ttl_ms: fn(&T) -> Option<u64>,
    ) -> Result<T> {
        let ticket = self.identity().and_then(|identity| self.core.cache.ticket(identity));
        if ticket.is_some()
            && !(fresh || self.caller.options.fresh)
            && let Some(response) = self.core.cache.get(&key)
        {
            return response.result();
        }
        let response = self.complete(&mut request).await?;
        let result = response.result()?;
        // What depends on the user's answers, or on who logged in meanwhile, is not kept.
        if let Some(ticket) = ticket.filter(|ticket| Some(ticket.identity) == self.identity()) {
            let ttl_ms = ttl_ms(&result).filter(|_| request.step.is_empty()).unwrap_or(0);
            self.core.cache.put(ticket, key, &response, Duration::from_millis(ttl_ms));
        }
        Ok(result)
    }

    /// Puts requests to the handlers one by one, since there is one user to ask.
    pub async fn answer_all(
        &self,
        requests: impl IntoIterator<Item = (String, InputRequest), IntoIter: Send>,
    ) -> Result<BTreeMap<String, RawJson>> {
        let client = Client::guest(self.core.clone());
        let mut answers = BTreeMap::new();
        for (key, request) in requests {
            let answer = client.answer(&request, Some(self.caller.clone())).await;
            answers.insert(key, answer.map_err(|no| no.for_caller(&request.method))?);
        }
        Ok(answers)
    }

    async fn input_round(&self, needed: InputRequiredResult, round: u32) -> Result<Members> {
        let limit = self.connection().settings.max_input_round_trips;
        if round > limit {
            let message =
                format!("the server asked for input over {limit} times (max_input_round_trips)");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let mut step = Members::default();
        if let Some(state) = &needed.request_state {
            step = step.with("requestState", state);
        }
        match needed.input_requests.filter(|requests| !requests.is_empty()) {
            Some(requests) => step = step.with("inputResponses", &self.answer_all(requests).await?),
            // The server only wants to be asked again.
            None if needed.request_state.is_some() => tokio::time::sleep(backoff(round)).await,
            None => {
                let message = "the server requires input, but does not say which";
                return Err(Error::new(ErrorKind::InvalidResponse, message));
            }
        }
        Ok(step)
    }
}
