//! Counts the uses of a server: a lazy one runs while there are any, and a replaced one waits for
//! them to end.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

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

/// A server's client, from [`Hub::lease`](super::Hub::lease). A lazy server is not stopped for
/// being idle while this is held, and one that is replaced counts it as a call under way.
#[must_use = "a lazy server may be stopped once this is dropped"]
pub struct Lease {
    pub(crate) client: Client,
    pub(crate) signals: Arc<Signals>,
    /// Keeps a lazy server running.
    pub(crate) _use: Option<Use>,
    /// Keeps a replaced server running, up to the hub's `drain_timeout`.
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    pub(crate) call: Option<Use>,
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
