//! The options that all HTTP transports have.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue};

use super::authorizer::Authorizer;
use super::stack::HttpStack;
use super::stack::default::StackOptions;
use crate::error::{BoxError, Error};

type HeaderFn = dyn Fn() -> BoxFuture<'static, Result<HeaderMap, BoxError>> + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Options {
    pub headers: HeaderMap,
    /// The `Authorization` of the one user whom this transport was made for.
    pub personal: Option<HeaderValue>,
    pub header_fn: Option<Arc<HeaderFn>>,
    pub default_stack: StackOptions,
    pub stack: Option<Arc<dyn HttpStack>>,
    pub authorizer: Option<Arc<dyn Authorizer>>,
    /// A bad header, which is reported on connecting so that the setters can be chained.
    pub mistake: Option<Error>,
}

/// The setters, for a type with a method `options` that gives its [`Options`].
macro_rules! http_options {
    () => {
        /// Sends a header with every request. An invalid header is reported on connecting.
        #[doc(alias = "WithHTTPHeaders")]
        pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
            match $crate::wire::headers::parse(name.as_ref(), value.as_ref()) {
                Ok((name, value)) => drop(self.options().headers.insert(name, value)),
                Err(mistake) => self.options().mistake = Some(mistake),
            }
            self
        }

        /// Sends `Authorization: Bearer <token>` with every request.
        pub fn bearer_token(self, token: impl AsRef<str>) -> Self {
            self.header("authorization", format!("Bearer {}", token.as_ref().trim()))
        }

        /// Asks a function for more headers before each request. They win over the fixed ones.
        /// Since the caller's identity may then vary, nothing is cached.
        #[doc(alias = "WithHTTPHeaderFunc")]
        pub fn header_fn<F>(mut self, headers: impl Fn() -> F + Send + Sync + 'static) -> Self
        where
            F: Future<Output = Result<::http::HeaderMap, $crate::BoxError>> + Send + 'static,
        {
            self.options().header_fn = Some(std::sync::Arc::new(move || Box::pin(headers())));
            self
        }

        /// Gets credentials from an [`Authorizer`](crate::transport::Authorizer), such as the
        /// `oauth` feature's.
        pub fn authorizer(mut self, authorizer: impl $crate::transport::Authorizer) -> Self {
            self.options().authorizer = Some(std::sync::Arc::new(authorizer));
            self
        }

        /// Adjusts the HTTP client before it is built: for a proxy, a private certificate
        /// authority or a client certificate, say. A `timeout` set here also cuts streams that
        /// are meant to stay open, so prefer the limits on the client's builder.
        #[doc(alias = "WithHTTPTimeout")]
        #[cfg(not(target_family = "wasm"))]
        pub fn configure_reqwest(
            mut self,
            configure: impl Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder
            + Send
            + Sync
            + 'static,
        ) -> Self {
            self.options().default_stack.configure.push(std::sync::Arc::new(configure));
            self
        }

        /// Uses a ready-made HTTP client, and so shares its connections.
        ///
        /// It keeps its own redirect policy, and reqwest's default takes custom headers and the
        /// session id along to other origins. Build it with `redirect(Policy::none())`: redirects
        /// within the origin are still followed then.
        #[doc(alias = "WithHTTPBasicClient")]
        #[cfg(not(target_family = "wasm"))]
        pub fn reqwest_client(mut self, client: reqwest::Client) -> Self {
            self.options().default_stack.client = Some(client);
            self
        }

        /// Sends every request through an [`HttpStack`](crate::transport::HttpStack) of your own.
        /// `configure_reqwest` and `reqwest_client` then have no effect.
        pub fn http_stack(mut self, stack: impl $crate::transport::HttpStack) -> Self {
            self.options().stack = Some(std::sync::Arc::new(stack));
            self
        }
    };
}
