//! Lists again for a caller where the hub would not by itself.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::view::View;
use crate::hub::lists::List;
use crate::protocol::method;
use crate::util::lock;

/// How long a caller waits for a server, before it gets the list that the hub has.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

pub fn list_of(method: &str) -> Option<List> {
    match method {
        method::LIST_TOOLS => Some(List::Tools),
        method::LIST_PROMPTS => Some(List::Prompts),
        method::LIST_RESOURCES | method::LIST_RESOURCE_TEMPLATES => Some(List::Resources),
        _ => None,
    }
}

/// Asks the running legacy servers that do not announce changes to this list.
pub async fn unannounced(view: &View, list: List) {
    join_all(view.listings().into_iter().map(|(server, _)| refresh(view, server, list))).await;
}

async fn refresh(view: &View, server: Arc<str>, list: List) -> Option<()> {
    let upstreams = view.lister(&server);
    let (client, signals) = {
        let table = lock(&upstreams.hub.shared.table);
        let slot = table.slots.get(&server).filter(|slot| slot.state.is_ready())?;
        slot.client.clone().zip(slot.signals.clone())?
    };
    let is_due = !client.protocol_version()?.is_modern()
        && !list.is_announced(&client)?
        && upstreams.mailbox.may_list(&server, list);
    is_due.then_some(())?;
    timeout(LONGEST_WAIT, signals.list_now(list, &client)).await.ok()?.ok().map(drop)
}
