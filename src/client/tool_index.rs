//! What calls need to know about tools. Every listing feeds it, apart from the cache.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::scope::Scope;
use crate::connection::Link;
use crate::error::{Result, excerpt};
use crate::protocol::{ListToolsResult, TaskSupport, Tool};
use crate::util::lock;
use crate::wire::headers::Mirror;

#[derive(Default)]
pub(super) struct ToolIndex {
    /// Only the tools that need anything special are here.
    traits: Mutex<BTreeMap<String, Arc<Traits>>>,
    /// Counts the changes to the list; and that count plus one, as of the last whole listing.
    changes: AtomicU64,
    listed: AtomicU64,
    listing: tokio::sync::Mutex<()>,
}

pub(super) struct Traits {
    pub mirrors: Vec<Mirror>,
    pub task_support: Option<TaskSupport>,
    /// Present only if results are to be checked against it.
    #[cfg(feature = "validate")]
    pub output: Option<super::output_schema::OutputSchema>,
}

impl ToolIndex {
    pub fn get(&self, name: &str) -> Option<Arc<Traits>> {
        lock(&self.traits).get(name).cloned()
    }

    pub fn mark_stale(&self) {
        self.changes.fetch_add(1, SeqCst);
    }

    pub fn is_current(&self) -> bool {
        self.listed.load(SeqCst) > self.changes.load(SeqCst)
    }
}

impl Scope {
    /// Notes the tools of a page, and takes out those that a client must reject.
    pub fn index_tools(&self, tools: &mut Vec<Tool>, link: &Link) {
        let connection = self.connection();
        let mirrored = link.era.mirrors_arguments(connection.transport.properties());
        tools.retain(|tool| {
            let mirrors =
                if mirrored { Mirror::find_all(&tool.input_schema) } else { Ok(Vec::new()) };
            let mirrors = match mirrors {
                Ok(mirrors) => mirrors,
                Err(reason) => {
                    tracing::warn!(
                        tool = excerpt(&tool.name),
                        reason = excerpt(&reason),
                        "left out a tool"
                    );
                    return false;
                }
            };
            let task_support = tool.execution.as_ref().and_then(|e| e.task_support.clone());
            let task_support = task_support.filter(|support| *support != TaskSupport::Forbidden);
            let output =
                tool.output_schema.as_ref().filter(|_| connection.settings.validate_output);
            let mut index = lock(&self.core.tools.traits);
            if mirrors.is_empty() && task_support.is_none() && output.is_none() {
                index.remove(&tool.name);
            } else {
                let traits = Traits {
                    mirrors,
                    task_support,
                    #[cfg(feature = "validate")]
                    output: output.cloned().map(super::output_schema::OutputSchema::new),
                };
                index.insert(tool.name.clone(), Arc::new(traits));
            }
            true
        });
    }

    pub async fn all_tools(&self, fresh: bool) -> Result<Vec<Tool>> {
        let index = &self.core.tools;
        self.link().await?;
        let changes = index.changes.load(SeqCst);
        let tools = self.all_pages::<ListToolsResult>(fresh).await?;
        index.listed.fetch_max(changes + 1, SeqCst);
        let mut traits = lock(&index.traits);
        // With credentials of its own, a call may see only some of the tools.
        if !traits.is_empty() && self.identity().is_some() {
            let names: HashSet<&str> = tools.iter().map(|tool| tool.name.as_str()).collect();
            traits.retain(|name, _| names.contains(name.as_str()));
        }
        drop(traits);
        Ok(tools)
    }

    /// Lists the tools, unless another call has just done so.
    pub async fn ensure_listed(&self) -> Result<()> {
        let _only_one = self.core.tools.listing.lock().await;
        if !self.core.tools.is_current() {
            self.all_tools(false).await?;
        }
        Ok(())
    }
}
