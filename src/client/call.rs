use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;

use crate::connection::CallOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{Progress, RawJson};
use crate::runtime::{Instant, timeout};
use crate::wire::headers;

/// A request to the server: set its options, then await it.
///
/// Nothing is sent until it is first polled, and options set after that have no effect. It owns
/// all that it needs, so it can be spawned. Dropping it cancels the request on the server.
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
/// let report = client
///     .call_tool("research", mcp_dial::json!({"topic": "tides"}))
///     .timeout(Duration::from_secs(600))
///     .on_progress(|p| println!("{} of {:?}", p.progress, p.total))
///     .await?;
/// # Ok(()) }
/// ```
///
/// # Cancelling
///
/// Dropping a call, or its timing out, tells the server to stop. A request that is still waiting
/// behind a full pipe is never sent, and no line is ever written in part. If a tool call may have
/// become a task whose id has not arrived, the client waits for the id in the background and then
/// cancels the task. It waits until `request_timeout` after sending, or for 2 s on 2026-07-28
/// Streamable HTTP, where waiting keeps the stream open.
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<T>(Stage<T>);

#[allow(clippy::large_enum_variant, reason = "every call starts as the large one")]
enum Stage<T> {
    Planned(CallOptions, Start<T>),
    Running(BoxFuture<'static, Result<T>>),
    Failed(Error),
}

type Start<T> = Box<dyn FnOnce(CallOptions) -> BoxFuture<'static, Result<T>> + Send>;

impl<T> Call<T> {
    pub(super) fn new(options: CallOptions, start: Start<T>) -> Self {
        Self(Stage::Planned(options, start))
    }

    /// A call that fails without sending anything, for wrappers that return a `Call`.
    pub fn failed(error: Error) -> Self {
        Self(Stage::Failed(error))
    }

    /// A call that is chosen when it is first polled, for wrappers that have to wait first.
    /// `prepare` gives the call, and a value to keep until that ends. The options set here replace
    /// those of that call, but add to its `_meta`. [`timeout`](Self::timeout) includes the wait.
    pub fn deferred<G: Send>(
        prepare: impl Future<Output = Result<(Self, G)>> + Send + 'static,
    ) -> Self
    where
        T: Send + 'static,
    {
        let start = async |mut options: CallOptions| {
            let (began, limit) = (Instant::now(), options.timeout.unwrap_or(Duration::MAX));
            let (call, _kept) = timeout(limit, prepare).await.map_err(|_| {
                let message = format!("not sent within {limit:?} (the call's timeout)");
                Error::new(ErrorKind::Timeout, message).with_may_have_run(false)
            })??;
            options.timeout = options.timeout.map(|limit| limit.saturating_sub(began.elapsed()));
            call.set(|own| {
                (options.method, options.name) = (own.method.clone(), own.name.take());
                options.meta = own.meta.raw_members().chain(options.meta.raw_members()).collect();
                options.relay = own.relay.take();
                options.before_send = own.before_send.take();
                *own = options;
            })
            .await
        };
        Self::new(CallOptions::default(), Box::new(|options| Box::pin(start(options))))
    }

    /// Limits the whole call: connecting, input rounds, sending again and polling included. Each
    /// of its requests still has a [`request_timeout`](Self::request_timeout), so raise that for
    /// a tool that is silent for longer.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set(|options| options.timeout = Some(timeout))
    }

    /// Sets how long the server may be silent on each of this call's requests, in place of the
    /// client's [`request_timeout`](crate::ClientBuilder::request_timeout).
    pub fn request_timeout(self, timeout: Duration) -> Self {
        self.set(|options| options.request_timeout = Some(timeout))
    }

    /// Asks for progress, and hands each report to a brief callback, in order and before the
    /// result. Each report also resets the request's timeout.
    pub fn on_progress(self, callback: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.set(|options| options.on_progress = Some(Arc::new(callback)))
    }

    /// Adds an entry to the `_meta` of the call's requests. Such a call bypasses the cache.
    pub fn meta(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.set(|options| drop(options.meta.insert(key.into(), value.into())))
    }

    /// Like [`meta`](Self::meta), for JSON whose numbers are to keep every digit.
    pub fn meta_raw(self, key: impl Into<String>, json: RawJson) -> Self {
        self.set(|options| options.meta.insert_raw(key.into(), json))
    }

    /// Adds an HTTP header to the call's requests; other transports ignore it. Such a call bypasses
    /// the cache.
    ///
    /// An `Authorization` takes the place of the transport's credentials, and stands for another
    /// user. On a legacy server each value gets a session and cookies of its own. The client keeps
    /// those of the 64 values that were used last.
    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        match headers::parse(name.as_ref(), value.as_ref()) {
            Ok((name, value)) => self.set(|options| drop(options.headers.insert(name, value))),
            Err(error) => Self::failed(error),
        }
    }

    /// Says that running twice does no harm, so the request is sent again if its answer is lost.
    pub fn idempotent(self) -> Self {
        self.set(|options| options.idempotent = true)
    }

    /// Asks the server even if the cache has an answer.
    pub fn fresh(self) -> Self {
        self.set(|options| options.fresh = true)
    }

    /// Says that no person waits for this call, so it opens no login page. If one is needed, it
    /// fails as [`Unauthorized`](crate::ErrorKind::Unauthorized).
    pub fn unattended(self) -> Self {
        self.set(|options| options.unattended = true)
    }

    /// Runs `check` each time that the request is about to be sent, with a number that stands for
    /// the connection that it will go out on, and with its headers. An error fails the call.
    #[cfg(feature = "hub")]
    pub(crate) fn before_send(
        self,
        check: impl Fn(u64, &http::HeaderMap) -> BoxFuture<'static, Result<()>> + Send + Sync + 'static,
    ) -> Self {
        self.set(|options| options.before_send = Some(Arc::new(check)))
    }

    pub(super) fn set(mut self, change: impl FnOnce(&mut CallOptions)) -> Self {
        if let Stage::Planned(options, _) = &mut self.0 {
            change(options);
        }
        self
    }
}

impl<T> Future for Call<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        loop {
            match &mut self.0 {
                Stage::Running(future) => return future.as_mut().poll(cx),
                Stage::Failed(error) => return Poll::Ready(Err(error.clone())),
                Stage::Planned(..) => {}
            }
            // A boxed future of no size allocates nothing.
            let placeholder = Stage::Running(Box::pin(std::future::poll_fn(|_| Poll::Pending)));
            if let Stage::Planned(options, start) = std::mem::replace(&mut self.0, placeholder) {
                self.0 = Stage::Running(start(options));
            }
        }
    }
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
