//! The three HTTP requests of Streamable HTTP, each with the session's headers.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method};
use tokio::sync::Notify;

use super::late_replies::LateReplies;
use crate::error::Result;
use crate::transport::http::endpoint::{Endpoint, HttpRequest};
use crate::transport::http::events::Bookmark;
use crate::transport::http::reply::Reply;
use crate::transport::{Inbox, Outgoing};
use crate::wire::headers::{LAST_EVENT_ID, PROTOCOL_VERSION, SESSION_ID};

/// One connection's view of the server. A request keeps the one that it began with, so that it is
/// never resumed in a newer session.
pub(super) struct Session {
    pub endpoint: Arc<Endpoint>,
    pub inbox: Inbox,
    pub id: Option<HeaderValue>,
    /// The [identity](Endpoint::identity) that opened it.
    pub owner: u64,
    pub version: Option<HeaderValue>,
    pub late_replies: LateReplies,
    /// Wakes the GET stream once `notifications/initialized` has been sent.
    pub initialized: Notify,
}

impl Session {
    pub fn new(endpoint: Arc<Endpoint>, inbox: Inbox, id: Option<HeaderValue>) -> Self {
        let owner = endpoint.identity();
        Self {
            endpoint,
            inbox,
            id,
            owner,
            version: None,
            initialized: Notify::new(),
            late_replies: LateReplies::default(),
        }
    }

    pub fn with_id(&self, id: Option<HeaderValue>, owner: u64) -> Self {
        Self { owner, ..Self::new(self.endpoint.clone(), self.inbox.clone(), id) }
    }

    pub async fn post(&self, message: Outgoing, inbox: &Inbox) -> Result<Reply> {
        let Outgoing { body, mut headers, version, pending, .. } = message;
        // `initialize` has no version yet, and a modern request has no session.
        if let Some(id) = self.id.as_ref().filter(|_| version.is_some_and(|v| !v.is_modern())) {
            headers.insert(SESSION_ID, id.clone());
        }
        self.send(HttpRequest::post(headers, body, pending.is_some()), inbox)
            .await?
            .success(inbox)
            .await
    }

    /// Opens the stream that `bookmark` is a place in, or without one, the session's own stream.
    pub async fn get(&self, bookmark: &Bookmark) -> Result<Reply> {
        let mut headers = self.headers();
        headers.extend(bookmark.header().map(|id| (LAST_EVENT_ID, id)));
        self.send(HttpRequest::get_events(headers, false), &self.inbox)
            .await?
            .success(&self.inbox)
            .await
    }

    /// Ends the session, if there is one.
    pub async fn delete(&self) {
        if self.id.is_some() {
            let (method, headers, body) = (Method::DELETE, self.headers(), Bytes::new());
            let request =
                HttpRequest { method, headers, body, interactive: false, session_owner: None };
            let _ = self.send(request, &self.inbox).await;
        }
    }

    async fn send(&self, mut request: HttpRequest, inbox: &Inbox) -> Result<Reply> {
        request.session_owner = request.headers.contains_key(SESSION_ID).then_some(self.owner);
        self.endpoint.send(&self.endpoint.address, request, inbox).await
    }

    fn headers(&self) -> HeaderMap {
        let headers = [(SESSION_ID, &self.id), (PROTOCOL_VERSION, &self.version)];
        headers.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))).collect()
    }
}
