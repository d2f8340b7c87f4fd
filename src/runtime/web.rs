//! The part of tokio's API that the client uses, on JavaScript's event loop.
//!
//! JavaScript's values are not `Send`. There is only one thread, so `SendWrapper` can hold them.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use futures::FutureExt;
pub(crate) use futures::future::AbortHandle;
use futures::future::{Either, abortable, select};
use gloo_timers::future::TimeoutFuture;
use send_wrapper::SendWrapper;
use tokio::sync::oneshot;
pub(crate) use web_time::Instant;

use crate::util::later;

/// `setTimeout` fires at once for any longer wait.
const LONGEST_TIMER_MS: u32 = i32::MAX as u32;

pub(crate) fn wall_clock() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(js_sys::Date::now() as u64)
}

pub(crate) async fn sleep_until(deadline: Instant) {
    // Browsers round their clock, so a timer may fire before the deadline seems to have come.
    while let wait = deadline.saturating_duration_since(Instant::now())
        && !wait.is_zero()
    {
        let milliseconds = wait.as_nanos().div_ceil(1_000_000).min(LONGEST_TIMER_MS.into());
        SendWrapper::new(TimeoutFuture::new(milliseconds as u32)).await;
    }
}

pub(crate) fn sleep(wait: Duration) -> impl Future<Output = ()> {
    sleep_until(later(Instant::now(), wait))
}

pub(crate) struct Elapsed;

pub(crate) async fn timeout_at<T>(
    deadline: Instant,
    work: impl Future<Output = T>,
) -> Result<T, Elapsed> {
    match select(pin!(work), pin!(sleep_until(deadline))).await {
        Either::Left((output, _)) => Ok(output),
        Either::Right(_) => Err(Elapsed),
    }
}

pub(crate) fn timeout<T>(
    limit: Duration,
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T, Elapsed>> {
    timeout_at(later(Instant::now(), limit), work)
}

/// The event loop, which is always there.
#[derive(Clone)]
pub(crate) struct Handle;

impl Handle {
    pub fn current() -> Self {
        Self
    }

    pub fn try_current() -> Result<Self, Infallible> {
        Ok(Self)
    }

    pub fn enter(&self) {}

    pub fn spawn<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> JoinHandle<T> {
        let (send, output) = oneshot::channel();
        let (task, abort) = abortable(task.map(|output| drop(send.send(output))));
        wasm_bindgen_futures::spawn_local(task.map(drop));
        JoinHandle { output, abort }
    }
}

pub(crate) fn spawn_detached<T: 'static>(task: impl Future<Output = T> + 'static) -> JoinHandle<T> {
    Handle.spawn(task)
}

/// There is no other thread, so `work` runs on this one.
pub(crate) fn spawn_blocking<T: 'static>(work: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    Handle.spawn(async { work() })
}

#[derive(Debug)]
pub(crate) struct JoinHandle<T> {
    output: oneshot::Receiver<T>,
    abort: AbortHandle,
}

impl<T> JoinHandle<T> {
    pub fn abort_handle(&self) -> AbortHandle {
        self.abort.clone()
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, oneshot::error::RecvError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.output.poll_unpin(cx)
    }
}

#[derive(Debug)]
pub(crate) struct AbortOnDropHandle<T>(JoinHandle<T>);

impl<T> AbortOnDropHandle<T> {
    pub fn new(task: JoinHandle<T>) -> Self {
        Self(task)
    }
}

impl<T> Future for AbortOnDropHandle<T> {
    type Output = <JoinHandle<T> as Future>::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx)
    }
}

impl<T> Drop for AbortOnDropHandle<T> {
    fn drop(&mut self) {
        self.0.abort.abort();
    }
}
