//! The callbacks for notifications and lost connections.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::sync::broadcast;

use crate::error::Error;
use crate::protocol::Notification;
use crate::util::{Callback, Callbacks, lock};

/// How far a stream may fall behind.
const BACKLOG: usize = 1024;

#[derive(Default)]
pub(super) struct Listeners {
    on_notification: Callbacks<Notification>,
    pub on_lost: Callbacks<Error>,
    streams: Mutex<Streams>,
    was_used: AtomicBool,
}

#[derive(Default)]
enum Streams {
    #[default]
    Unused,
    Open(broadcast::Sender<Notification>),
    Closed,
}

impl Listeners {
    /// Whether anyone has ever listened. It takes no lock, as each progress report asks.
    pub fn any(&self) -> bool {
        self.was_used.load(SeqCst)
    }

    pub fn add(&self, callback: Callback<Notification>) {
        self.was_used.store(true, SeqCst);
        self.on_notification.add(callback);
    }

    pub fn notify(&self, notification: &Notification) {
        self.on_notification.call(notification);
        let mut streams = lock(&self.streams);
        if matches!(&*streams, Streams::Open(sender) if sender.send(notification.clone()).is_err())
        {
            *streams = Streams::Unused;
        }
    }

    /// Lets go of the callbacks too, as they may hold clones of the client.
    pub fn close(&self) {
        *lock(&self.streams) = Streams::Closed;
        self.on_notification.clear();
        self.on_lost.clear();
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Notification> {
        self.was_used.store(true, SeqCst);
        let mut streams = lock(&self.streams);
        if matches!(*streams, Streams::Unused) {
            *streams = Streams::Open(broadcast::Sender::new(BACKLOG));
        }
        match &*streams {
            Streams::Open(sender) => sender.subscribe(),
            _ => broadcast::channel(1).1,
        }
    }
}
