use std::fmt;
use std::sync::{Arc, Weak};

use bytes::Bytes;

use super::outgoing::{Outgoing, Pending};
use crate::error::Error;
use crate::protocol::RequestId;
use crate::wire::{Message, Response, Secrets, each_message, progress};

/// The client's end of an [`Inbox`].
pub(crate) trait Receiver: Send + Sync {
    /// Takes every message, responses included.
    fn received(self: Arc<Self>, via: &Inbox, message: Message<'_>, bytes: &Bytes);
    /// Takes a progress notification that only its call wants, in place of `received`.
    fn took_progress(&self, frame: &[u8]) -> bool;
    fn lost(&self, generation: u64, cause: Error);
    fn report_gap(&self);
    fn note_secrets(&self, secrets: &Secrets);
    fn is_awaited(&self, via: &Inbox) -> bool;
    fn pause(&self, via: &Inbox) -> Pause;
}

/// Where a transport puts whatever the server says besides responses.
///
/// Delivery is synchronous, so messages reach the caller in the order that they came in. An inbox
/// does not keep its client alive.
#[derive(Clone)]
pub struct Inbox {
    pub(crate) receiver: Weak<dyn Receiver>,
    /// Tells this connection from the ones before and after it.
    pub(crate) generation: u64,
    /// The request whose own stream is being read, if any.
    pub(crate) pending: Option<Arc<dyn Pending>>,
    pub(crate) max_message_size: usize,
}

impl Inbox {
    /// Takes one message or batch. Notifications and requests go to the client, and each response
    /// goes to `on_response` with its id. What is not JSON-RPC is skipped.
    pub fn deliver(&self, frame: &Bytes, on_response: impl FnMut(Option<RequestId>, Response)) {
        self.try_deliver(frame, on_response);
    }

    /// Like [`deliver`](Self::deliver), and returns whether the frame was JSON-RPC.
    pub(crate) fn try_deliver(
        &self,
        frame: &Bytes,
        mut on_response: impl FnMut(Option<RequestId>, Response),
    ) -> bool {
        if progress::is_likely(frame)
            && self.receiver.upgrade().is_some_and(|it| it.took_progress(frame))
        {
            return true;
        }
        each_message(frame, Message::MAX_BATCH, |message, bytes| {
            let response_id = match &message {
                Message::Response { id } => Some(id.clone()),
                _ => None,
            };
            self.tell(|receiver| receiver.received(self, message, bytes));
            if let Some(id) = response_id {
                let mut response = Response::new(bytes.clone());
                response.was_delivered = true;
                on_response(id, response);
            }
        })
    }

    /// Reports that the connection is gone. The client starts the transport again when it next
    /// needs it. Only the first report counts.
    pub fn lost(&self, cause: Error) {
        self.tell(|receiver| receiver.lost(self.generation, cause));
    }

    /// Reports that notifications may have been lost, though the connection lives on.
    pub fn missed(&self) {
        self.tell(|receiver| receiver.report_gap());
    }

    /// The inbox for a stream that belongs to one request, so that the client knows which call a
    /// server's input request is about.
    #[must_use]
    pub fn for_request(&self, request: &Outgoing) -> Self {
        Self { pending: request.pending.clone(), ..self.clone() }
    }

    /// Stops the clock of this inbox's request, or else of all that are under way, while the
    /// transport waits for a person.
    pub fn pause(&self) -> Pause {
        self.receiver.upgrade().map_or_else(|| Pause::new(()), |receiver| receiver.pause(self))
    }

    /// The size in bytes past which a transport must refuse a message.
    pub fn max_message_size(&self) -> usize {
        self.max_message_size
    }

    /// Whether a caller waits for this inbox's request, or else for the connection.
    pub(crate) fn is_awaited(&self) -> bool {
        self.receiver.upgrade().is_some_and(|receiver| receiver.is_awaited(self))
    }

    /// Tells the client what the server is about to be sent in confidence.
    pub(crate) fn note_secrets(&self, secrets: &Secrets) {
        if !secrets.is_empty() {
            self.tell(|receiver| receiver.note_secrets(secrets));
        }
    }

    fn tell(&self, event: impl FnOnce(Arc<dyn Receiver>)) {
        if let Some(receiver) = self.receiver.upgrade() {
            event(receiver);
        }
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").finish_non_exhaustive()
    }
}

/// Keeps request clocks stopped until it is dropped. See [`Inbox::pause`].
#[must_use = "the pause ends when this is dropped"]
pub struct Pause {
    _resume_on_drop: Box<dyn Send + Sync>,
}

impl Pause {
    pub(crate) fn new(resume_on_drop: impl Send + Sync + 'static) -> Self {
        Self { _resume_on_drop: Box::new(resume_on_drop) }
    }
}

impl fmt::Debug for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pause").finish_non_exhaustive()
    }
}
