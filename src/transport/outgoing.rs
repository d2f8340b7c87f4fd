use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;

use crate::error::Result;
use crate::protocol::{ProtocolVersion, RequestId};

/// The client's own record of a message that it waits on.
pub(crate) trait Pending: Any + Send + Sync {
    /// Whether the client has given up on it.
    fn is_abandoned(&self) -> bool;
    /// Hears that a message on its own stream, which is gathered in `buffer`, has at least `size`
    /// bytes. It may enlarge the buffer, or refuse the message.
    fn receiving(&self, buffer: &mut Vec<u8>, size: usize) -> Result<()>;
}

/// An encoded message on its way to the server, with what a transport needs to know of it.
#[derive(Clone)]
pub struct Outgoing {
    pub(crate) body: Bytes,
    pub(crate) id: Option<i64>,
    pub(crate) method: Option<Cow<'static, str>>,
    pub(crate) version: Option<ProtocolVersion>,
    pub(crate) headers: HeaderMap,
    /// `None` if it is sent in the background, for no call.
    pub(crate) pending: Option<Arc<dyn Pending>>,
}

impl Outgoing {
    /// The message: one JSON object, with no line break in it.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The id, if this is a request.
    pub fn id(&self) -> Option<RequestId> {
        self.id.map(RequestId::Number)
    }

    /// The method, unless this answers a request of the server's.
    pub fn method(&self) -> Option<&str> {
        self.method.as_deref()
    }

    /// The revision that the message is written in. `initialize` has none yet.
    pub fn version(&self) -> Option<&ProtocolVersion> {
        self.version.as_ref()
    }

    /// The MCP headers and the caller's own, if the transport's properties say that it carries
    /// headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }
}

impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing")
            .field("id", &self.id)
            .field("method", &self.method)
            .finish_non_exhaustive()
    }
}
