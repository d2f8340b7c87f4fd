//! Watches over one run of a child: reports how it died, or ends it step by step.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{FusedFuture, FutureExt, join, maybe_done};
use tokio::process::ChildStderr;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

use super::output::Output;
use super::platform::Tree;
use super::process::Pipes;
use crate::error::{Error, ErrorKind};
use crate::transport::Inbox;
use crate::transport::pipe::{DRAIN_TIME, Pipe};
use crate::util::{spawn, spawn_on};

/// A live child. Dropping this ends it in the background.
pub(super) struct Running {
    pub pipe: Pipe,
    pub process_id: Option<u32>,
    pub output: Arc<Output>,
    _stop_on_drop: oneshot::Sender<()>,
}

impl Running {
    pub fn start(
        (tree, (stdin, stdout, stderr)): (Tree, Pipes),
        output: Output,
        shutdown_timeout: Duration,
        inbox: Inbox,
        ended: DropGuard,
    ) -> Self {
        let (process_id, output) = (tree.id(), Arc::new(output));
        inbox.note_secrets(&output.secrets);
        let (pipe, pump) = Pipe::open(inbox, output.watch_stdout(stdout), stdin);
        let (_stop_on_drop, stop) = oneshot::channel();
        let guard = pipe.multiplexer.fail_on_drop();
        let supervisor = Supervisor {
            tree,
            pipe: pipe.clone(),
            pump: spawn(pump.map(drop)),
            output: output.clone(),
            step: shutdown_timeout / 2,
        };
        spawn_on(&Handle::current(), async move {
            let _guards = (guard, ended);
            supervisor.run(stderr, stop).await;
        });
        Self { pipe, process_id, output, _stop_on_drop }
    }
}

struct Supervisor {
    tree: Tree,
    pipe: Pipe,
    /// Moves the messages, and finishes when the child's standard output ends.
    pump: AbortOnDropHandle<()>,
    output: Arc<Output>,
    /// How long the child gets after each request to end.
    step: Duration,
}

impl Supervisor {
    async fn run(self, stderr: ChildStderr, stop: oneshot::Receiver<()>) {
        let Self { mut tree, pipe, mut pump, output, step } = self;
        let mut pump = maybe_done(&mut pump);
        let mut stderr = pin!(maybe_done(output.drain_stderr(stderr)));
        let died = tokio::select! {
            biased;
            _ = stop => false,
            () = &mut pump => true,
            _ = meanwhile(&mut stderr, tree.exited()) => true,
        };
        // Boxed, so that a child that is merely running holds no memory for its end.
        Box::pin(async {
            if died {
                let status = timeout(DRAIN_TIME, tree.exited()).await.ok().flatten();
                // A descendant may be holding the pipes open.
                tree.kill().await;
                let _ = timeout(DRAIN_TIME, join(&mut pump, &mut stderr)).await;
                pipe.multiplexer.fail(death_report(&output, status));
            } else {
                tree.note_descendants().await;
                // The end of its input is the signal to end.
                pipe.close();
                let _ = timeout(step, meanwhile(&mut stderr, tree.exited())).await;
                if tree.terminate().await {
                    // A launcher may go at once, while the server behind it is still cleaning up.
                    let ended = join(tree.terminated(), &mut pump);
                    let _ = timeout(step, meanwhile(&mut stderr, ended)).await;
                    tree.kill().await;
                }
            }
            let _ = timeout(DRAIN_TIME, meanwhile(&mut stderr, tree.exited())).await;
            tree.release().await;
        })
        .await;
    }
}

/// Waits for `main`, and keeps `side` going until then.
async fn meanwhile<T>(side: &mut (impl FusedFuture + Unpin), main: impl Future<Output = T>) -> T {
    let mut main = pin!(main);
    poll_fn(|cx| {
        let _ = side.poll_unpin(cx);
        main.as_mut().poll(cx)
    })
    .await
}

fn death_report(output: &Output, status: Option<std::process::ExitStatus>) -> Error {
    let program = &output.program;
    let what = match status {
        Some(status) => format!("`{program}` ended ({status})"),
        None => format!("`{program}` closed its standard input or output"),
    };
    output.quote().into_iter().fold(Error::new(ErrorKind::ConnectionLost, what), Error::and)
}
