//! The three HTTP requests of Streamable HTTP, each with the session's headers.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method};

use crate::error::{ErrorKind, Result};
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
}

impl Session {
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
            }
        })
    }

    /// Opens the stream that `bookmark` is a place in, or without one, the session's own stream.
    pub async fn get(&self, bookmark: &Bookmark) -> Result<Reply> {
        let mut headers = self.headers();
        headers.extend(bookmark.header().map(|id| (LAST_EVENT_ID, id)));
        self.send(HttpRequest::get_events(headers, false)).await?.success().await
    }

    /// Ends the session, if this client has settled into one.
    pub async fn delete(&self) {
        if self.id.is_some() && self.version.is_some() {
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
