//! Runs the calls of one message, side by side where that cannot change what they do.

use std::pin::pin;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::source::ToolSource;
use super::turn::{Outcome, ToolCall};
use crate::error::{Error, ErrorKind};

/// A call that has not finished.
struct Job<'a> {
    index: usize,
    call: &'a ToolCall,
    /// `None` may be any server.
    server: Option<String>,
    has_started: bool,
}

impl Job<'_> {
    fn may_share_server(&self, other: &Self) -> bool {
        !matches!((&self.server, &other.server), (Some(own), Some(other)) if own != other)
    }

    fn must_wait_for(&self, earlier: &Self) -> bool {
        self.may_share_server(earlier) && !(self.call.is_read_only() && earlier.call.is_read_only())
    }
}

/// Gives an outcome for every call, in order. When `stop` ends, the calls under way are dropped.
pub(super) async fn run<'a, F: Future<Output = Outcome>>(
    calls: &'a [ToolCall],
    concurrency: usize,
    source: &dyn ToolSource,
    execute: impl Fn(&'a ToolCall) -> F,
    stop: impl Future,
) -> Vec<Outcome> {
    let (mut jobs, mut outcomes) = (Vec::new(), Vec::new());
    for (index, call) in calls.iter().enumerate() {
        match call.problem() {
            // It runs no tool, so it ends at once, and a denial stays one in a stopped turn.
            Some(_) => outcomes.push((index, execute(call).await)),
            None => {
                let server = source.server_of(call.tool_name());
                jobs.push(Job { index, call, server, has_started: false });
            }
        }
    }
    let work = async {
        let mut running = FuturesUnordered::new();
        loop {
            for at in 0..jobs.len() {
                let (earlier, rest) = jobs.split_at_mut(at);
                let Some(job) = rest.first_mut().filter(|_| running.len() < concurrency) else {
                    break;
                };
                if !job.has_started && !earlier.iter().any(|other| job.must_wait_for(other)) {
                    job.has_started = true;
                    let (index, outcome) = (job.index, execute(job.call));
                    running.push(async move { (index, outcome.await) });
                }
            }
            let Some((index, outcome)) = running.next().await else { return };
            let Some(at) = jobs.iter().position(|job| job.index == index) else { return };
            let ended = jobs.remove(at);
            // The client reports a restart to one call. The model wrote the next ones before it
            // knew, so a `delete` among them would run outside its transaction.
            if outcome.result.as_ref().is_err_and(has_lost_state) {
                let is_stale = |job: &mut Job| {
                    !job.has_started && !job.call.is_read_only() && job.may_share_server(&ended)
                };
                let error = Error::new(
                    ErrorKind::Restarted,
                    "an earlier call found that the server has lost its state",
                );
                let stale = jobs.extract_if(.., is_stale);
                outcomes.extend(
                    stale.map(|job| (job.index, Outcome::new(job.call, Err(error.clone())))),
                );
            }
            outcomes.push((index, outcome));
        }
    };
    tokio::select! {
        biased;
        _ = pin!(stop) => {}
        () = work => {}
    }
    outcomes.extend(
        jobs.iter().map(|job| (job.index, Outcome::interrupted(job.call, job.has_started))),
    );
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn has_lost_state(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Restarted | ErrorKind::ConnectionLost | ErrorKind::SessionExpired
    )
}
