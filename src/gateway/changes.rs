//! Keeps a caller's lists current, and tells it of the changes that it has subscribed to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{self, BoxStream, StreamExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::mailbox::Upstreams;
use super::relay::for_caller;
use super::view::{Target, View};
use crate::backoff::Backoff;
use crate::hub::{List, Listing, same};
use crate::protocol::{Notification, RpcError, SubscriptionFilter, method};
use crate::{Change, Watch};

const RETRIES: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));

type Changes = BoxStream<'static, Notification>;

pub async fn watch(view: View, filter: SubscriptionFilter) -> Result<Changes, RpcError> {
    let (view, mut by_server) = (Arc::new(view), BTreeMap::<_, Vec<_>>::new());
    for uri in filter.uris() {
        match view.resource_server(uri) {
            Ok(server) => by_server.entry(server).or_default().push(uri.clone()),
            // A `listen` goes on for the rest of its filter.
            Err(_) if view.caller.protocol_version().is_modern() => {}
            Err(error) => return Err(error),
        }
    }
    let mut streams = vec![lists(view.clone(), filter)];
    for (server, uris) in by_server {
        let mut subscription = Subscription { view: view.clone(), server, uris, running: None };
        subscription.begin().await?;
        let updates = stream::unfold(subscription, |mut subscription| async {
            Some((stream::iter(subscription.next().await), subscription))
        });
        let updated =
            |uri| Notification::new(method::RESOURCE_UPDATED, Some(json!({"uri": uri}).into()));
        streams.push(updates.flatten().map(updated).boxed());
    }
    Ok(stream::select_all(streams).boxed())
}

/// Compares the lists with those that the caller was last told of, so repeats count as one.
fn lists(view: Arc<View>, filter: SubscriptionFilter) -> Changes {
    let own = view.own.as_ref().map(|(own, _)| &own.upstreams);
    let hubs = own.into_iter().chain([&view.common.upstreams]);
    let wakes = stream::select_all(hubs.map(|upstreams| wakes(upstreams.hub.changes())));
    let mut told = BTreeMap::from_iter(view.listings());
    let changed = move |()| {
        let old = std::mem::replace(&mut told, BTreeMap::from_iter(view.listings()));
        let none = Listing::default();
        let changed = |wanted: Option<bool>, method, is_same: fn(&Listing, &Listing) -> bool| {
            let differs = |server| {
                !is_same(old.get(server).unwrap_or(&none), told.get(server).unwrap_or(&none))
            };
            (wanted == Some(true) && old.keys().chain(told.keys()).any(differs))
                .then(|| Notification::new(method, None))
        };
        let lists = [
            changed(filter.tools_list_changed, method::TOOLS_CHANGED, |a, b| {
                same(&a.tools, &b.tools)
            }),
            changed(filter.prompts_list_changed, method::PROMPTS_CHANGED, |a, b| {
                same(&a.prompts, &b.prompts)
            }),
            changed(filter.resources_list_changed, method::RESOURCES_CHANGED, |a, b| {
                same(&a.resources, &b.resources)
            }),
        ];
        stream::iter(lists.into_iter().flatten())
    };
    wakes.flat_map(changed).boxed()
}

fn wakes(changed: watch::Receiver<()>) -> BoxStream<'static, ()> {
    stream::unfold(changed, |mut changed| async {
        changed.changed().await.ok().map(|()| ((), changed))
    })
    .boxed()
}

/// The resources of one server that a caller has subscribed to.
struct Subscription {
    view: Arc<View>,
    server: Arc<str>,
    uris: Vec<String>,
    /// The target keeps a lazy server running.
    running: Option<(Watch, Target)>,
}

impl Subscription {
    async fn begin(&mut self) -> Result<(), RpcError> {
        let mut target = self.view.target(self.server.clone()).await?;
        // A subscription has no end that a replaced server could wait for.
        target.lease.stop_counting_as_call();
        let filter = self.uris.iter().fold(SubscriptionFilter::new(), SubscriptionFilter::resource);
        let watch = target.client().watch(filter).unattended().await;
        self.running = Some((watch.map_err(|error| for_caller(&self.server, &error))?, target));
        Ok(())
    }

    /// The resources that have changed. After a gap, any may have.
    async fn next(&mut self) -> Vec<String> {
        while let Some((watch, _)) = &mut self.running {
            match watch.next().await {
                Some(Ok(Change::Resource(uri))) => return vec![uri],
                Some(Ok(Change::Missed)) => return self.uris.clone(),
                Some(Ok(_)) => {}
                // The hub has replaced the server, or is about to.
                Some(Err(_)) | None => self.running = None,
            }
        }
        let mut retries = RETRIES;
        while self.running.is_none() {
            sleep(retries.fail(None)).await;
            let _ = self.begin().await;
        }
        self.uris.clone()
    }
}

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

/// Lists again on the running legacy servers that do not announce changes to this list.
pub async fn refresh(view: &View, list: List) {
    let refresh = |(server, _): (Arc<str>, Listing)| async move {
        let Upstreams { hub, mailbox } = view.lister(&server);
        let listed = hub.list_unannounced(&server, list, || mailbox.may_list(&server, list));
        let _ = timeout(LONGEST_WAIT, listed).await;
    };
    join_all(view.listings().into_iter().map(refresh)).await;
}
