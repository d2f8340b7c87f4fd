//! What the handlers of tools, prompts, resources and completions have in common.

use std::collections::BTreeMap;
use std::fmt;
use std::fmt::Display;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::error::{BoxError, Error, ErrorKind};
use crate::protocol::{CompleteRequest, CompleteResult, Completion, RpcError};
use crate::server::error::internal_error;
use crate::server::request::Request;

/// What the handler of a prompt, a resource or a completion returns. An [`RpcError`] is sent as it
/// is, and any other error as -32603 with its causes.
pub type HandlerResult<T> = Result<T, BoxError>;

pub type Handler<A, T> = Arc<dyn Fn(A) -> BoxFuture<'static, HandlerResult<T>> + Send + Sync>;

pub fn boxed<A, T, F>(handler: impl Fn(A) -> F + Send + Sync + 'static) -> Handler<A, T>
where
    F: Future<Output = HandlerResult<T>> + Send + 'static,
{
    Arc::new(move |argument| handler(argument).boxed())
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ProtocolError(pub RpcError);

/// An error that fails a tool call with `error` itself, where any other would become an `isError`
/// result. A task that ends with it has failed.
pub fn protocol_error(error: RpcError) -> BoxError {
    Box::new(ProtocolError(error))
}

/// The -32021 behind the error of an input request that the client did not declare.
pub fn missing_capability(error: &BoxError) -> Option<&RpcError> {
    let error =
        error.downcast_ref::<Error>().filter(|error| error.kind() == ErrorKind::Unsupported)?;
    error.detail()
}

pub fn to_rpc_error(error: BoxError) -> RpcError {
    let explicit = error.downcast_ref().map(|ProtocolError(error)| error);
    let known = explicit.or(error.downcast_ref()).or(missing_capability(&error));
    known.cloned().unwrap_or_else(|| internal_error(with_causes(&error, error.source())))
}

pub fn with_causes(
    message: impl Display,
    cause: Option<&(dyn std::error::Error + 'static)>,
) -> String {
    match cause {
        Some(cause) => crate::error::with_causes(message, cause),
        None => message.to_string(),
    }
}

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
