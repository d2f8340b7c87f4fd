//! Some servers answer a request's POST with 202, and send its response on the GET stream.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::protocol::RequestId;
use crate::util::lock;
use crate::wire::Response;

/// The requests that may get their response that way. `None` while there is no stream.
#[derive(Default)]
pub(super) struct LateReplies(Mutex<Option<BTreeMap<i64, oneshot::Sender<Response>>>>);

pub(super) struct Expected<'a> {
    replies: &'a LateReplies,
    id: i64,
    reply: oneshot::Receiver<Response>,
}

impl LateReplies {
    pub fn open(&self) {
        lock(&self.0).get_or_insert_default();
    }

    pub fn close(&self) {
        lock(&self.0).take();
    }

    /// Call this before the POST, as the response may overtake the 202.
    pub fn register(&self, id: i64) -> Option<Expected<'_>> {
        let mut waiting = lock(&self.0);
        let waiting = waiting.as_mut()?;
        let (sender, reply) = oneshot::channel();
        waiting.insert(id, sender);
        Some(Expected { replies: self, id, reply })
    }

    pub fn deliver(&self, id: Option<RequestId>, response: Response) {
        if let Some(sender) = id.and_then(|id| self.take(id.as_number()?)) {
            let _ = sender.send(response);
        }
    }

    fn take(&self, id: i64) -> Option<oneshot::Sender<Response>> {
        lock(&self.0).as_mut()?.remove(&id)
    }
}

impl Expected<'_> {
    /// `None` if the stream is given up first.
    pub async fn wait(mut self) -> Option<Response> {
        (&mut self.reply).await.ok()
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        self.replies.take(self.id);
    }
}
