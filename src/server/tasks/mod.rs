//! Calls that outlive their request, in both dialects.

mod job;
mod methods;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use job::Job;

use super::Registry;
use super::caller::Caller;
use super::incoming::internal_error;
use super::link::Link;
use super::session::Session;
use super::tool::Running;
use crate::protocol::{RpcError, Task};
use crate::util::{Background, lock};

/// A server's tasks by id. Each runs, and then waits to expire, for as long as it is in here.
#[derive(Default)]
pub struct Tasks(Arc<Mutex<HashMap<String, Kept>>>);

type Kept = (Arc<Job>, Background);

impl Tasks {
    /// A task is known only to callers with the registry that it was started from.
    pub fn find(&self, id: &str, registry: &Registry) -> Option<Arc<Job>> {
        lock(&self.0).get(id).map(|(job, _)| job.clone()).filter(|job| job.registry.is(registry))
    }

    pub fn clear(&self) {
        let all = std::mem::take(&mut *lock(&self.0));
        for (job, _) in all.values() {
            job.cancel();
        }
    }

    fn started_by(&self, session: &Arc<Session>) -> Vec<Arc<Job>> {
        let mut jobs: Vec<_> = lock(&self.0).values().map(|(job, _)| job.clone()).collect();
        jobs.retain(|job| job.session.as_ptr() == Arc::as_ptr(session));
        jobs.sort_by_key(|job| job.created);
        jobs
    }

    /// Gives the task as it is before its first step.
    fn start(&self, running: Running, link: &Link, caller: Arc<Caller>) -> Result<Task, RpcError> {
        let job = Arc::new(Job::new(link).map_err(internal_error)?);
        let seed = job.describe(&caller);
        let (limit, ttl) = (link.server.options.max_tasks, link.server.options.task_ttl);
        let mut tasks = lock(&self.0);
        // Dropped after the lock, like everything that may own a handler.
        let mut evicted = None;
        if tasks.len() >= limit {
            let over = tasks.values().map(|(job, _)| job).filter(|job| job.is_over());
            let oldest = over.min_by_key(|job| job.created).map(|job| job.id.clone());
            let full = || internal_error(format!("{limit} tasks are running (max_tasks)"));
            evicted = tasks.remove(&oldest.ok_or_else(full)?);
        }
        let (all, own) = (Arc::downgrade(&self.0), job.clone());
        let life = Background::spawn(async move {
            let run = async {
                own.run(running, &caller).await;
                drop(caller);
                std::future::pending::<()>().await;
            };
            let _ = tokio::time::timeout(ttl, run).await;
            own.cancel();
            drop(all.upgrade().map(|all| lock(&all).remove(&own.id)));
        });
        tasks.insert(job.id.clone(), (job, life));
        drop((tasks, evicted));
        Ok(seed)
    }
}
