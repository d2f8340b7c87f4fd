//! Takes a call to its server, and starts that first if it is lazy.

use std::sync::Arc;

use serde::Serialize;

use super::shared::Shared;
use super::table::{Access, invalid};
use super::usage::Lease;
use crate::error::{Result, excerpt};
use crate::protocol::{CallToolResult, GetPromptResult, RawJson, ReadResourceResult};
use crate::util::lock;
use crate::{Call, Client};

pub(super) fn call_tool(
    shared: &Arc<Shared>,
    name: &str,
    arguments: impl Serialize,
) -> Call<CallToolResult> {
    let table = lock(&shared.table);
    let found = table.tool(name).and_then(|it| Ok((table.access(it.route.server())?, it)));
    drop(table);
    send(found, |client, tool| match client {
        Some(client) => Ok(client.call_tool(tool.route.name(), arguments)),
        None => {
            let (arguments, server) = (encode(arguments)?, tool.route.server().to_owned());
            Ok(once_started(shared, server, move |shared, client| {
                // The running server may lack the tool, or have a definition that is not approved.
                let tool = lock(&shared.table).tool(&tool.merged_name)?;
                Ok(client.call_tool(tool.route.name(), arguments))
            }))
        }
    })
}

pub(super) fn get_prompt(
    shared: &Arc<Shared>,
    server: &str,
    name: &str,
    arguments: impl Serialize,
) -> Call<GetPromptResult> {
    let found = lock(&shared.table).access(server).map(|access| (access, name.to_owned()));
    send(found, |client, name| match client {
        Some(client) => Ok(client.get_prompt(name, arguments)),
        None => {
            let arguments = encode(arguments)?;
            Ok(once_started(shared, server.into(), |_, client| {
                Ok(client.get_prompt(name, arguments))
            }))
        }
    })
}

pub(super) fn read_resource(
    shared: &Arc<Shared>,
    server: &str,
    uri: &str,
) -> Call<ReadResourceResult> {
    let found = lock(&shared.table).access(server).map(|access| (access, uri.to_owned()));
    send(found, |client, uri| match client {
        Some(client) => Ok(client.read_resource(uri)),
        None => Ok(once_started(shared, server.into(), |_, client| Ok(client.read_resource(uri)))),
    })
}

/// The server that lists a URI, or else has the most specific template for it.
pub(super) fn resource_server(shared: &Shared, uri: &str) -> Result<String> {
    let listings = lock(&shared.table).listings();
    let ranks = listings.iter().filter_map(|(server, it)| Some((it.resources.rank(uri)?, server)));
    let ranks: Vec<_> = ranks.collect();
    let best = ranks.iter().map(|(rank, _)| *rank).max();
    let mut servers = ranks.iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, it)| it);
    // The rest of a URI may hold a secret.
    let scheme = || excerpt(uri.split_once(':').unwrap_or_default().0);
    match (servers.next(), servers.next()) {
        (Some(server), None) => Ok(server.to_string()),
        (Some(one), Some(other)) => Err(invalid(format!(
            "both {one:?} and {other:?} have this {}: URI; name the server in `read_resource`",
            scheme()
        ))),
        (None, _) => {
            Err(invalid(format!("no server lists this {}: URI or a template for it", scheme())))
        }
    }
}

/// Waits until a server is ready.
pub(super) async fn lease(shared: &Shared, server: &str) -> Result<Lease> {
    let (mut changed, mut held) = (shared.changed.subscribe(), None);
    loop {
        {
            let table = lock(&shared.table);
            let slot = table.slots.get(server).filter(|slot| slot.state.is_usable());
            let slot = slot.ok_or_else(|| table.no_client(server))?;
            // Begun anew each time, since the server may have been replaced.
            let _earlier = std::mem::replace(&mut held, slot.usage.as_ref().map(|it| it.begin()));
            if let Some(client) = slot.client.as_ref().filter(|_| slot.state.is_ready()) {
                return Ok(Lease::new(client.clone(), held));
            }
        }
        let _ = changed.changed().await;
    }
}

/// Makes the call, and gives it the entry's time limit.
fn send<T, Target>(
    found: Result<(Access, Target)>,
    make: impl FnOnce(Option<Client>, Target) -> Result<Call<T>>,
) -> Call<T> {
    let call = found.and_then(|(Access { client, request_timeout }, target)| {
        Ok(request_timeout.into_iter().fold(make(client, target)?, Call::request_timeout))
    });
    call.unwrap_or_else(Call::failed)
}

/// A call that takes a lease when it is first polled, and holds that until it ends.
fn once_started<T: Send + 'static>(
    shared: &Arc<Shared>,
    server: String,
    make: impl FnOnce(&Shared, &Client) -> Result<Call<T>> + Send + 'static,
) -> Call<T> {
    let shared = Arc::clone(shared);
    Call::deferred(async move {
        let lease = lease(&shared, &server).await?;
        Ok((make(&shared, lease.client())?, lease))
    })
}

fn encode(arguments: impl Serialize) -> Result<RawJson> {
    RawJson::new(&arguments)
        .map_err(|cause| invalid(format!("cannot encode the arguments: {cause}")))
}
