//! The clients that have left a hub, and whose servers may still be running.

use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::usage::Usage;
use crate::Client;

#[derive(Default)]
pub(crate) struct Closing(Vec<Leaving>);

struct Leaving {
    server: String,
    closed: Shared<BoxFuture<'static, ()>>,
    /// Dropping this ends the wait for the client's calls.
    patience: Option<DropGuard>,
}

/// The calls that a client may finish before it is closed, and how long they may take.
pub(crate) type Drain = Option<(Usage, Duration)>;

impl Closing {
    /// Closes a server's client, whether or not anyone waits for that.
    pub fn start(&mut self, server: &str, client: Client, drain: Drain) {
        let (name, hurried) = (server.to_owned(), CancellationToken::new());
        let patience = Some(hurried.clone().drop_guard());
        let closing = async move {
            if let Some((calls, limit)) = drain {
                hurried.run_until_cancelled(timeout(limit, calls.unused())).await;
            }
            if let Err(error) = client.close().await {
                tracing::debug!(server = name, %error, "a server did not close cleanly");
            }
        };
        let closed = closing.boxed().shared();
        // Only `remove` and `close` get here without a runtime, and they poll it themselves.
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(closed.clone());
        }
        self.0.retain(|leaving| leaving.closed.peek().is_none());
        self.0.push(Leaving { server: server.to_owned(), closed, patience });
    }

    /// Closes the earlier clients of a server without waiting for their calls.
    pub fn hurry(&mut self, server: &str) {
        self.0.iter_mut().filter(|it| it.server == server).for_each(|it| it.patience = None);
    }

    /// Waits for those that are closing now, of one server or of all.
    pub fn finished(&self, server: Option<&str>) -> impl Future<Output = ()> + use<> {
        let chosen = self.0.iter().filter(|it| server.is_none_or(|server| server == it.server));
        join_all(chosen.map(|it| it.closed.clone())).map(drop)
    }
}
