//! Counts the uses of a server. A lazy server runs while there are any, and a replaced one is
//! closed once they have ended.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{self, BoxFuture, join_all};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::signals::Signals;
use crate::Client;

/// Clones share the count.
#[derive(Debug, Clone, Default)]
pub(crate) struct Usage(watch::Sender<usize>);

/// One use, which ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Use(Usage);

impl Usage {
    pub fn begin(&self) -> Use {
        self.0.send_modify(|uses| *uses += 1);
        Use(self.clone())
    }

    pub fn is_used(&self) -> bool {
        *self.0.borrow() > 0
    }

    pub async fn used(&self) {
        let _ = self.0.subscribe().wait_for(|uses| *uses > 0).await;
    }

    pub async fn unused(&self) {
        let _ = self.0.subscribe().wait_for(|uses| *uses == 0).await;
    }

    /// Waits until there has been no use for `time`.
    pub async fn unused_for(&self, time: Duration) {
        let mut uses = self.0.subscribe();
        loop {
            let _ = uses.wait_for(|uses| *uses == 0).await;
            if timeout(time, uses.changed()).await.is_err() {
                return;
            }
        }
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        self.0.0.send_modify(|uses| *uses -= 1);
    }
}

/// A server's client, from [`Hub::lease`](crate::hub::Hub::lease). A lazy server is not stopped for
/// being idle while this is held, and one that is replaced counts it as a call under way.
#[must_use = "a lazy server may be stopped once this is dropped"]
pub struct Lease {
    pub(in crate::hub) client: Client,
    pub(in crate::hub) signals: Arc<Signals>,
    /// Keeps a lazy server running.
    pub(in crate::hub) _use: Option<Use>,
    /// Keeps a replaced server running, up to the hub's `drain_timeout`.
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    pub(in crate::hub) call: Option<Use>,
}

impl Lease {
    /// The client. The hub's filters and pins do not apply to it.
    pub fn client(&self) -> &Client {
        &self.client
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("client", &self.client).finish_non_exhaustive()
    }
}

/// The clients that have left a hub, and whose servers may still be running.
#[derive(Default)]
pub(crate) struct Closing(Vec<Leaving>);

struct Leaving {
    server: String,
    closed: future::Shared<BoxFuture<'static, ()>>,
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
        self.0
            .iter_mut()
            .filter(|leaving| leaving.server == server)
            .for_each(|leaving| leaving.patience = None);
    }

    /// Waits for those that are closing now, of one server or of all.
    pub fn finished(&self, server: Option<&str>) -> impl Future<Output = ()> + use<> {
        let chosen =
            self.0.iter().filter(|leaving| server.is_none_or(|server| server == leaving.server));
        join_all(chosen.map(|leaving| leaving.closed.clone())).map(drop)
    }
}
