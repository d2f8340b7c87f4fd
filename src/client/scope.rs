use std::sync::Arc;

use serde::Serialize;

use super::state::ClientState;
use crate::connection::{CallState, Connection, Link, Personal, ProgressRoute, Request};
use crate::error::Result;
use crate::wire::Response;

/// One call that is under way, with the client that it runs on.
#[derive(Clone)]
pub(super) struct Scope {
    pub core: Arc<ClientState>,
    pub call: Arc<CallState>,
    /// The connection of the call's own user, if it cannot use the client's.
    pub personal: Option<Arc<Personal>>,
    /// The call hears progress for as long as any clone of this lives.
    pub _progress: Option<Arc<ProgressRoute>>,
}

impl Scope {
    pub fn new(core: Arc<ClientState>, call: Arc<CallState>) -> Self {
        let _progress = core.connection.route_progress(&call).map(Arc::new);
        Self { core, call, personal: None, _progress }
    }

    /// This scope, on the connection that suits the call's `Authorization`.
    pub async fn for_its_user(&self) -> Result<Self> {
        let Some(personal) = self.core.connection.personal(&self.call).await? else {
            return Ok(self.clone());
        };
        let _progress = personal.route_progress(&self.call).map(Arc::new);
        Ok(Self { personal: Some(personal), _progress, ..self.clone() })
    }

    pub fn connection(&self) -> &Connection {
        self.personal.as_deref().map_or(&self.core.connection, |personal| personal)
    }

    pub fn link(&self) -> impl Future<Output = Result<Arc<Link>>> {
        self.connection().link(&self.call)
    }

    pub fn send(&self, request: &Request) -> impl Future<Output = Result<Response>> {
        self.connection().send(request, &self.call)
    }

    /// A response with a result that came from the server, and so may repeat the call's secrets.
    pub fn response_of(&self, result: &impl Serialize) -> Response {
        let mut response = Response::of(result);
        response.secrets = self.call.secrets();
        response
    }

    /// Who the server takes the caller for, or `None` if that may differ from call to call.
    pub fn identity(&self) -> Option<u64> {
        let options = &self.call.options;
        let is_plain = options.headers.is_empty() && options.meta.is_empty();
        self.connection().transport().properties().identity.filter(|_| is_plain)
    }
}
