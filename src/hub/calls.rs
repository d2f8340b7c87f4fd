//! Takes a call to its server. The client is chosen when the call is first polled, since the server
//! may be started, restarted or replaced until then.

use std::sync::Arc;

use futures::FutureExt;
use http::header::AUTHORIZATION;
use serde::Serialize;

use super::lists::Named;
use super::servers::Servers;
use super::servers::table::invalid;
use super::servers::usage::Lease;
use crate::Call;
use crate::error::{Result, excerpt};
use crate::protocol::{CallToolResult, RawJson, Tool};
use crate::util::lock;

pub(crate) fn call_tool(
    servers: &Arc<Servers>,
    name: &str,
    arguments: impl Serialize,
) -> Call<CallToolResult> {
    let tool = lock(&servers.table).tool(name);
    let call = tool.and_then(|tool| {
        let (arguments, server) = (encode(arguments)?, tool.route.server().to_owned());
        Ok(once_ready(servers, server, move |servers, lease| {
            // The running server may lack the tool, or have a definition that is not approved.
            let tool = lock(&servers.table).tool(&tool.merged_name)?;
            let call = lease.client.call_tool(tool.route.name(), arguments);
            Ok(held_to_pin(call, servers, lease, tool))
        }))
    });
    call.unwrap_or_else(Call::failed)
}

/// With pins, has a call sent only on a connection that has the approved definition of its tool.
/// The client replaces a lost connection by itself, even in the middle of a call.
pub(crate) fn held_to_pin<T>(
    call: Call<T>,
    servers: &Servers,
    lease: &Lease,
    tool: Arc<Named<Tool>>,
) -> Call<T> {
    if lock(&servers.table)
        .records
        .get(tool.route.server())
        .is_some_and(|record| !record.offer.is_pinned)
    {
        return call;
    }
    let (client, signals) = (lease.client.clone(), Arc::clone(&lease.signals));
    call.before_send(move |connection, headers| {
        let user =
            headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let (client, signals, tool) = (client.clone(), Arc::clone(&signals), Arc::clone(&tool));
        async move {
            signals.has_tool(&client, connection, user, &tool).await?.then_some(()).ok_or_else(
                || {
                    let name = &tool.merged_name;
                    invalid(format!(
                        "the tool {name:?} has changed, and is withheld until it is approved"
                    ))
                },
            )
        }
        .boxed()
    })
}

/// The server that lists a URI, or else has the most specific template for it.
pub(crate) fn resource_server(servers: &Servers, uri: &str) -> Result<String> {
    let listings = lock(&servers.table).listings();
    let ranks = listings
        .iter()
        .filter_map(|(server, listing)| Some((listing.resources.rank(uri)?, server)));
    let ranks: Vec<_> = ranks.collect();
    let best = ranks.iter().map(|(rank, _)| *rank).max();
    let mut servers =
        ranks.iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, server)| server);
    // The rest of a URI may hold a secret.
    let scheme = || excerpt(uri.split_once(':').unwrap_or_default().0);
    match (servers.next(), servers.next()) {
        (Some(server), None) => Ok(server.to_string()),
        (Some(one), Some(other)) => Err(invalid(format!(
            "both {one:?} and {other:?} have this {}: URI; name the server in `read_resource_from`",
            scheme()
        ))),
        (None, _) => {
            Err(invalid(format!("no server lists this {}: URI or a template for it", scheme())))
        }
    }
}

/// Waits until a server is ready.
pub(crate) async fn lease(servers: &Servers, server: &str) -> Result<Lease> {
    let (mut changed, mut held) = (servers.changed.subscribe(), None);
    loop {
        {
            let table = lock(&servers.table);
            let record = table.usable(server)?;
            // Begun anew each time, since the server may have been replaced.
            let _earlier =
                std::mem::replace(&mut held, record.usage.as_ref().map(|usage| usage.begin()));
            if record.state.is_ready()
                && let Some((client, signals)) = record.client.clone().zip(record.signals.clone())
            {
                return Ok(Lease { client, signals, _use: held, call: Some(record.calls.begin()) });
            }
        }
        let _ = changed.changed().await;
    }
}

/// A call that takes a lease when it is first polled, and holds that until it ends.
pub(crate) fn once_ready<T: Send + 'static>(
    servers: &Arc<Servers>,
    server: String,
    make: impl FnOnce(&Servers, &Lease) -> Result<Call<T>> + Send + 'static,
) -> Call<T> {
    let (limit, servers) = (lock(&servers.table).request_timeout(&server), Arc::clone(servers));
    let call = Call::deferred(async move {
        let lease = lease(&servers, &server).await?;
        Ok((make(&servers, &lease)?, lease))
    });
    limit.into_iter().fold(call, Call::request_timeout)
}

pub(crate) fn encode(arguments: impl Serialize) -> Result<RawJson> {
    RawJson::new(&arguments)
        .map_err(|cause| invalid(format!("cannot encode the arguments: {cause}")))
}
