use std::borrow::Cow;
use std::sync::Arc;

use http::HeaderMap;
use serde::Serialize;

use super::Tap;
use crate::protocol::method;
use crate::wire::Members;

/// A request without its id and `_meta`, so that it can be sent more than once.
#[derive(Clone)]
pub(crate) struct Request {
    pub method: Cow<'static, str>,
    /// The tool, prompt, resource or task that it is about.
    pub name: Option<Arc<str>>,
    pub params: Members,
    /// What the current step adds to `params`, such as the answers of an input round.
    pub step: Members,
    /// Arguments mirrored into headers.
    pub mirrored: HeaderMap,
    /// Hears the notifications of the subscription that this request opens.
    pub tap: Option<Tap>,
}

impl Request {
    pub fn new(method: impl Into<Cow<'static, str>>) -> Self {
        Self {
            method: method.into(),
            name: None,
            params: Members::default(),
            step: Members::default(),
            mirrored: HeaderMap::new(),
            tap: None,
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
}
