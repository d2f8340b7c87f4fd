//! The three HTTP requests of Streamable HTTP, each with the session's headers.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::error::{Error, ErrorKind, Result};
use crate::transport::http::endpoint::{Endpoint, HttpRequest};
use crate::transport::http::events::Bookmark;
use crate::transport::http::reply::Reply;
use crate::transport::{Inbox, Outgoing};
use crate::wire::headers::{LAST_EVENT_ID, PROTOCOL_VERSION, SESSION_ID};

/// One connection's view of the server. A request keeps the one that it began with, so that its
/// late failure cannot end a newer session.
#[derive(Clone)]
pub(super) struct Session {
    pub endpoint: Arc<Endpoint>,
    pub inbox: Inbox,
    pub id: Option<HeaderValue>,
    pub version: Option<HeaderValue>,
    /// Set once the server has refused `id`. A server without sessions needs none.
    pub expired: Option<watch::Sender<bool>>,
}

/// How long a stream that is already open gets to finish, once its session is known to be gone.
const LAST_CHANCE: Duration = Duration::from_secs(1);

impl Session {
    pub fn new(endpoint: Arc<Endpoint>, inbox: Inbox, id: Option<HeaderValue>) -> Arc<Self> {
        let expired = id.is_some().then(watch::Sender::default);
        Arc::new(Self { endpoint, inbox, id, version: None, expired })
    }

    /// Finishes when a request that the session had accepted can no longer expect its answer.
    pub async fn abandoned(&self) -> Error {
        if let Some(expired) = &self.expired {
            let _ = expired.subscribe().wait_for(|expired| *expired).await;
            Box::pin(sleep(LAST_CHANCE)).await;
            return Error::new(ErrorKind::ConnectionLost, "the session ended before the response");
        }
        std::future::pending().await
    }

    pub async fn post(&self, message: Outgoing, inbox: &Inbox) -> Result<Reply> {
        let Outgoing { body, mut headers, version, call, .. } = message;
        // `initialize` has no version yet, and a modern request has no session.
        let id = self.id.as_ref().filter(|_| version.is_some_and(|version| !version.is_modern()));
        if let Some(id) = id {
            headers.insert(SESSION_ID, id.clone());
        }
        let request = HttpRequest::post(headers, body, call.is_some());
        let reply = self.endpoint.send(&self.endpoint.url, request, inbox).await?;
        if id.is_none() {
            return reply.success().await;
        }
        reply.success_in_session().await.inspect_err(|error| {
            if error.kind() == ErrorKind::SessionExpired {
                self.inbox.lost(error.clone());
                self.expired.iter().for_each(|expired| _ = expired.send_replace(true));
            }
        })
    }

    /// Opens the stream that `bookmark` is a place in, or without one, the session's own stream.
    pub async fn get(&self, bookmark: &Bookmark) -> Result<Reply> {
        let mut headers = self.headers();
        headers.extend(bookmark.header().map(|id| (LAST_EVENT_ID, id)));
        self.send(HttpRequest::get_events(headers, false)).await?.success().await
    }

    /// Ends the session, if there is one.
    pub async fn delete(&self) {
        if self.id.is_some() {
            let headers = self.headers();
            let request =
                HttpRequest { method: Method::DELETE, headers, body: None, interactive: false };
            let _ = self.send(request).await;
        }
    }

    async fn send(&self, request: HttpRequest) -> Result<Reply> {
        self.endpoint.send(&self.endpoint.url, request, &self.inbox).await
    }

    fn headers(&self) -> HeaderMap {
        let headers = [(SESSION_ID, &self.id), (PROTOCOL_VERSION, &self.version)];
        headers.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))).collect()
    }
}
