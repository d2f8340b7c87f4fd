#![doc = include_str!("../guide/links.md")]
#![doc = include_str!("../../docs/guide/connecting.md")]

mod definition;
mod framing;
mod http;
mod in_process;
mod inbox;
mod io;
mod multiplexer;
mod outbox;
mod outgoing;
mod pipe;
#[cfg(not(target_family = "wasm"))]
mod stdio;
mod while_started;

use url::Url;

pub(crate) use self::http::NoChallenge;
pub use self::http::{
    Attempt, Authorizer, Http, HttpBody, HttpStack, Sse, StreamableHttp, Verdict,
};
#[cfg(all(feature = "oauth", not(target_family = "wasm")))]
pub(crate) use self::http::{Configure, client_builder as http_client_builder, retry_after};
pub use crate::util::is_loopback;
pub use crate::wire::Response;
pub use definition::{Location, Properties, Transport};
pub use in_process::{InProcess, InProcessServer};
pub(crate) use inbox::Receiver;
pub use inbox::{Inbox, Pause};
pub use io::Io;
pub use multiplexer::Multiplexer;
pub use outgoing::Outgoing;
pub(crate) use outgoing::Pending;
#[cfg(not(target_family = "wasm"))]
pub use stdio::Stdio;

use crate::error::Result;

/// What a client can connect to: any [`Transport`], or a URL, which stands for [`Http`].
pub trait IntoTransport {
    /// Makes the transport.
    fn into_transport(self) -> Result<Box<dyn Transport>>;
}

impl<T: Transport> IntoTransport for T {
    fn into_transport(self) -> Result<Box<dyn Transport>> {
        Ok(Box::new(self))
    }
}

macro_rules! url_stands_for_http {
    ($($url:ty),*) => {$(
        impl IntoTransport for $url {
            fn into_transport(self) -> Result<Box<dyn Transport>> {
                Http::new(self)?.into_transport()
            }
        }
    )*};
}

url_stands_for_http!(&str, String, &String, Url, &Url);
