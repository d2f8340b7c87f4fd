//! Watches over one run of a child: reports how it died, or ends it step by step.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{FutureExt, maybe_done};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::process::{Program, Tree};
use super::stderr::Stderr;
use crate::error::{Error, ErrorKind, Result};
use crate::transport::pipe::{LAST_WORDS, Pipe};
use crate::transport::{Inbox, Multiplexer};
use crate::util::Background;

/// A live child. Dropping this ends it in the background.
pub(super) struct Running {
    pub pipe: Pipe,
    pub process_id: Option<u32>,
    stop_on_drop: oneshot::Sender<()>,
    supervisor: JoinHandle<()>,
}

impl Running {
    pub fn start(
        program: &Program,
        stderr: Arc<Stderr>,
        shutdown_timeout: Duration,
        inbox: Inbox,
    ) -> Result<Self> {
        let (tree, (input, output, errors)) = program.spawn()?;
        let process_id = tree.id();
        let (pipe, pump) = Pipe::open(inbox, output, input);
        let (stop_on_drop, stop) = oneshot::channel();
        let guard = pipe.multiplexer.fail_on_drop();
        let supervisor = Supervisor {
            tree,
            multiplexer: pipe.multiplexer.clone(),
            pump: Background::spawn(pump),
            drain: Background::spawn(stderr.clone().drain(errors)),
            stderr,
        };
        let supervisor =
            tokio::spawn(supervisor.run(stop, shutdown_timeout / 2).map(|()| drop(guard)));
        Ok(Self { pipe, process_id, stop_on_drop, supervisor })
    }

    pub async fn stop(self) {
        self.pipe.multiplexer.fail(Error::closed());
        drop((self.pipe, self.stop_on_drop));
        let _ = self.supervisor.await;
    }
}

struct Supervisor {
    tree: Tree,
    multiplexer: Multiplexer,
    pump: Background<Error>,
    drain: Background,
    stderr: Arc<Stderr>,
}

impl Supervisor {
    async fn run(mut self, stop: oneshot::Receiver<()>, step: Duration) {
        let mut output_ended = maybe_done((&mut self.pump.0).map(drop));
        let died = tokio::select! {
            () = &mut output_ended => true,
            _ = self.tree.exited() => true,
            _ = stop => false,
        };
        if died {
            let status = timeout(LAST_WORDS, self.tree.exited()).await.ok().flatten();
            // A descendant may be holding the pipes open.
            self.tree.kill();
            let last_words = async { tokio::join!(&mut output_ended, &mut self.drain.0) };
            let _ = timeout(LAST_WORDS, last_words).await;
            self.multiplexer.fail(obituary(&self.stderr, status));
        } else {
            // Its input has closed, which is the signal to end.
            let _ = timeout(step, self.tree.exited()).await;
            self.tree.terminate();
            // A launcher may go at once, while the server behind it is still cleaning up.
            let all_gone = async { tokio::join!(self.tree.exited(), &mut output_ended) };
            let _ = timeout(step, all_gone).await;
            self.tree.kill();
        }
        let _ = timeout(LAST_WORDS, self.tree.exited()).await;
    }
}

fn obituary(stderr: &Stderr, status: Option<std::process::ExitStatus>) -> Error {
    let program = &stderr.program;
    let what = match status {
        Some(status) => format!("`{program}` ended ({status})"),
        None => format!("`{program}` closed its standard input or output"),
    };
    let error = Error::new(ErrorKind::ConnectionLost, what);
    match stderr.tail() {
        tail if tail.is_empty() => error,
        tail => error.and(format_args!("its standard error ends with:{tail}")),
    }
}
