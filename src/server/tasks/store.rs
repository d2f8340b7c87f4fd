//! The tasks that a server keeps.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio_util::task::AbortOnDropHandle;

use super::job::{Job, Owner};
use super::run::run;
use crate::protocol::RpcError;
use crate::server::errors::internal_error;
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
        let (limit, ttl) = (options.max_tasks, options.task_ttl);
        // Declared first so that it is dropped after the lock, since it may own a handler.
        let mut _evicted = None;
        let mut tasks = lock(&self.0);
        if tasks.len() >= limit {
            let collected =
                tasks.iter().filter_map(|(id, (job, _))| Some((job.collected.get()?, id)));
            let first = collected.min().map(|(_, id)| id.clone()).ok_or_else(|| {
                internal_error(format!("{limit} tasks are running or unread (max_tasks)"))
            })?;
            _evicted = tasks.remove(&first);
        }
        let (all, own) = (Arc::downgrade(&self.0), job.clone());
        let life = lifetime.spawn_background(async move {
            let run = async {
                run(&own, running).await;
                std::future::pending::<()>().await;
            };
            let _ = tokio::time::timeout(ttl, run).await;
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
