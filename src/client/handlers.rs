//! The traits through which a client answers what a server asks.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use super::client::Client;
use crate::connection::CallState;
use crate::error::BoxError;
use crate::protocol::{
    CreateMessageRequest, CreateMessageResult, ElicitRequest, ElicitResult, ElicitationCapability,
    JsonObject, RequestId, Root, SamplingCapability,
};

/// Asks the user on a server's behalf. For a closure, see
/// [`ClientBuilder::on_elicitation`](crate::ClientBuilder::on_elicitation).
///
/// One handler serves a legacy server's requests, a modern server's input rounds and a task's
/// input alike. It may call the client. Its future is dropped if the request is withdrawn.
///
/// An error or a panic fails a modern call. A legacy server is told only that the handler failed,
/// unless the error is an [`RpcError`](crate::protocol::RpcError), which it gets as it is.
///
/// The future is also dropped if the connection is lost, or if the call that led to the request is
/// given up.
///
/// A handler is declared for both forms and URLs. To narrow that, override `capability`. A mode
/// that was not declared is refused.
///
/// # URLs
///
/// A 2026-07-28 server may ask for the same page in every round until the user has finished there.
/// Once the handler has accepted a URL, the client repeats that answer, at up to 3 s apart, until
/// `max_request_time`. The handler is asked about every other URL. If only the query or the
/// fragment differs, `context.is_likely_repeat()` is true. None of these rounds counts toward
/// `max_input_round_trips`.
///
/// A 2025-11-25 server may instead fail a call until the user has visited a page. The error's
/// `rpc().required_elicitations()` lists the pages, and `NotificationKind::ElicitationComplete` may
/// say when a visit is over. Then make the call again.
#[async_trait]
pub trait ElicitationHandler: Send + Sync + 'static {
    /// Asks the user.
    async fn elicit(
        &self,
        request: ElicitRequest,
        context: Context,
    ) -> Result<ElicitResult, BoxError>;

    /// The modes to declare: by default both forms and URLs.
    fn capability(&self) -> ElicitationCapability {
        let declared = || Some(JsonObject::new());
        ElicitationCapability { form: declared(), url: declared(), ..Default::default() }
    }
}

/// Asks a model on a server's behalf. It is run like an [`ElicitationHandler`].
#[async_trait]
pub trait SamplingHandler: Send + Sync + 'static {
    /// Has a model continue the conversation.
    async fn create_message(
        &self,
        request: CreateMessageRequest,
        context: Context,
    ) -> Result<CreateMessageResult, BoxError>;

    /// The features to declare: by default neither tools nor context.
    fn capability(&self) -> SamplingCapability {
        SamplingCapability::default()
    }
}

/// Tells a server where it may work. It is run like an [`ElicitationHandler`].
#[async_trait]
pub trait RootsHandler: Send + Sync + 'static {
    /// The roots as they are now.
    async fn list_roots(&self, context: Context) -> Result<Vec<Root>, BoxError>;
}

pub(super) struct FixedRoots(pub Vec<Root>);

#[async_trait]
impl RootsHandler for FixedRoots {
    async fn list_roots(&self, _: Context) -> Result<Vec<Root>, BoxError> {
        Ok(self.0.clone())
    }
}

/// Makes a handler of a closure.
pub(super) struct FromFn<H>(pub H);

#[async_trait]
impl<H, F> ElicitationHandler for FromFn<H>
where
    H: Fn(ElicitRequest, Context) -> F + Send + Sync + 'static,
    F: Future<Output = Result<ElicitResult, BoxError>> + Send,
{
    async fn elicit(&self, request: ElicitRequest, context: Context) -> F::Output {
        (self.0)(request, context).await
    }
}

#[async_trait]
impl<H, F> SamplingHandler for FromFn<H>
where
    H: Fn(CreateMessageRequest, Context) -> F + Send + Sync + 'static,
    F: Future<Output = Result<CreateMessageResult, BoxError>> + Send,
{
    async fn create_message(&self, request: CreateMessageRequest, context: Context) -> F::Output {
        (self.0)(request, context).await
    }
}

/// What a handler knows beside the request.
#[derive(Debug, Clone)]
pub struct Context {
    pub(super) client: Client,
    pub(super) id: RequestId,
    pub(super) origin: Option<Origin>,
    pub(super) is_likely_repeat: bool,
}

impl Context {
    /// The client that was asked. Unlike a clone that the handler captures, this one does not keep
    /// the connection open.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The id of the server's request. In 2026-07-28 that is its key in `inputRequests`.
    pub fn request_id(&self) -> &RequestId {
        &self.id
    }

    /// The call that led to this request, if that is known: always in 2026-07-28, and
    /// before that over Streamable HTTP.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// Whether the user has agreed, in this call, to a URL that differs from this one only in its
    /// query or fragment. Some servers change those in each round while they wait for the user.
    /// But `?amount=5000` is not `?amount=5`, so it is yours to decide whether to ask again.
    pub fn is_likely_repeat(&self) -> bool {
        self.is_likely_repeat
    }
}

/// The call that an input request belongs to.
#[derive(Clone)]
pub struct Origin(pub(super) Arc<CallState>);

impl Origin {
    /// Its method, such as `tools/call`.
    pub fn method(&self) -> &str {
        &self.0.options.method
    }

    /// The tool, prompt, resource or task that it is about.
    pub fn name(&self) -> Option<&str> {
        self.0.options.name.as_deref()
    }

    /// What was set with [`Call::meta`](crate::Call::meta) or by an interceptor, by which a host
    /// can tell its calls apart.
    pub fn meta(&self) -> &JsonObject {
        &self.0.options.meta
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Origin").field("method", &self.method()).finish_non_exhaustive()
    }
}
