//! Runs a handler as a series of steps. Whoever takes the steps decides what they mean on the
//! wire, which is how one handler serves both eras, tasks and direct calls.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::errors::panicked;
use super::events::Event;
use super::request::Request;
use crate::protocol::{RawJson, RpcError};

pub enum Step<T> {
    Event(Event),
    Done(Result<T, RpcError>),
}

/// A handler in progress. It runs only while its next step is awaited, and ends when dropped.
pub struct Running<T = RawJson> {
    request: Request,
    handler: BoxFuture<'static, Result<T, RpcError>>,
    outcome: Option<Result<T, RpcError>>,
}

impl<T: 'static> Running<T> {
    pub fn new(
        request: Request,
        handler: impl Future<Output = Result<T, RpcError>> + Send + 'static,
    ) -> Self {
        let handler = AssertUnwindSafe(handler).catch_unwind();
        let handler = handler.map(|caught| caught.unwrap_or_else(panicked)).boxed();
        Self { request, handler, outcome: None }
    }

    /// The request that the handler was given.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Every event comes before `Done`, which is the last step. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Step<T> {
        let events = self.request.events();
        loop {
            if let Some(event) = events.pop_if(|_| true) {
                return Step::Event(event);
            }
            if let Some(outcome) = self.outcome.take() {
                return Step::Done(outcome);
            }
            tokio::select! {
                biased;
                outcome = &mut self.handler => {
                    self.outcome = Some(outcome);
                    events.close();
                }
                () = events.pushed() => {}
            }
        }
    }
}

/// This runs before the handler is dropped, so its destructors see the request as cancelled.
impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        let events = self.request.events();
        events.close();
        // Dropping a queued question fails it for the task that asked.
        while events.pop_if(|_| true).is_some() {}
    }
}
