//! The clients that have left a hub, and whose servers may still be running.

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use tokio::runtime::Handle;

use crate::Client;

#[derive(Default)]
pub(super) struct Closing(Vec<(String, Shared<BoxFuture<'static, ()>>)>);

impl Closing {
    /// Closes a server's client, whether or not anyone waits for that.
    pub fn start(&mut self, server: &str, client: Client) {
        let name = server.to_owned();
        let closing = async move {
            if let Err(error) = client.close().await {
                tracing::debug!(server = name, %error, "a server did not close cleanly");
            }
        };
        let closed = closing.boxed().shared();
        // Only `remove` and `close` get here without a runtime, and they poll it themselves.
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(closed.clone());
        }
        self.0.retain(|(_, closed)| closed.peek().is_none());
        self.0.push((server.to_owned(), closed));
    }

    /// Waits for those that are closing now, of one server or of all.
    pub fn finished(&self, server: Option<&str>) -> impl Future<Output = ()> + use<> {
        let chosen = self.0.iter().filter(|(name, _)| server.is_none_or(|server| server == name));
        join_all(chosen.map(|(_, closed)| closed.clone())).map(drop)
    }
}
