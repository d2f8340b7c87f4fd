//! `subscriptions/listen`: changes to the tool list and to tasks.

use std::pin::pin;

use futures::{Stream, StreamExt, stream};
use serde_json::json;
use tokio::sync::watch;

use super::caller::Caller;
use super::incoming::Request;
use super::link::{Link, Outcome, encode};
use crate::protocol::{SubscriptionFilter, keys, method};
use crate::wire::{self, Members};

impl Link {
    pub async fn listen(&self, mut request: Request, caller: &Caller) -> Outcome {
        let asked: SubscriptionFilter = request.take("notifications")?;
        let mut agreed = SubscriptionFilter::new();
        let mut sources = Vec::new();
        if asked.tools_list_changed == Some(true) {
            agreed = agreed.tools();
            let changes = changes(self.server.registry.changes());
            sources.push(changes.map(|()| (method::TOOLS_CHANGED, Members::default())).boxed());
        }
        let mut task_ids = asked.task_ids.unwrap_or_default();
        task_ids.sort();
        task_ids.dedup();
        for id in task_ids {
            caller.require_tasks()?;
            let Some(job) = self.server.shared.tasks.find(&id, &self.server.registry) else {
                continue;
            };
            agreed = agreed.task(id);
            let states = changes(job.changes()).map(move |()| {
                let task = json!(job.describe(caller));
                (
                    method::TASK_CHANGED,
                    Members::default().with_all(task.as_object().into_iter().flatten()),
                )
            });
            sources.push(states.boxed());
        }

        let meta = json!({keys::SUBSCRIPTION_ID: request.id});
        let acknowledged =
            (method::ACKNOWLEDGED, Members::default().with("notifications", &agreed));
        let mut notifications = pin!(
            stream::iter([acknowledged])
                .chain(stream::select_all(sources))
                .chain(stream::pending())
                .take_until(self.signal.clone().draining())
        );
        while let Some((method, params)) = notifications.next().await {
            self.send(wire::notification(method, &params.with("_meta", &meta))).await;
        }
        encode(json!({"resultType": "complete", "_meta": meta}))
    }
}

/// Changes that come faster than they are taken count as one.
fn changes<T: Send + Sync>(receiver: watch::Receiver<T>) -> impl Stream<Item = ()> + Send {
    stream::unfold(receiver, |mut receiver| async {
        receiver.changed().await.ok().map(|()| ((), receiver))
    })
}
