//! The tasks that a server keeps.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio_util::task::AbortOnDropHandle;

use super::job::{Job, Owner};
use super::run::run;
use crate::protocol::RpcError;
use crate::server::budget::UNCOUNTED_BYTES;
use crate::server::errors::{internal_error, result_dropped};
use crate::server::options::ServerOptions;
use crate::server::running::Running;
use crate::server::shutdown::Lifetime;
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
                run(&own, running, make_room).await;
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
