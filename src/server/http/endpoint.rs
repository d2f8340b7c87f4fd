//! What both HTTP transports do with a POST.

use std::sync::Arc;

use axum::body::Body;
use http::{HeaderMap, StatusCode};
use tokio::sync::Semaphore;

use super::reply::Refusal;
use super::sessions::Sessions;
use super::upload;
use crate::server::caller::Peer;
use crate::server::core::Core;
use crate::server::dispatch;
use crate::server::incoming::{Incoming, Messages};
use crate::server::link::Link;
use crate::server::outlet::Outlet;
use crate::server::session::Session;
use crate::server::shutdown::Lifetime;

/// No request is taken for a stream that has this many bytes unread.
const UNREAD_OUTPUT: usize = 128 * 1024;

/// How many requests of one batch run at once.
const BATCH_WINDOW: usize = 32;

pub struct Endpoint {
    pub core: Core,
    pub sessions: Arc<Sessions>,
    pub lifetime: Lifetime,
}

impl Endpoint {
    pub fn new(core: Core) -> Self {
        Self { lifetime: core.shared.shutdown.lifetime(), sessions: Arc::default(), core }
    }

    /// The same sessions and lifetime, with other settings or another backend.
    pub fn with_core(&self, core: Core) -> Self {
        Self { core, sessions: self.sessions.clone(), lifetime: self.lifetime.clone() }
    }

    pub async fn read(&self, headers: &HeaderMap, body: Body) -> Result<Messages, Refusal> {
        let shut_down = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shut down");
        let reading = upload::read_messages(headers, body, &self.core);
        let read = self.lifetime.stopped.run_until_cancelled(reading).await;
        let messages = read.ok_or_else(shut_down)??;
        // A call that is finishing may still need the answer to a question.
        if messages.has_requests() && self.lifetime.draining.is_cancelled() {
            return Err(shut_down());
        }
        Ok(messages)
    }

    pub fn link(&self, session: Arc<Session>, peer: Peer, outlet: Outlet) -> Arc<Link> {
        let (core, lifetime) = (self.core.clone(), self.lifetime.clone());
        Arc::new(Link { core, session, peer, outlet, lifetime, remote: true })
    }
}

/// Hands the messages in no faster than the client reads the responses, until the session ends.
pub async fn feed(link: Arc<Link>, messages: Messages) {
    let window = Arc::new(Semaphore::new(BATCH_WINDOW));
    let feed = async {
        for message in messages {
            let mut turn = None;
            if matches!(message, Incoming::Request(_) | Incoming::Invalid(..)) {
                turn = window.clone().acquire_owned().await.ok();
                link.outlet.below(UNREAD_OUTPUT).await;
            }
            dispatch::receive(&link, message, turn);
            tokio::task::consume_budget().await;
        }
    };
    tokio::select! {
        biased;
        () = link.session.closed() => {}
        () = feed => {}
    }
}
