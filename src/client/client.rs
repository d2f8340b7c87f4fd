//! The client itself: its lifetime, what it knows of the server, and how its calls are made.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use futures::FutureExt;

use super::call::Call;
use super::scope::Scope;
use super::state::ClientState;
use super::steps::{Plan, perform};
use crate::connection::{CallOptions, Request};
use crate::error::{Error, Result};
use crate::protocol::{
    ClientCapabilities, DiscoverResult, Implementation, InitializeResult, ProtocolVersion,
    ServerCapabilities, method,
};
use crate::transport::Transport;
use crate::wire::Response;

/// A connection to one MCP server, of any protocol revision and over any transport.
///
/// Clones share the connection, and any number of calls can run at once. A connection that is lost
/// is replaced by the next call. Dropping the last clone closes it in the background; call
/// [`close`](Self::close) to wait for that.
///
/// ```no_run
/// use mcp_dial::{Client, json};
///
/// # async fn run() -> mcp_dial::Result<()> {
/// let client = Client::connect("http://127.0.0.1:8080/mcp").await?;
/// let result = client.call_tool("echo", json!({"text": "hi"})).await?;
/// println!("{}", result.text());
/// client.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(super) core: Arc<ClientState>,
    /// Absent in the clients that handlers get, which must not keep the connection open.
    _owner: Option<Arc<Owner>>,
}

/// Closes the connection when the last of the caller's clones is gone.
struct Owner(Arc<ClientState>);

impl Drop for Owner {
    fn drop(&mut self) {
        drop(self.0.close(false));
    }
}

impl Client {
    /// Starts the transport, unless it is running. No MCP message is sent.
    #[doc(alias = "Start")]
    pub async fn start(&self) -> Result<()> {
        self.new_call("start", async |scope| scope.connection().start(&scope.call).await).await
    }

    /// Settles on a protocol version: by `server/discover`, and failing that by the `initialize`
    /// handshake. If that has been done, it returns the same result again.
    #[doc(alias = "Initialize")]
    pub fn initialize(&self) -> Call<InitializeResult> {
        self.new_call(method::INITIALIZE, async |scope| {
            let link = scope.connection().initialize(&scope.call).await?;
            link.server.as_deref().cloned().ok_or_else(Error::closed)
        })
    }

    /// Adopts `version` with no probe and no handshake. This joins the session named by
    /// [`StreamableHttp::session`](crate::StreamableHttp::session), or saves the round trip to a server known to be stateless.
    /// The server's name and capabilities stay unknown.
    ///
    /// ```no_run
    /// # use mcp_dial::{Client, StreamableHttp};
    /// # async fn run(first: Client, url: &str) -> Option<()> {
    /// let (id, version) = (first.session_id()?, first.protocol_version()?);
    /// first.detach().await.ok()?;
    ///
    /// let second = Client::new(StreamableHttp::new(url).ok()?.session(id));
    /// second.resume(version).await.ok()?;
    /// # None }
    /// ```
    pub async fn resume(&self, version: ProtocolVersion) -> Result<()> {
        self.new_call("resume", async |scope| scope.connection().resume(version, &scope.call).await)
            .await
    }

    /// Asks the server which versions and capabilities it has (2026-07-28). This works before
    /// [`initialize`](Self::initialize), and settles nothing.
    #[doc(alias = "Discover")]
    pub fn discover(&self) -> Call<DiscoverResult> {
        self.request_call(Ok(Request::new(method::DISCOVER)), Plan::Discover, |_, it| it.lenient())
    }

    /// Fails the calls that are under way, and ends the session or the child process. It is final
    /// for every clone, and doing it twice is harmless. Tasks on the server are not cancelled: for
    /// that, drop their `call_tool` first.
    ///
    /// Dropping the last clone does the same in the background. A `Call`, a listing stream and a
    /// `Watch` each count as a clone. If the runtime ends first, an HTTP session is left to expire,
    /// and a child ends as it does when your program ends.
    #[doc(alias = "Close")]
    pub async fn close(&self) -> Result<()> {
        self.core.close(false).await
    }

    /// Like [`close`](Self::close), but leaves an HTTP session for [`resume`](Self::resume).
    ///
    /// To hand the session to another client, keep [`session_id`](Self::session_id) and
    /// [`protocol_version`](Self::protocol_version).
    pub async fn detach(&self) -> Result<()> {
        self.core.close(true).await
    }

    /// Whether a version is settled, and the connection has been neither lost nor closed since.
    #[doc(alias = "IsInitialized")]
    pub fn is_initialized(&self) -> bool {
        self.core.connection.live_link().is_some()
    }

    /// The version in use, once it is settled.
    #[doc(alias = "ProtocolVersion")]
    pub fn protocol_version(&self) -> Option<ProtocolVersion> {
        Some(self.core.connection.last_link()?.version.clone())
    }

    /// What the server offers, once it has said so.
    #[doc(alias = "GetServerCapabilities")]
    pub fn server_capabilities(&self) -> Option<ServerCapabilities> {
        Some(self.server()?.capabilities.clone())
    }

    /// The server's name and version, once it has said them.
    pub fn server_info(&self) -> Option<Implementation> {
        Some(self.server()?.server_info.clone())
    }

    /// The server's advice for a model on how to use it.
    pub fn instructions(&self) -> Option<String> {
        self.server()?.instructions.clone()
    }

    /// What this client offers.
    #[doc(alias = "GetClientCapabilities")]
    pub fn client_capabilities(&self) -> &ClientCapabilities {
        &self.core.connection.settings().capabilities
    }

    /// The id of the HTTP session, if the server keeps one. Treat it as a secret.
    #[doc(alias = "GetSessionId")]
    pub fn session_id(&self) -> Option<String> {
        self.core.connection.transport().session_id()
    }

    /// The transport, if it is a `T`. That of a plain URL is [`Http`](crate::Http).
    #[doc(alias = "GetTransport")]
    pub fn transport<T: Transport>(&self) -> Option<&T> {
        let mut transport: &dyn Any = self.core.connection.transport();
        while let Some(inner) = transport.downcast_ref::<Box<dyn Transport>>() {
            transport = inner.as_ref();
        }
        transport.downcast_ref()
    }

    /// Adds to a timeout what a server that is still starting has printed.
    #[cfg(feature = "hub")]
    pub(crate) fn explain_timeout(&self, error: crate::Error) -> crate::Error {
        self.core.connection.explain_timeout(error)
    }

    fn server(&self) -> Option<Arc<InitializeResult>> {
        self.core.connection.last_link()?.server.clone()
    }

    pub(super) fn owning(core: Arc<ClientState>) -> Self {
        Self { _owner: Some(Arc::new(Owner(core.clone()))), core }
    }

    /// A clone that does not keep the connection open.
    pub(super) fn guest(core: Arc<ClientState>) -> Self {
        Self { core, _owner: None }
    }

    /// Makes the call for one request, whose response `read` decodes.
    pub(super) fn request_call<T: Send>(
        &self,
        request: Result<Request>,
        plan: Plan,
        read: impl FnOnce(&Scope, Response) -> Result<T> + Send + 'static,
    ) -> Call<T> {
        let request = match request {
            Ok(request) => request,
            Err(error) => return Call::failed(error),
        };
        let (method, name) = (request.method.clone(), request.name.clone());
        self.new_call(method, async move |scope| {
            read(&scope, perform(&scope, request, plan).await?)
        })
        .set(|options| options.name = name)
    }

    /// Makes a call out of its steps.
    pub(super) fn new_call<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        method: impl Into<Cow<'static, str>>,
        steps: impl FnOnce(Scope) -> F + Send + 'static,
    ) -> Call<T> {
        let client = self.clone();
        let start = move |options| {
            async move {
                // Moved in whole, and not just its core, so that the call keeps it open.
                let client = client;
                let connection = &client.core.connection;
                let call = connection.new_call(options);
                connection.run(&call, || steps(Scope::new(client.core.clone(), call.clone()))).await
            }
            .boxed()
        };
        Call::new(CallOptions::new(method), Box::new(start))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("server", &self.server_info().map(|server| server.name))
            .field("protocol_version", &self.protocol_version())
            .finish_non_exhaustive()
    }
}
