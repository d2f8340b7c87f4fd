//! Encodes the messages for a client, and queues them until it reads.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use http::StatusCode;
use serde_json::json;
use tokio::sync::{Notify, mpsc};

use super::budget::Lease;
use crate::protocol::{RequestId, RpcError};
use crate::wire::json::raw::Object;

/// One encoded message on its way to the client.
#[derive(Clone)]
pub struct Frame {
    pub bytes: Bytes,
    /// For a response, the status that it has as the body of an HTTP reply.
    pub status: Option<StatusCode>,
    /// The memory of a request and of its response counts until that is written.
    pub leases: Vec<Arc<Lease>>,
}

impl Frame {
    /// The envelope is put around `result` where it is, since that may be large.
    pub fn result(id: &RequestId, mut result: String) -> Self {
        let id = serde_json::to_string(id).unwrap_or_default();
        let head = [r#"{"jsonrpc":"2.0","id":"#, &id, r#","result":"#].concat();
        result.reserve_exact(head.len() + 1);
        result.insert_str(0, &head);
        result.push('}');
        Self::of_text(result, Some(StatusCode::OK))
    }

    pub fn error(id: Option<&RequestId>, error: &RpcError, status: StatusCode) -> Self {
        let (id, error) = (json!(id).to_string(), json!(error).to_string());
        Self::new([("id", Some(&id)), ("error", Some(&error))], Some(status))
    }

    pub fn request(id: i64, method: &str, params: &str) -> Self {
        let (id, method) = (id.to_string(), json!(method).to_string());
        Self::new([("id", Some(&id)), ("method", Some(&method)), ("params", Some(params))], None)
    }

    pub fn notification(method: &str, params: Option<&str>) -> Self {
        Self::new([("method", Some(&json!(method).to_string())), ("params", params)], None)
    }

    fn new<const N: usize>(members: [(&str, Option<&str>); N], status: Option<StatusCode>) -> Self {
        let members = members.iter().filter_map(|(name, value)| Some((*name, (*value)?)));
        let size: usize = members.clone().map(|(_, value)| value.len()).sum();
        let mut message = Object::with_capacity(size);
        message.push("jsonrpc", r#""2.0""#);
        members.for_each(|(name, value)| message.push(name, value));
        Self::of_text(message.finish(), status)
    }

    fn of_text(mut text: String, status: Option<StatusCode>) -> Self {
        // Raw JSON keeps its line breaks. They can only stand between tokens.
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
            text = text.replace(['\n', '\r'], " ");
        }
        Self { bytes: text.into(), status, leases: Vec::new() }
    }
}

/// How many bytes of notifications the server may be ahead of a client that reads slowly.
const NOTIFICATION_BACKLOG: usize = 32 * 1024;

/// The queue of frames for one stream to a client.
///
/// A response never waits for room, so a client that reads nothing keeps no request in progress.
/// The queue stays bounded because the transport takes no more requests while it is long.
#[derive(Clone)]
pub struct Outlet {
    sender: mpsc::UnboundedSender<Frame>,
    backlog: Arc<Backlog>,
}

pub struct Frames {
    receiver: mpsc::UnboundedReceiver<Frame>,
    backlog: Arc<Backlog>,
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    taken: Notify,
}

pub fn channel() -> (Outlet, Frames) {
    let ((sender, receiver), backlog) = (mpsc::unbounded_channel(), Arc::<Backlog>::default());
    (Outlet { sender, backlog: backlog.clone() }, Frames { receiver, backlog })
}

impl Outlet {
    /// Queues a frame at once. `false` if the client has gone.
    pub fn push(&self, frame: Frame) -> bool {
        self.backlog.bytes.fetch_add(frame.bytes.len(), SeqCst);
        self.sender.send(frame).is_ok()
    }

    /// Like [`push`](Self::push), but waits while the client is behind.
    pub async fn send(&self, frame: Frame) -> bool {
        self.room().await;
        self.push(frame)
    }

    pub fn has_room(&self) -> bool {
        self.is_below(NOTIFICATION_BACKLOG)
    }

    pub async fn room(&self) {
        self.below(NOTIFICATION_BACKLOG).await;
    }

    pub fn is_below(&self, bytes: usize) -> bool {
        self.backlog.bytes.load(SeqCst) < bytes || self.is_closed()
    }

    /// Waits until fewer than `bytes` are queued, or the client has gone.
    pub async fn below(&self, bytes: usize) {
        loop {
            let taken = self.backlog.taken.notified();
            if self.is_below(bytes) {
                return;
            }
            taken.await;
        }
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub async fn closed(&self) {
        self.sender.closed().await;
    }
}

impl Frames {
    /// The next frame, or `None` once every outlet is dropped.
    pub async fn next(&mut self) -> Option<Frame> {
        let frame = self.receiver.recv().await?;
        Some(self.taken(frame))
    }

    pub fn next_ready(&mut self) -> Option<Frame> {
        let frame = self.receiver.try_recv().ok()?;
        Some(self.taken(frame))
    }

    fn taken(&self, frame: Frame) -> Frame {
        let before = self.backlog.bytes.fetch_sub(frame.bytes.len(), SeqCst);
        // Waking for each frame would cost time in proportion to the number of waiters.
        if before == frame.bytes.len() {
            self.backlog.taken.notify_waiters();
        }
        frame
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        self.receiver.close();
        self.backlog.taken.notify_waiters();
    }
}
