use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

use super::outbox::Writer;
use super::pipe::{Pipe, ended};
use super::while_started::WhileStarted;
use super::{Inbox, Outgoing, Response, Transport};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{AbortOnDropHandle, timeout};
use crate::util::{lock, spawn};

/// How long the other side gets to read what is left and hang up.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

type Halves = (Box<dyn AsyncRead + Send + Unpin>, Writer);

/// The stdio framing, one message per line, over any byte stream.
///
/// ```no_run
/// # async fn run() -> mcp_dial::Result<()> {
/// use mcp_dial::{Client, Io};
/// use tokio::net::TcpStream;
///
/// let client = Client::connect(Io::dial(|| TcpStream::connect("127.0.0.1:9000"))).await?;
/// # Ok(()) }
/// ```
pub struct Io {
    open: Box<dyn Fn() -> BoxFuture<'static, Result<Halves>> + Send + Sync>,
    running: WhileStarted<(Pipe, AbortOnDropHandle<()>)>,
}

impl Io {
    /// Uses a stream that is open already. Once that ends, the client cannot reconnect.
    pub fn new(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let halves: Mutex<Option<Halves>> = Mutex::new(Some((Box::new(reader), Box::new(writer))));
        let open = move || {
            let ended = || Error::closed().and("its stream has ended, and `Io::new` has no other");
            std::future::ready(lock(&halves).take().ok_or_else(ended)).boxed()
        };
        Self { open: Box::new(open), running: WhileStarted::default() }
    }

    /// Opens a stream by calling `dial`, at first and again whenever the stream was lost.
    pub fn dial<F, S>(dial: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        let split = |stream: S| -> Halves {
            let (reader, writer) = tokio::io::split(stream);
            (Box::new(reader), Box::new(writer))
        };
        let refused = |cause: io::Error| {
            Error::caused_by(ErrorKind::Connect, "cannot open the stream", cause)
        };
        let open = move || dial().map(move |stream| stream.map(split).map_err(refused)).boxed();
        Self { open: Box::new(open), running: WhileStarted::default() }
    }
}

#[async_trait]
impl Transport for Io {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        self.running.take().inspect(|(old, _)| old.replace());
        let (reader, writer) = (self.open)().await?;
        let (pipe, pump) = Pipe::open(inbox, reader, writer);
        let (multiplexer, guard) = (pipe.multiplexer.clone(), pipe.multiplexer.fail_on_drop());
        let pump = spawn(async move {
            let _guard = guard;
            multiplexer.fail(match pump.await {
                Ok(()) => ended(),
                Err(cause) => {
                    Error::caused_by(ErrorKind::ConnectionLost, "the connection broke", cause)
                }
            });
        });
        self.running.set((pipe, pump));
        Ok(())
    }

    async fn request(&self, request: Outgoing) -> Result<Response> {
        self.running.get(|(pipe, _)| pipe.clone())?.request(&request).await
    }

    async fn send(&self, message: Outgoing) -> Result<()> {
        self.running.get(|(pipe, _)| pipe.clone())?.send(&message).await
    }

    async fn close(&self) -> Result<()> {
        if let Some((pipe, pump)) = self.running.take() {
            pipe.close();
            let _ = timeout(CLOSE_TIMEOUT, pump).await;
        }
        Ok(())
    }
}

impl fmt::Debug for Io {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Io").finish_non_exhaustive()
    }
}
