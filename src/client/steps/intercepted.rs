//! Runs the caller's interceptors around the rest of a request's path.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};

use crate::client::scope::Scope;
use crate::connection::{CallOptions, Request};
use crate::error::Result;
use crate::intercept::{self, Next};
use crate::protocol::RawJson;
use crate::wire::Response;

pub(super) async fn run(
    scope: &Scope,
    request: Request,
    rest: impl Fn(Scope, Request) -> BoxFuture<'static, Result<Response>> + Send + Sync + 'static,
) -> Result<Response> {
    let CallOptions { meta, headers, relay, .. } = &scope.call.options;
    let shown = intercept::Request {
        method: request.method.clone(),
        params: request.params.entries()?,
        meta: meta.clone(),
        headers: headers.clone(),
        relay: relay.clone(),
    };
    let original = scope.clone();
    let last = Next::new(move |rewritten| {
        let (scope, request) = adopt(&original, &request, rewritten);
        rest(scope, request).map(|response| response?.result::<RawJson>()).boxed()
    });
    let first = scope.core.interceptors.iter().rev().cloned().fold(last, |next, interceptor| {
        Next::new(move |request| interceptor(request, next.clone()))
    });
    Ok(scope.response_of(&first.run(shown).await?))
}

/// The call and the request as the interceptors have left them.
fn adopt(scope: &Scope, original: &Request, mut rewritten: intercept::Request) -> (Scope, Request) {
    rewritten.remove_param("_meta");
    rewritten.headers.values_mut().for_each(|value| value.set_sensitive(true));
    let name = original.name.as_ref().and_then(|_| rewritten.name()).map(Arc::from);
    let intercept::Request { params, meta, headers, .. } = rewritten;
    let options = CallOptions { name: name.clone(), meta, headers, ..scope.call.options.clone() };
    let request = Request {
        name,
        params: params.iter().collect(),
        ..Request::new(original.method.clone()).expecting(original.expects.clone())
    };
    (Scope { call: scope.call.with_options(options), ..scope.clone() }, request)
}
