//! Takes a client's messages, whatever carried them, and sends each request to its method.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use serde::Serialize;
use serde_json::json;
use tokio::task::AbortHandle;

use super::Server;
use super::caller::Caller;
use super::frame::{Frame, Outlet};
use super::incoming::{Incoming, Request, internal_error, invalid_request};
use super::session::Session;
use super::shutdown::Signal;
use crate::protocol::{JsonObject, RawJson, RpcError, keys, method};
use crate::wire;

pub type Outcome = Result<RawJson, RpcError>;

/// A way in to the server, and the way back for what its requests say.
#[derive(Clone)]
pub struct Link {
    pub server: Server,
    pub session: Arc<Session>,
    pub outlet: Outlet,
    /// Present where the transport mirrors requests into headers.
    pub headers: Option<Arc<HeaderMap>>,
    pub signal: Signal,
}

impl Link {
    pub async fn receive(&self, message: Incoming) {
        match message {
            Incoming::Request(request) => self.accept(request).await,
            Incoming::Initialized => self.session.announce_changes(),
            Incoming::Cancelled(id) => self.session.finish(&id).iter().for_each(AbortHandle::abort),
            Incoming::Answer(id, outcome) => self.session.questions.answer(&id, outcome),
            Incoming::Invalid(id, error) => {
                self.send(Frame::error(id.as_ref(), &error, StatusCode::BAD_REQUEST)).await;
            }
            Incoming::Ignored => {}
        }
    }

    /// Waits while the client is behind. What a client that has gone would have got is dropped.
    pub async fn send(&self, frame: impl Into<Frame>) {
        let _ = self.outlet.send(frame.into()).await;
    }

    /// Encodes a result of the server's own, which on 2026-07-28 has a type and names the server.
    pub fn result(&self, caller: &Caller, result: impl Serialize) -> Outcome {
        if caller.is_modern() { self.stamped("complete", result) } else { encode(result) }
    }

    pub fn stamped(&self, result_type: &str, result: impl Serialize) -> Outcome {
        #[derive(Serialize)]
        struct Stamped<T> {
            #[serde(flatten)]
            stamp: serde_json::Value,
            #[serde(flatten)]
            result: T,
        }
        let meta = json!({keys::SERVER_INFO: self.server.shared.info});
        encode(Stamped { stamp: json!({"resultType": result_type, "_meta": meta}), result })
    }

    pub fn empty_result(&self, caller: &Caller) -> Outcome {
        self.result(caller, JsonObject::new())
    }

    async fn accept(&self, request: Request) {
        // These change the session, which the next request must find changed.
        if matches!(request.method.as_str(), method::INITIALIZE | method::SET_LEVEL) {
            return self.send(self.respond(request).await).await;
        }
        let id = request.id.clone();
        let (counted, limit) =
            (self.server.shared.requests.clone(), self.server.options.max_requests);
        // The server itself holds one.
        if Arc::strong_count(&counted) - 1 > limit {
            drop(counted);
            let busy = internal_error(format!("{limit} requests are in progress (max_requests)"));
            return self
                .send(Frame::error(Some(&id), &busy, StatusCode::SERVICE_UNAVAILABLE))
                .await;
        }
        let link = self.clone();
        let work = async move {
            let id = request.id.clone();
            let response = tokio::select! {
                response = link.respond(request) => Some(response),
                () = link.signal.clone().stopped() => None,
            };
            link.session.finish(&id);
            if let Some(response) = response {
                link.send(response).await;
            }
            drop(counted);
        };
        if !self.session.spawn(id.clone(), work) {
            let error = invalid_request("a request with this id is in progress");
            self.send(Frame::error(Some(&id), &error, StatusCode::BAD_REQUEST)).await;
        }
    }

    async fn respond(&self, mut request: Request) -> Frame {
        let id = request.id.clone();
        let caller = match Caller::identify(&mut request, &self.session, self.headers.clone()) {
            Ok(caller) => Arc::new(caller),
            Err(error) => return Frame::error(Some(&id), &error, StatusCode::BAD_REQUEST),
        };
        let outcome = self.route(request, &caller).await;
        let status = match &outcome {
            Err(error) if error.is_modern() => StatusCode::BAD_REQUEST,
            Err(error) if error.code == RpcError::METHOD_NOT_FOUND && caller.is_modern() => {
                StatusCode::NOT_FOUND
            }
            _ => StatusCode::OK,
        };
        Frame { bytes: wire::reply(&id, &outcome), status: Some(status) }
    }

    async fn route(&self, request: Request, caller: &Arc<Caller>) -> Outcome {
        const MODERN: bool = true;
        const LEGACY: bool = false;
        match (request.method.as_str(), caller.is_modern()) {
            (method::DISCOVER, MODERN) => self.discover(caller),
            (method::INITIALIZE, LEGACY) => self.initialize(request),
            (method::PING, LEGACY) => self.empty_result(caller),
            (method::SET_LEVEL, LEGACY) => self.set_level(request, caller),
            (method::LIST_TOOLS, _) => self.list_tools(request, caller),
            (method::CALL_TOOL, _) => self.call_tool(request, caller).await,
            (method::LISTEN, MODERN) => self.listen(request, caller).await,
            (method::GET_TASK, _) => self.get_task(request, caller),
            (method::CANCEL_TASK, _) => self.cancel_task(request, caller),
            (method::UPDATE_TASK, MODERN) => self.update_task(request, caller),
            (method::TASK_RESULT, LEGACY) => self.task_result(request, caller).await,
            (method::LIST_TASKS, LEGACY) if !self.server.per_caller => self.list_tasks(caller),
            _ => Err(request.unknown_method()),
        }
    }
}

pub fn encode(result: impl Serialize) -> Outcome {
    RawJson::new(&result).map_err(internal_error)
}
