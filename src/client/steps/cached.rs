//! Answers from the cache, or asks the server and keeps the answer.

use std::time::Duration;

use super::rounds;
use crate::client::scope::Scope;
use crate::connection::Request;
use crate::error::Result;
use crate::protocol::method;
use crate::wire::Response;

pub(super) async fn send(scope: &Scope, mut request: Request, fresh: bool) -> Result<Response> {
    let (cache, key) = (&scope.core.cache, (request.method.clone(), request.params.clone()));
    if request.method != method::READ_RESOURCE {
        scope.link().await?.require(&request.method)?;
    }
    // Nothing announces a change to the list of tasks.
    let identity = scope.identity().filter(|_| request.method != method::LIST_TASKS);
    let ticket = identity.and_then(|identity| cache.ticket(identity));
    if ticket.is_some()
        && !(fresh || scope.call.options.fresh)
        && let Some(response) = cache.get(&key)
    {
        return Ok(response);
    }
    let response = rounds::send_to_completion(scope, &mut request).await?;
    let ttl = || response.ttl_ms().map(Duration::from_millis);
    if request.method == method::LIST_TOOLS && scope.connection().settings().validate_output {
        scope.core.tools.note_ttl(request.params.is_empty(), ttl());
    }
    // What depends on the user's answers, or on who logged in meanwhile, is not kept.
    if let Some(ticket) = ticket.filter(|ticket| Some(ticket.identity) == scope.identity()) {
        let ttl = ttl().filter(|_| request.extra_params.is_empty()).unwrap_or_default();
        cache.put(ticket, key, &response, ttl);
    }
    Ok(response)
}
