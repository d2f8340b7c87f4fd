//! Runs a handler as a task.

use super::job::{End, Job};
use crate::protocol::{RpcError, keys, method};
use crate::server::events::{Event, Report};
use crate::server::frame::Frame;
use crate::server::outlet::Outlet;
use crate::server::running::{Running, Step};

/// Runs until the handler is done or the task is cancelled. `make_room` is given the size of the
/// result.
///
/// Only 2025-11-25 sends a task's reports to the session that started it. The task never waits for
/// that client, since another may be the one to finish it: progress and status are coalesced, and
/// log messages are dropped.
pub async fn run(
    job: &Job,
    mut running: Running,
    make_room: impl Fn(usize) -> Result<(), RpcError>,
) {
    let request = running.request().clone();
    let session = request.caller().session().filter(|_| !request.caller().is_modern());
    let outlet = || session?.outlet();
    let (mut changes, related) = (job.changes(), job.related());
    let mut unsent = Unsent::default();
    while changes.borrow().end.is_none() {
        tokio::select! {
            biased;
            Some(outlet) = with_room(outlet().filter(|_| unsent.any())) => unsent.flush(job, &outlet),
            _ = changes.changed() => unsent.status = true,
            step = running.next() => match step {
                Step::Event(Event::Report(Report::Status(message))) => job.set_message(message),
                Step::Event(Event::Report(report)) => {
                    let is_progress = matches!(report, Report::Progress(_));
                    if let Report::Progress(progress) = &report {
                        progress.message.iter().for_each(|it| job.set_message(it.clone()));
                    }
                    let frame = request.notification(report, Some((keys::RELATED_TASK, &related)));
                    if is_progress {
                        unsent.progress = frame.or(unsent.progress);
                    } else if let Some((frame, outlet)) = frame.zip(outlet().filter(Outlet::has_room)) {
                        outlet.push(frame);
                    }
                }
                Step::Event(Event::Question(question)) => job.ask(question),
                Step::Event(Event::BecomeTask(_)) => {}
                Step::Done(outcome) => {
                    // The last progress goes out before a waiter can send the result.
                    outlet().iter().for_each(|outlet| unsent.flush(job, outlet));
                    let outcome = outcome.and_then(|it| make_room(it.as_str().len()).map(|()| it));
                    job.end(outcome.map_or_else(End::Failed, End::Done));
                }
            },
        }
    }
    unsent.status = true;
    outlet().iter().for_each(|outlet| unsent.flush(job, outlet));
}

#[derive(Default)]
struct Unsent {
    progress: Option<Frame>,
    status: bool,
}

impl Unsent {
    fn any(&self) -> bool {
        self.status || self.progress.is_some()
    }

    fn flush(&mut self, job: &Job, outlet: &Outlet) {
        if let Some(progress) = self.progress.take() {
            outlet.push(progress);
        }
        if std::mem::take(&mut self.status)
            && let Ok(task) = serde_json::to_string(&job.describe_legacy())
        {
            outlet.push(Frame::notification(method::TASK_STATUS, Some(&task)));
        }
    }
}

async fn with_room(outlet: Option<Outlet>) -> Option<Outlet> {
    outlet.as_ref()?.room().await;
    outlet
}
