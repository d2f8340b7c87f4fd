//! The log level, subscriptions to resources, and `listen`.

use std::sync::Arc;

use tokio::sync::Notify;

use crate::client::scope::Scope;
use crate::connection::{Expects, Request, Tap};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{NotificationKind, method};
use crate::wire::Response;

/// Tells the server if its era has a request for this, and remembers it for the next session.
pub(super) async fn set(scope: &Scope, request: Request) -> Result<Response> {
    let subscriptions = scope.connection().subscriptions();
    let send_if =
        async |wanted| if wanted { scope.send(&request).await } else { Ok(Response::empty()) };
    if request.method == method::SET_LEVEL {
        let level = request.params.get("level")?;
        let response = send_if(!scope.link().await?.era.stamps_log_level()).await?;
        subscriptions.set_level(level);
        return Ok(response);
    }
    let uri: String = request.params.get("uri")?;
    if request.method == method::SUBSCRIBE {
        let response = send_if(scope.link().await?.has(method::SUBSCRIBE)).await?;
        subscriptions.subscribe(uri);
        return Ok(response);
    }
    subscriptions.unsubscribe(&uri);
    send_if(scope.link().await?.has(method::UNSUBSCRIBE) && !subscriptions.wants(&uri)).await
}

/// Runs one `subscriptions/listen` to its end.
pub(super) async fn listen(scope: &Scope, request: Request, tap: Tap) -> Result<Response> {
    scope.link().await?.require(method::LISTEN)?;
    let cancelled = Arc::new(Notify::new());
    let signal = cancelled.clone();
    let request = request.expecting(Expects::Subscription(Arc::new(move |kind| match kind {
        NotificationKind::Cancelled(_) => signal.notify_one(),
        kind => tap(kind),
    })));
    tokio::select! {
        biased;
        response = scope.send(&request) => response,
        () = cancelled.notified() => {
            Err(Error::new(ErrorKind::Cancelled, "the server cancelled the subscription"))
        }
    }
}
