//! Who hears notifications and losses.

use std::sync::Mutex;

use tokio::sync::broadcast;

use crate::error::Error;
use crate::protocol::Notification;
use crate::util::{Callbacks, lock};

/// How far a stream may fall behind.
const BACKLOG: usize = 1024;

#[derive(Default)]
pub(super) struct Listeners {
    pub on_notification: Callbacks<Notification>,
    pub on_lost: Callbacks<Error>,
    streams: Mutex<Streams>,
}

#[derive(Default)]
enum Streams {
    #[default]
    Unused,
    Open(broadcast::Sender<Notification>),
    Closed,
}

impl Listeners {
    pub fn any(&self) -> bool {
        !self.on_notification.is_empty() || matches!(*lock(&self.streams), Streams::Open(_))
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
