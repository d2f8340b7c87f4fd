//! What the handlers of tools, prompts, resources and completions have in common.

use std::fmt::Display;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::error::{BoxError, Error, ErrorKind};
use crate::protocol::RpcError;
use crate::server::errors::internal_error;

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

/// The -32021 behind the error of a question that the client did not declare.
pub fn missing_capability(error: &BoxError) -> Option<&RpcError> {
    let error = error.downcast_ref::<Error>().filter(|it| it.kind() == ErrorKind::Unsupported)?;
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
