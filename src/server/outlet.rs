//! The queue of frames for one stream to a client.
//!
//! A response never waits for room, so a client that reads nothing keeps no request in progress.
//! The queue stays bounded because the transport takes no more requests while it is long.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::{Notify, mpsc};

use super::frame::Frame;

/// How many bytes of notifications the server may be ahead of a client that reads slowly.
const NOTIFICATION_BACKLOG: usize = 32 * 1024;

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
