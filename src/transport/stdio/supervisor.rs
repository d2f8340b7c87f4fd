//! Watches over one run of a child: reports how it died, or ends it step by step.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use futures::future::{FusedFuture, FutureExt, join, maybe_done};
use tokio::process::ChildStderr;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

use super::process::{Pipes, Tree};
use super::stderr::Stderr;
use crate::error::{Error, ErrorKind};
use crate::transport::Inbox;
use crate::transport::pipe::{DRAIN_TIME, Pipe};
use crate::util::{spawn, spawn_on};
use crate::wire::Secrets;

/// A live child. Dropping this ends it in the background.
pub(super) struct Running {
    pub pipe: Pipe,
    pub process_id: Option<u32>,
    pub secrets: Secrets,
    _stop_on_drop: oneshot::Sender<()>,
}

impl Running {
    pub fn start(
        (tree, (input, output, errors)): (Tree, Pipes),
        stderr: Stderr,
        shutdown_timeout: Duration,
        inbox: Inbox,
        ended: DropGuard,
    ) -> Self {
        let (process_id, secrets) = (tree.id(), stderr.secrets.clone());
        inbox.note_secrets(&secrets);
        let (pipe, pump) = Pipe::open(inbox, output, input);
        let (_stop_on_drop, stop) = oneshot::channel();
        let guard = pipe.multiplexer.fail_on_drop();
        let supervisor = Supervisor {
            tree,
            pipe: pipe.clone(),
            output: spawn(pump.map(drop)),
            stderr,
            step: shutdown_timeout / 2,
        };
        spawn_on(&Handle::current(), async move {
            let _guards = (guard, ended);
            supervisor.run(errors, stop).await;
        });
        Self { pipe, process_id, secrets, _stop_on_drop }
    }
}

struct Supervisor {
    tree: Tree,
    pipe: Pipe,
    output: AbortOnDropHandle<()>,
    stderr: Stderr,
    /// How long the child gets after each request to end.
    step: Duration,
}

impl Supervisor {
    async fn run(self, errors: ChildStderr, stop: oneshot::Receiver<()>) {
        let Self { mut tree, pipe, mut output, stderr, step } = self;
        let mut output = maybe_done(&mut output);
        let mut errors = pin!(maybe_done(stderr.drain(errors)));
        let died = tokio::select! {
            biased;
            _ = stop => false,
            () = &mut output => true,
            _ = meanwhile(&mut errors, tree.exited()) => true,
        };
        if died {
            let status = timeout(DRAIN_TIME, tree.exited()).await.ok().flatten();
            // A descendant may be holding the pipes open.
            tree.kill();
            let _ = timeout(DRAIN_TIME, join(&mut output, &mut errors)).await;
            pipe.multiplexer.fail(death_report(&stderr, status));
        } else {
            // The end of its input is the signal to end.
            pipe.close();
            let _ = timeout(step, meanwhile(&mut errors, tree.exited())).await;
            if !tree.terminate() {
                return;
            }
            // A launcher may go at once, while the server behind it is still cleaning up.
            let _ = timeout(step, meanwhile(&mut errors, join(tree.exited(), &mut output))).await;
            tree.kill();
        }
        let _ = timeout(DRAIN_TIME, meanwhile(&mut errors, tree.exited())).await;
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

fn death_report(stderr: &Stderr, status: Option<std::process::ExitStatus>) -> Error {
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
