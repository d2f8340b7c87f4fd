//! What a caller or a server is told of a failure on the other side.

use serde_json::json;

use crate::error::{BoxError, Error, ErrorKind};
use crate::protocol::RpcError;
use crate::server::errors::internal_error;

/// A JSON-RPC error is meant for the caller, and the client has blanked the secrets out of it. The
/// words of any other error can name this machine's programs and hold a child's standard error.
pub fn for_caller(server: &str, error: &Error) -> RpcError {
    let (kind, may_have_run) = (error.kind(), error.may_have_run());
    let meant = match kind {
        ErrorKind::Rpc => error.rpc(),
        ErrorKind::Refused | ErrorKind::Handler => {
            error.detail::<BoxError>().and_then(|cause| cause.downcast_ref())
        }
        ErrorKind::Limit => error.detail(),
        _ => None,
    };
    if let Some(meant) = meant {
        return meant.clone();
    }
    tracing::warn!(server, %error, "a request through the gateway failed");
    let outcome = if may_have_run { "may have run" } else { "did not run" };
    let problem = match kind {
        ErrorKind::Restarted => format!("the server {server:?} has restarted and lost its state"),
        ErrorKind::Unauthorized => format!("the server {server:?} needs a login"),
        _ => format!("the gateway got no result from {server:?} ({kind:?})"),
    };
    let message = format!("{problem}; the request {outcome}");
    let data = json!({"kind": format!("{kind:?}"), "mayHaveRun": may_have_run});
    RpcError { data: Some(data.into()), ..internal_error(message) }
}

/// Why a caller gave no answer to a question.
pub fn for_server(error: Error) -> RpcError {
    error.detail::<RpcError>().cloned().unwrap_or_else(|| internal_error(error))
}
