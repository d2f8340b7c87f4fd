//! Takes a client's messages, whatever carried them, and sends each request to its method.

mod calls;
mod lifecycle;
pub mod link;
mod subscriptions;
mod tasks;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures::FutureExt;
use http::StatusCode;
use tracing::Instrument;

use self::link::{Link, Outcome};
use super::ACCESS_LOG;
use super::auth::Identity;
use super::error::{invalid_request, panicked, unknown_method};
use super::message::output::Frame;
use super::message::{Incoming, RpcRequest};
use super::request::Request;
use super::request::caller::{Caller, is_modern};
use super::session::in_progress::Start;
use crate::protocol::{Notification, RequestId, RpcError, method};
use crate::trace::{Facts, Operation, Side};
use crate::wire::json::raw;

/// A request gets a task of its own, and `held` is dropped when that ends.
pub fn receive(link: &Arc<Link>, message: Incoming, held: impl Send + 'static) {
    match message {
        Incoming::Request(request) => accept(link, request, held),
        Incoming::Cancelled(id) => link.session.requests().cancel(&id),
        Incoming::Notification(notification) => notified(link, notification),
        Incoming::Answer(id, outcome) => link.session.inputs.answer(&id, outcome),
        Incoming::Invalid(id, error) => refuse(link, id.as_ref(), &error, StatusCode::BAD_REQUEST),
        Incoming::Ignored => {}
    }
}

fn refuse(link: &Link, id: Option<&RequestId>, error: &RpcError, status: StatusCode) {
    let caller = link.peer.identity.as_ref().map(Identity::name);
    tracing::info!(target: ACCESS_LOG, caller, code = error.code, reason = error.message, "refused");
    link.outlet.push(Frame::error(id, error, status));
}

fn notified(link: &Link, notification: Notification) {
    if notification.method() == method::INITIALIZED {
        link.session.set_initialized();
    }
    if link.session.handshake().is_some() {
        let caller = Caller::legacy(link.peer.clone());
        // The panic hook has reported a panic, and there is no request to fail.
        let _ =
            catch_unwind(AssertUnwindSafe(|| link.core.backend.notified(&caller, notification)));
    }
}

fn accept(link: &Arc<Link>, rpc: Box<RpcRequest>, held: impl Send + 'static) {
    let id = rpc.id.clone();
    let permit = match link.take_permit() {
        Ok(permit) => permit,
        Err(busy) => return refuse(link, Some(&id), &busy, StatusCode::SERVICE_UNAVAILABLE),
    };
    let request = match identify(link, rpc) {
        Ok(request) => request,
        Err((error, status)) => return refuse(link, Some(&id), &error, status),
    };
    let cancelled = match link.session.start_request(&id) {
        Start::Run(cancelled) => cancelled,
        Start::AlreadyCancelled => return,
        Start::IdInUse => {
            let error = invalid_request("a request with this id is in progress");
            return refuse(link, Some(&id), &error, StatusCode::BAD_REQUEST);
        }
    };
    let (own, mut operation) = (link.clone(), start_operation(link, &request));
    let work = async move {
        let routed = AssertUnwindSafe(route(&own, &request))
            .catch_unwind()
            .instrument(operation.span.clone());
        let outcome = tokio::select! {
            biased;
            () = cancelled.cancelled() => None,
            caught = routed => Some(caught.unwrap_or_else(panicked)),
        };
        // The client may send its next request as soon as it has the response.
        own.session.finish_request(&id);
        drop(permit);
        if let Some(outcome) = outcome {
            let mut frame = response(&request, outcome, &mut operation);
            match request.count_result(frame.bytes.len()) {
                Ok(()) => frame.leases = request.leases(),
                Err(full) => frame = response(&request, Err(full), &mut operation),
            }
            drop(operation);
            own.outlet.push(frame);
        }
        drop(held);
    };
    // Boxed, since tokio would copy the large future several times.
    link.lifetime.requests.spawn(work.boxed());
}

fn start_operation(link: &Link, request: &Request) -> Operation {
    let operation = Operation::start(Side::Server, || Facts {
        id: Some(request.id().to_string()),
        method: request.method(),
        name: Some(request.name()).filter(|name| !name.is_empty()),
        version: request.caller().protocol_version(),
        server_name: None,
        network: link.network(),
    });
    #[cfg(feature = "opentelemetry")]
    if !operation.span.is_disabled() {
        crate::trace::otel::continue_trace(&operation.span, request.meta());
    }
    operation
}

fn identify(link: &Link, rpc: Box<RpcRequest>) -> Result<Request, (RpcError, StatusCode)> {
    let bad_request = |error| (error, StatusCode::BAD_REQUEST);
    let caller = if is_modern(&rpc, link.peer.headers.as_deref()) {
        Caller::modern(&rpc, link.peer.clone()).map_err(bad_request)?
    } else {
        lifecycle::update_session(link, &rpc).map_err(|error| (error, StatusCode::OK))?;
        Caller::legacy(link.peer.clone())
    };
    Request::new(rpc, caller, link.core.options.page_size).map_err(bad_request)
}

async fn route(link: &Link, request: &Request) -> Outcome {
    const MODERN: bool = true;
    const LEGACY: bool = false;
    let has_session = link.peer.session.is_some();
    match (request.method(), request.caller().is_modern()) {
        (method::DISCOVER, MODERN) => lifecycle::discover(link, request).boxed().await,
        (method::INITIALIZE, LEGACY) => lifecycle::initialize(link, request).boxed().await,
        (method::PING, LEGACY) => link.empty_result(request),
        (method::SET_LEVEL, LEGACY) => match calls::run(link, request).boxed().await {
            Err(error) if error.code == RpcError::METHOD_NOT_FOUND => link.empty_result(request),
            outcome => outcome,
        },
        (method::LISTEN, MODERN) => subscriptions::listen(link, request).boxed().await,
        (method::SUBSCRIBE, LEGACY) if has_session => {
            subscriptions::subscribe(link, request).boxed().await
        }
        (method::UNSUBSCRIBE, LEGACY) if has_session => subscriptions::unsubscribe(link, request),
        (method::GET_TASK, _) => tasks::get(link, request),
        (method::CANCEL_TASK, _) => tasks::cancel(link, request),
        (method::UPDATE_TASK, MODERN) => tasks::update(link, request),
        (method::TASK_RESULT, LEGACY) => tasks::result(link, request).boxed().await,
        (method::LIST_TASKS, LEGACY) if has_session => tasks::list(link, request),
        // These belong to the other era, or need a session.
        (
            method::INITIALIZE
            | method::PING
            | method::SET_LEVEL
            | method::LISTEN
            | method::SUBSCRIBE
            | method::UNSUBSCRIBE
            | method::UPDATE_TASK
            | method::TASK_RESULT
            | method::LIST_TASKS,
            _,
        ) => Err(unknown_method(request.method())),
        _ => calls::run(link, request).await,
    }
}

fn response(request: &Request, outcome: Outcome, operation: &mut Operation) -> Frame {
    let mut error = match outcome {
        Ok(result) => {
            if operation.is_recorded() && raw::member(&result, "isError") == Some("true") {
                operation.tool_failed();
            }
            return Frame::result(request.id(), result);
        }
        Err(error) => error,
    };
    let modern = request.caller().is_modern();
    // 2026-07-28 has no code of its own for a resource that does not exist.
    if modern
        && request.method() == method::READ_RESOURCE
        && error.code == RpcError::RESOURCE_NOT_FOUND
    {
        error.code = RpcError::INVALID_PARAMS;
    }
    operation.rpc_failed(&error);
    let status = match error.code {
        _ if modern && error.is_modern() => StatusCode::BAD_REQUEST,
        RpcError::METHOD_NOT_FOUND if modern => StatusCode::NOT_FOUND,
        _ => StatusCode::OK,
    };
    Frame::error(Some(request.id()), &error, status)
}
