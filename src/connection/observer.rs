//! Shows messages to the `on_message` callbacks.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use crate::intercept::{Direction, Message};
use crate::transport::Outgoing;
use crate::util::{contain, lock};
use crate::wire::Secrets;

/// Tokens are refreshed, so the secrets of a connection would otherwise pile up.
const KEPT_SECRETS: usize = 256;

pub(crate) type OnMessage = Arc<dyn Fn(&Message<'_>) + Send + Sync>;

pub(super) struct Observer {
    pub callbacks: Vec<OnMessage>,
    secrets: Mutex<Secrets>,
    sending: Mutex<()>,
}

impl Observer {
    /// `None` if there are no callbacks.
    pub fn new(callbacks: Vec<OnMessage>) -> Option<Box<Self>> {
        let (secrets, sending) = Default::default();
        (!callbacks.is_empty()).then(|| Box::new(Self { callbacks, secrets, sending }))
    }

    pub fn note_secrets(&self, more: &Secrets) {
        let mut secrets = lock(&self.secrets);
        secrets.extend(more);
        secrets.keep_newest(KEPT_SECRETS);
    }

    pub fn show(&self, direction: Direction, bytes: &[u8]) {
        let message = Message { direction, bytes, secrets: lock(&self.secrets).clone() };
        self.callbacks.iter().for_each(|callback| contain(|| callback(&message)));
    }

    /// Shows a message and runs `send`, whose first poll takes the message's place in the stream.
    /// Doing both under one lock keeps the order of concurrent senders the same in both.
    pub async fn sending<F: Future>(
        &self,
        message: Outgoing,
        send: impl FnOnce(Outgoing) -> F,
    ) -> F::Output {
        let mut own = Secrets::default();
        own.add_headers(&message.headers);
        self.note_secrets(&own);
        let mut unshown = Some(message.body.clone());
        let mut send = pin!(send(message));
        poll_fn(|cx| {
            let _in_order = unshown.take().map(|body| {
                let in_order = lock(&self.sending);
                self.show(Direction::Sent, &body);
                in_order
            });
            send.as_mut().poll(cx)
        })
        .await
    }
}
