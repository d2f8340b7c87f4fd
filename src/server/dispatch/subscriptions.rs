//! Passes a backend's changes on: by `subscriptions/listen`, or to a session.

use std::pin::pin;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use serde_json::json;

use super::link::{Link, Outcome};
use super::tasks;
use crate::protocol::{Notification, RawJson, RpcError, SubscriptionFilter, keys, method};
use crate::server::message::output::Frame;
use crate::server::request::Request;
use crate::server::request::caller::Caller;
use crate::wire::json::raw;

pub async fn listen(link: &Link, request: &Request) -> Outcome {
    let (caller, backend) = (request.caller(), &link.core.backend);
    let asked: SubscriptionFilter = request.param("notifications")?;
    let offered = backend.describe(caller).await?.capabilities;
    let resources = offered.resources.unwrap_or_default();
    let both = |asked: Option<bool>, offered| asked.filter(|asked| *asked && offered == Some(true));
    let (tools, prompts) = (offered.tools.unwrap_or_default(), offered.prompts.unwrap_or_default());
    let mut agreed = SubscriptionFilter {
        tools_list_changed: both(asked.tools_list_changed, tools.list_changed),
        prompts_list_changed: both(asked.prompts_list_changed, prompts.list_changed),
        resources_list_changed: both(asked.resources_list_changed, resources.list_changed),
        resource_subscriptions: asked
            .resource_subscriptions
            .filter(|_| resources.subscribe == Some(true)),
        ..SubscriptionFilter::new()
    };
    let changes = backend.watch(caller, agreed.clone()).await?;
    let mut task_changes = Vec::new();
    let mut task_ids = asked.task_ids.unwrap_or_default();
    task_ids.sort();
    task_ids.dedup();
    for id in task_ids {
        if let Some(changes) = tasks::changes(link, caller, &id)? {
            task_changes.push(changes);
            agreed = agreed.task(id);
        }
    }

    let id = json!(request.id()).to_string();
    let frame = |notification: Notification| {
        let params = notification.params().map_or("{}", RawJson::as_str);
        let params = raw::with_meta(params, keys::SUBSCRIPTION_ID, &id);
        Frame::notification(notification.method(), Some(&params))
    };
    let acknowledged = Some(json!({"notifications": agreed}).into());
    link.outlet.push(frame(Notification::new(method::ACKNOWLEDGED, acknowledged)));
    // `None` marks the end of the backend's stream, which ends the subscription.
    let changes = changes.filter(|change| future::ready(is_agreed(&agreed, change.method())));
    let changes = changes.map(Some).chain(stream::iter([None]));
    let mut all = pin!(stream::select(changes, stream::select_all(task_changes).map(Some)));
    let pass_on = async {
        while let Some(Some(notification)) = all.next().await {
            link.outlet.send(frame(notification)).await;
            tokio::task::consume_budget().await;
        }
    };
    link.lifetime.draining.run_until_cancelled(pass_on).await;
    link.result(request, &json!({"_meta": {keys::SUBSCRIPTION_ID: request.id()}}))
}

fn is_agreed(agreed: &SubscriptionFilter, method: &str) -> bool {
    match method {
        method::TOOLS_CHANGED => agreed.tools_list_changed.is_some(),
        method::PROMPTS_CHANGED => agreed.prompts_list_changed.is_some(),
        method::RESOURCES_CHANGED => agreed.resources_list_changed.is_some(),
        method::RESOURCE_UPDATED => agreed.resource_subscriptions.is_some(),
        _ => false,
    }
}

/// Tells a session of changes to the lists, from its handshake on.
pub async fn watch_lists(link: &Link, caller: &Caller) -> Result<(), RpcError> {
    let lists = SubscriptionFilter::new().tools().prompts().resources();
    pass_to_session(link, None, link.core.backend.watch(caller, lists).await?, ());
    Ok(())
}

/// The subscription counts as a request in progress, as a `listen` does.
pub async fn subscribe(link: &Link, request: &Request) -> Outcome {
    let uri: String = request.param("uri")?;
    let held = (link.take_permit()?, Arc::clone(request.params().lease()));
    let filter = SubscriptionFilter::new().resource(&uri);
    let changes = link.core.backend.watch(request.caller(), filter).await?;
    pass_to_session(link, Some(uri), changes, held);
    link.empty_result(request)
}

pub fn unsubscribe(link: &Link, request: &Request) -> Outcome {
    link.session.unsubscribe(request.param("uri")?);
    link.empty_result(request)
}

fn pass_to_session(
    link: &Link,
    uri: Option<String>,
    mut changes: BoxStream<'static, Notification>,
    held: impl Send + 'static,
) {
    let session = link.session.clone();
    let task = link.lifetime.spawn_background(async move {
        let _held = held;
        while let Some(notification) = changes.next().await {
            session.notify(&notification).await;
            tokio::task::consume_budget().await;
        }
    });
    link.session.subscribe(uri, task);
}
