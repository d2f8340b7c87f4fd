use async_trait::async_trait;
use futures::future::BoxFuture;
use tokio::io::DuplexStream;

use super::{Inbox, Io, Outgoing, Response, Transport};
use crate::error::Result;
use crate::runtime::spawn_detached;

const BUFFER_SIZE: usize = 64 * 1024;

/// A server that can run inside the client's program. The `server` feature's `Server` is one.
pub trait InProcessServer: Send + Sync + 'static {
    /// Serves one client, one message per line, and finishes when the stream ends.
    fn serve(&self, stream: DuplexStream) -> BoxFuture<'static, ()>;
}

/// A server in the same program, reached with no socket and no process. This suits tests, as it
/// works under tokio's paused clock.
#[derive(Debug)]
#[doc(alias = "NewInProcessClient")]
pub struct InProcess(Io);

impl InProcess {
    /// Runs `server` in a task of its own for as long as the client is connected.
    pub fn new(server: impl InProcessServer) -> Self {
        Self(Io::dial(move || {
            let (ours, theirs) = tokio::io::duplex(BUFFER_SIZE);
            spawn_detached(server.serve(theirs));
            std::future::ready(Ok(ours))
        }))
    }
}

#[async_trait]
impl Transport for InProcess {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        self.0.start(inbox).await
    }

    async fn request(&self, request: Outgoing) -> Result<Response> {
        self.0.request(request).await
    }

    async fn send(&self, message: Outgoing) -> Result<()> {
        self.0.send(message).await
    }

    async fn close(&self) -> Result<()> {
        self.0.close().await
    }
}
