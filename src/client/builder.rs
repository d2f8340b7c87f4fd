use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{FutureExt, TryFutureExt};

use super::cache::Cache;
use super::client::Client;
use super::handlers::{
    Context, ElicitationHandler, FixedRoots, FromFn, RootsHandler, SamplingHandler,
};
use super::input::Handlers;
use super::state::{ClientState, Interceptor};
use crate::connection::{Connection, OnMessage, Settings};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::intercept::{Message, Next, Request};
use crate::protocol::{
    ClientCapabilities, CreateMessageRequest, CreateMessageResult, ElicitRequest, ElicitResult,
    Implementation, InputRequest, Notification, ProtocolVersion, RawJson, Root,
};
use crate::transport::{IntoTransport, Sse, StreamableHttp, Transport};
use crate::util::Callback;

/// The ways to make a client.
impl Client {
    /// Connects to a URL or over a transport, and settles on a protocol version.
    ///
    /// ```no_run
    /// # use mcp_dial::{Client, Stdio};
    /// # async fn run() -> mcp_dial::Result<()> {
    /// let remote = Client::connect("https://example.com/mcp").await?;
    /// let local = Client::connect(Stdio::command("npx").args(["-y", "some-server"])).await?;
    /// # Ok(()) }
    /// ```
    pub async fn connect(target: impl IntoTransport) -> Result<Self> {
        Self::builder().connect(target).await
    }

    /// Sets options and handlers before connecting.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Makes a client that is not connected yet. Its first request connects it, or call
    /// [`initialize`](Self::initialize).
    #[doc(alias = "NewClient")]
    pub fn new(transport: impl Transport) -> Self {
        Self::builder().build(transport)
    }

    /// Short for [`Client::new`] with a [`StreamableHttp`] transport.
    #[doc(alias = "NewStreamableHttpClient")]
    pub fn streamable_http(url: impl AsRef<str>) -> Result<Self> {
        StreamableHttp::new(url).map(Self::new)
    }

    /// Short for [`Client::new`] with an [`Sse`] transport.
    #[doc(alias = "NewSSEMCPClient")]
    pub fn sse(url: impl AsRef<str>) -> Result<Self> {
        Sse::new(url).map(Self::new)
    }
}

/// The options and handlers of a [`Client`].
///
/// ```no_run
/// use std::time::Duration;
///
/// use mcp_dial::protocol::ElicitResult;
/// use mcp_dial::{Client, json};
///
/// # async fn run() -> mcp_dial::Result<()> {
/// let client = Client::builder()
///     .client_info("my-host", "1.0")
///     .request_timeout(Duration::from_secs(20))
///     .on_elicitation(|request, _context| async move {
///         println!("{}", request.message);
///         Ok(ElicitResult::accept(json!({"confirm": true})))
///     })
///     .connect("http://127.0.0.1:8080/mcp")
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ClientBuilder {
    settings: Settings,
    handlers: Handlers,
    on_notification: Vec<Callback<Notification>>,
    on_message: Vec<OnMessage>,
    interceptors: Vec<Interceptor>,
}

impl ClientBuilder {
    /// Sets the name and version that the server is told. The default is this crate's.
    pub fn client_info(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        self.settings.client_info = Implementation::new(name, version);
        self
    }

    /// Like [`client_info`](Self::client_info), with a title, icons and the rest.
    pub fn implementation(mut self, client_info: Implementation) -> Self {
        self.settings.client_info = client_info;
        self
    }

    /// Declares capabilities beyond those of the handlers. A field that is set here replaces what
    /// its handler would declare.
    #[doc(alias = "WithClientCapabilities")]
    pub fn client_capabilities(mut self, capabilities: ClientCapabilities) -> Self {
        self.settings.capabilities = capabilities;
        self
    }

    /// Pins the version. A modern one never falls back to the handshake. A legacy one skips the
    /// probe and is offered in the handshake, where the server may still pick another legacy one.
    #[doc(alias = "WithProtocolVersion")]
    pub fn protocol_version(mut self, version: ProtocolVersion) -> Self {
        self.settings.protocol_version = Some(version);
        self
    }

    /// Skips the probe, and goes straight to the handshake.
    #[doc(alias = "WithLegacyProtocolOnly")]
    pub fn legacy_protocol_only(self) -> Self {
        self.protocol_version(ProtocolVersion::LATEST_LEGACY)
    }

    /// Sets how long the probe waits before the handshake is tried. The default is 5 s.
    ///
    /// A server that starts more slowly than this gets a legacy revision, even if it has both.
    #[doc(alias = "WithDiscoverTimeout")]
    pub fn discover_timeout(mut self, timeout: Duration) -> Self {
        self.settings.discover_timeout = timeout;
        self
    }

    /// Sets how long one request may go without an answer or progress. Time in an input handler
    /// or a login does not count. The default is 60 s.
    ///
    /// Progress restarts this time, and keep-alives do not. A step that many calls share, such as
    /// listing the tools that they need, gets one such time in all. An acknowledged `listen` has no
    /// limit.
    ///
    /// Over stdio, a legacy server does not say which call its input request belongs to. While your
    /// handler runs, the client suspends the timeout of one call: its best guess.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.settings.request_timeout = timeout;
        self
    }

    /// Sets how long one request may take, whatever its progress. The default is 30 minutes.
    pub fn max_request_time(mut self, time: Duration) -> Self {
        self.settings.max_request_time = time;
        self
    }

    /// Sets the size in bytes of the largest message, after decompression. The default is 64 MiB.
    ///
    /// The field names of a server-sent event may add 8 KiB.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.settings.max_message_size = bytes;
        self
    }

    /// Sets how much memory a message may take once decoded, as estimated from its count of objects
    /// and values. The default is 512 MiB, which is a table of over 500,000 short rows.
    pub fn max_decoded_size(mut self, bytes: usize) -> Self {
        self.settings.max_decoded_size = bytes;
        self
    }

    /// Sets how many times a 2026-07-28 server may ask for input in one call. The default is 10.
    /// Rounds that only wait for the user to finish on a web page do not count.
    #[doc(alias = "WithMaxInputRoundTrips")]
    pub fn max_input_round_trips(mut self, rounds: u32) -> Self {
        self.settings.max_input_round_trips = rounds;
        self
    }

    /// Sets how many pages one listing may have. The default is 10,000.
    ///
    /// A cursor that repeats fails the listing at once.
    pub fn max_pages(mut self, pages: usize) -> Self {
        self.settings.max_pages = pages;
        self
    }

    /// Sets how many of the server's requests are handled at once. More are refused. The default
    /// is 64.
    pub fn max_server_requests(mut self, requests: usize) -> Self {
        self.settings.max_server_requests = requests;
        self
    }

    /// Sets how many bytes of listings and resources are kept for as long as the server's `ttlMs`
    /// allows. Zero turns the cache off. The default is 16 MiB.
    ///
    /// When the cache is full, the entry that expires soonest makes room. A change notification, a
    /// lost connection or new credentials empty it. A 2026-07-28 server sends such notifications
    /// only during a [`watch`](Client::watch).
    ///
    /// The cache is not used for a call with a header or `_meta` that you or an interceptor added,
    /// for a transport with a `header_fn`, or for a result that took an input round.
    pub fn cache_size(mut self, bytes: usize) -> Self {
        self.settings.cache_size = bytes;
        self
    }

    /// Sets whether the next call replaces a lost session, stream or child. If not, calls fail
    /// until you call [`Client::initialize`]. On by default.
    pub fn healing(mut self, heal: bool) -> Self {
        self.settings.healing = heal;
        self
    }

    /// Sets whether `call_tool` checks a structured result against the tool's `outputSchema`. It
    /// then lists the tools first, unless it has a listing whose `ttlMs` has not passed. Off by default.
    ///
    /// A schema is JSON Schema 2020-12, unless its `$schema` names draft 4, 6, 7 or 2019-09. A
    /// `$ref` to another document is an error, and is never fetched.
    #[cfg(feature = "validate")]
    pub fn validate_output(mut self, validate: bool) -> Self {
        self.settings.validate_output = validate;
        self
    }

    /// Sets whether whole requests and responses go to `tracing`, at the debug level. They may
    /// hold secrets. Off by default.
    pub fn trace_payloads(mut self, trace: bool) -> Self {
        self.settings.trace_payloads = trace;
        self
    }

    /// Like [`Client::on_notification`], but in time for what arrives while connecting.
    pub fn on_notification(
        mut self,
        callback: impl Fn(&Notification) + Send + Sync + 'static,
    ) -> Self {
        self.on_notification.push(Arc::new(callback));
        self
    }

    /// Answers the server's elicitation requests with a closure, for forms and URLs alike.
    #[doc(alias = "ElicitationHandlerFunc")]
    pub fn on_elicitation<F>(
        self,
        handler: impl Fn(ElicitRequest, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<ElicitResult, BoxError>> + Send + 'static,
    {
        self.elicitation_handler(FromFn(handler))
    }

    /// Answers the server's elicitation requests.
    #[doc(alias = "WithElicitationHandler")]
    pub fn elicitation_handler(mut self, handler: impl ElicitationHandler) -> Self {
        self.handlers.set_elicitation(Arc::new(handler));
        self
    }

    /// Answers the server's requests to a model with a closure. To be offered tools as well, use
    /// a [`SamplingHandler`] or [`client_capabilities`](Self::client_capabilities).
    pub fn on_sampling<F>(
        self,
        handler: impl Fn(CreateMessageRequest, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<CreateMessageResult, BoxError>> + Send + 'static,
    {
        self.sampling_handler(FromFn(handler))
    }

    /// Answers the server's requests to a model.
    #[doc(alias = "WithSamplingHandler")]
    pub fn sampling_handler(mut self, handler: impl SamplingHandler) -> Self {
        self.handlers.set_sampling(Arc::new(handler));
        self
    }

    /// Offers a fixed list of roots.
    pub fn roots(self, roots: impl IntoIterator<Item = Root>) -> Self {
        self.roots_handler(FixedRoots(Vec::from_iter(roots)))
    }

    /// Offers roots that may change. Announce that with [`Client::root_list_changes`].
    #[doc(alias = "WithRootsHandler")]
    pub fn roots_handler(mut self, handler: impl RootsHandler) -> Self {
        self.handlers.set_roots(Arc::new(handler));
        self
    }

    /// Answers the server's requests that no other handler is for, such as those of an extension.
    /// It is run like an [`ElicitationHandler`]. Refuse a method that you do not know with
    /// [`RpcError::METHOD_NOT_FOUND`](crate::protocol::RpcError::METHOD_NOT_FOUND).
    ///
    /// It declares no capability, so name your extension in
    /// [`client_capabilities`](Self::client_capabilities).
    pub fn on_request<F>(
        mut self,
        handler: impl Fn(InputRequest, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<RawJson, BoxError>> + Send + 'static,
    {
        self.handlers.other =
            Some(Arc::new(move |request, context| handler(request, context).boxed()));
        self
    }

    /// Takes away the input handlers that were set so far.
    pub fn without_handlers(self) -> Self {
        Self { handlers: Handlers::default(), ..self }
    }

    /// Runs an async function around every request that you make. It can rewrite the request,
    /// refuse it, answer it, or change its result. The one added first is the outermost.
    ///
    /// It sits above the cache, input rounds and task polling, so it sees a tool call once. A
    /// listing passes page by page. An error that is not this crate's becomes one of kind
    /// [`Refused`](ErrorKind::Refused), and [`may_have_run`](Error::may_have_run) stays true to
    /// what was really sent.
    ///
    /// Rewritten arguments agree with the headers that mirror them. Notifications do not pass, and
    /// neither do the client's own requests, such as those that negotiate. Your own error is the
    /// [`detail`](Error::detail) of the caller's, as a `BoxError`.
    ///
    /// ```
    /// let builder = mcp_dial::Client::builder().intercept(|mut request, next| async move {
    ///     if request.name().as_deref() == Some("drop_table") {
    ///         return Err("that tool is off limits".into());
    ///     }
    ///     request.meta_mut().insert("acme/tenant".into(), "north".into());
    ///     Ok(next.run(request).await?)
    /// });
    /// ```
    pub fn intercept<F>(
        mut self,
        interceptor: impl Fn(Request, Next) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<RawJson, BoxError>> + Send + 'static,
    {
        let refused = |cause: BoxError| match cause.downcast::<Error>() {
            Ok(error) => *error,
            Err(cause) => Error::caused_by(ErrorKind::Refused, "refused", cause),
        };
        let run = move |request, next| interceptor(request, next).map_err(refused).boxed();
        self.interceptors.push(Arc::new(run));
        self
    }

    /// Shows a brief callback every message in both directions, in the order of the wire. That
    /// includes the negotiation, and the server's own requests with their answers.
    pub fn on_message(mut self, callback: impl Fn(&Message<'_>) + Send + Sync + 'static) -> Self {
        self.on_message.push(Arc::new(callback));
        self
    }

    /// Makes a client that is not connected yet.
    #[doc(alias = "NewStreamableHttpClientWithOpts")]
    pub fn build(self, transport: impl Transport) -> Client {
        self.build_boxed(Box::new(transport))
    }

    /// Makes a client, connects it and settles on a protocol version.
    pub async fn connect(self, target: impl IntoTransport) -> Result<Client> {
        let client = self.build_boxed(target.into_transport()?);
        client.core.connection.connect().await?;
        Ok(client)
    }

    #[cfg(feature = "hub")]
    pub(crate) fn has_interceptors(&self) -> bool {
        !self.interceptors.is_empty()
    }

    /// Saves the probe for a server that another client has found to be legacy.
    #[cfg(all(feature = "hub", feature = "server"))]
    pub(crate) fn expect_legacy(mut self, is_legacy: bool) -> Self {
        self.settings.expects_legacy = is_legacy;
        self
    }

    fn build_boxed(self, transport: Box<dyn Transport>) -> Client {
        let Self { mut settings, handlers, on_notification, on_message, interceptors } = self;
        handlers.declare(&mut settings.capabilities);
        let core = Arc::new_cyclic(|core: &Weak<ClientState>| ClientState {
            cache: Cache::new(settings.cache_size),
            connection: Connection::new(
                transport,
                settings,
                on_message,
                core.clone(),
                Arc::new(1.into()),
            ),
            interceptors,
            handlers: Box::new(handlers),
            listeners: Default::default(),
            tools: Default::default(),
            answered: Default::default(),
            task_notices: Default::default(),
        });
        on_notification.into_iter().for_each(|it| core.listeners.add(it));
        Client::owning(core)
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
