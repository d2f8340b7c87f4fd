use std::borrow::Cow;
use std::sync::Arc;

use http::HeaderMap;
use serde::Serialize;

use crate::protocol::{NotificationKind, method};
use crate::wire::Members;

/// Hears the notifications of one subscription, beginning with its acknowledgement.
pub(crate) type Tap = Arc<dyn Fn(NotificationKind) + Send + Sync>;

/// A request without its id and `_meta`, so that it can be sent more than once.
#[derive(Clone)]
pub(crate) struct Request {
    pub method: Cow<'static, str>,
    /// The tool, prompt, resource or task that it is about.
    pub name: Option<Arc<str>>,
    pub params: Members,
    /// What the current step adds to `params`, such as the answers of an input round.
    pub extra_params: Members,
    /// Arguments mirrored into headers.
    pub mirrored: Option<Box<HeaderMap>>,
    pub expects: Expects,
    /// What a tool call may do.
    pub effect: Effect,
}

/// What a tool was listed as doing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    ReadOnly,
    Unknown,
    Destructive,
}

/// What the server is to answer with.
#[derive(Clone)]
pub(crate) enum Expects {
    Response,
    /// A response that may name a new task, which must be cancelled if nobody is left to see it.
    ResponseOrTask,
    /// A response that the server may hold back, so that no time limit applies.
    LateResponse,
    /// Notifications until the response. No time limit applies once they are acknowledged.
    Subscription(Tap),
    /// It is a notification.
    Nothing,
}

impl Request {
    pub fn new(method: impl Into<Cow<'static, str>>) -> Self {
        Self {
            method: method.into(),
            name: None,
            params: Members::default(),
            extra_params: Members::default(),
            mirrored: None,
            expects: Expects::Response,
            effect: Effect::Unknown,
        }
    }

    /// A request about the named tool, prompt, resource or task.
    pub fn about(method: &'static str, name: &str) -> Self {
        let key = method::name_parameter(method).unwrap_or("uri");
        Self { name: Some(name.into()), ..Self::new(method) }.with(key, name)
    }

    pub fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.params = self.params.with(key, value);
        self
    }

    pub fn expecting(self, expects: Expects) -> Self {
        Self { expects, ..self }
    }
}
