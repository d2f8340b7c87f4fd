//! Keeps a server's tasks, and runs their handlers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio_util::task::AbortOnDropHandle;

use super::Lifetime;
use super::job::{End, Job, Owner};
use crate::protocol::{RpcError, keys, method};
use crate::server::error::{internal_error, result_dropped};
use crate::server::message::budget::UNCOUNTED_BYTES;
use crate::server::message::output::{Frame, Outlet};
use crate::server::options::ServerOptions;
use crate::server::request::running::{Event, Report, Running, Step};
use crate::util::lock;

/// Tasks by id. Each runs, and then waits to expire, for as long as it is in here.
#[derive(Default)]
pub struct Tasks(Arc<Mutex<HashMap<String, Kept>>>);

type Kept = (Arc<Job>, AbortOnDropHandle<()>);

impl Tasks {
    pub fn find(&self, id: &str, owner: &Owner) -> Option<Arc<Job>> {
        lock(&self.0).get(id).map(|(job, _)| job.clone()).filter(|job| job.owner == *owner)
    }

    pub fn started_by(&self, session_id: u64) -> Vec<Arc<Job>> {
        let mut jobs: Vec<_> = lock(&self.0).values().map(|(job, _)| job.clone()).collect();
        jobs.retain(|job| job.session_id == session_id);
        jobs.sort_by_key(|job| job.created);
        jobs
    }

    /// At the limit, the task that was collected first makes room. A result that nobody has read
    /// stays, and the new task is refused.
    pub fn start(
        &self,
        job: Arc<Job>,
        running: Running,
        options: &ServerOptions,
        lifetime: &Lifetime,
    ) -> Result<(), RpcError> {
        let (limit, memory) = (options.max_tasks, options.buffer_limit());
        // Declared first so that it is dropped after the lock, since it may own a handler.
        let mut _evicted = None;
        let mut tasks = lock(&self.0);
        if tasks.len() >= limit {
            let first = first_spare(&tasks, |_| true).ok_or_else(|| {
                internal_error(format!("{limit} tasks are running or unread (max_tasks)"))
            })?;
            _evicted = tasks.remove(&first);
        }
        let (all, own) = (Arc::downgrade(&self.0), job.clone());
        let life = lifetime.spawn_background(async move {
            let make_room =
                |size| all.upgrade().map_or(Ok(()), |all| make_room(&all, size, memory));
            let run = async {
                run_task(&own, running, make_room).await;
                std::future::pending::<()>().await;
            };
            tokio::select! {
                () = run => {}
                () = own.expired() => {}
            }
            own.cancel();
            drop(all.upgrade().map(|all| lock(&all).remove(&own.id)));
        });
        tasks.insert(job.id.clone(), (job, life));
        Ok(())
    }

    pub fn clear(&self) {
        let all = std::mem::take(&mut *lock(&self.0));
        for (job, _) in all.values() {
            job.cancel();
        }
    }
}

/// Keeps the results of all tasks within `limit` bytes. Those that have been read go first.
fn make_room(
    all: &Mutex<HashMap<String, Kept>>,
    size: usize,
    limit: usize,
) -> Result<(), RpcError> {
    if size <= UNCOUNTED_BYTES {
        return Ok(());
    }
    let (mut evicted, mut tasks) = (Vec::new(), lock(all));
    while tasks.values().map(|(job, _)| job.result_size()).sum::<usize>() + size > limit {
        let full = || result_dropped(&format!("tasks may keep {limit} bytes (max_buffered_bytes)"));
        let first =
            first_spare(&tasks, |job| job.result_size() > UNCOUNTED_BYTES).ok_or_else(full)?;
        evicted.push(tasks.remove(&first));
    }
    Ok(())
}

fn first_spare(tasks: &HashMap<String, Kept>, is_wanted: impl Fn(&Job) -> bool) -> Option<String> {
    let wanted = tasks.values().filter(|(job, _)| is_wanted(job));
    wanted
        .filter_map(|(job, _)| Some((job.spare_since()?, &job.id)))
        .min()
        .map(|(_, id)| id.clone())
}

/// Runs until the handler is done or the task is cancelled. `make_room` is given the size of the
/// result.
///
/// Only 2025-11-25 sends a task's reports to the session that started it. The task never waits for
/// that client, since another may be the one to finish it: progress and status are coalesced, and
/// log messages are dropped.
async fn run_task(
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
                        progress.message.iter().for_each(|message| job.set_message(message.clone()));
                    }
                    let frame = request.notification(report, Some((keys::RELATED_TASK, &related)));
                    if is_progress {
                        unsent.progress = frame.or(unsent.progress);
                    } else if let Some((frame, outlet)) = frame.zip(outlet().filter(Outlet::has_room)) {
                        outlet.push(frame);
                    }
                }
                Step::Event(Event::Input(input)) => job.ask(input),
                Step::Event(Event::BecomeTask(_)) => {}
                Step::Done(outcome) => {
                    // The last progress goes out before a waiter can send the result.
                    outlet().iter().for_each(|outlet| unsent.flush(job, outlet));
                    let outcome = outcome.and_then(|result| make_room(result.as_str().len()).map(|()| result));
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
