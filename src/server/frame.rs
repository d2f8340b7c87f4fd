//! Messages on their way to the client.

use bytes::Bytes;
use http::StatusCode;
use serde_json::json;
use tokio::sync::mpsc;

use crate::protocol::{RequestId, RpcError};

/// How far the server may run ahead of a client that reads slowly.
pub const QUEUED_FRAMES: usize = 64;

pub struct Frame {
    pub bytes: Bytes,
    /// For a response, the status that it has as the body of an HTTP reply.
    pub status: Option<StatusCode>,
}

pub type Outlet = mpsc::Sender<Frame>;

impl Frame {
    pub fn error(id: Option<&RequestId>, error: &RpcError, status: StatusCode) -> Self {
        let bytes = json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string().into();
        Self { bytes, status: Some(status) }
    }
}

impl From<Bytes> for Frame {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, status: None }
    }
}
