//! What calls need to know about tools. Every listing feeds it, apart from the cache.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::connection::Effect;
use crate::error::{Result, excerpt};
use crate::protocol::{TaskSupport, Tool};
use crate::runtime::Instant;
use crate::util::{later, lock};
use crate::wire::headers::Mirror;

#[derive(Default)]
pub(super) struct ToolIndex {
    state: Mutex<IndexState>,
    /// Locked by the call that lists for all. It holds when the last such listing ended, and how.
    pub last_listing: tokio::sync::Mutex<Option<(Instant, Result<()>)>>,
}

#[derive(Default)]
struct IndexState {
    /// Only the tools that need anything special are here.
    tools: BTreeMap<String, Arc<ToolInfo>>,
    /// Counts the changes to the list.
    changes: u64,
    /// That count as of the last whole listing.
    listed: Option<u64>,
    /// When the listing's `ttlMs` ends, if it gave one.
    expires: Option<Instant>,
}

pub(super) struct ToolInfo {
    pub mirrors: Vec<Mirror>,
    pub task_support: Option<TaskSupport>,
    pub effect: Effect,
    /// Present only if results are to be checked against it.
    #[cfg(feature = "validate")]
    pub output: Option<super::output_schema::OutputSchema>,
}

/// The arguments that a tool wants in headers, or `None` if a client must reject the tool.
pub(super) fn mirrors_of(tool: &Tool) -> Option<Vec<Mirror>> {
    let warn = |reason: &String| {
        tracing::warn!(tool = excerpt(&tool.name), reason = excerpt(reason), "left out a tool");
    };
    Mirror::find_all(&tool.input_schema).inspect_err(warn).ok()
}

impl ToolIndex {
    pub fn get(&self, name: &str) -> Option<Arc<ToolInfo>> {
        lock(&self.state).tools.get(name).cloned()
    }

    pub fn note(&self, tool: &Tool, mirrors: Vec<Mirror>, validates: bool, is_legacy: bool) {
        let task_support = tool.execution.as_ref().and_then(|it| it.task_support.clone());
        let task_support = task_support.filter(|support| *support != TaskSupport::Forbidden);
        let output = tool.output_schema.as_ref().filter(|_| validates);
        // Only a legacy server has a session to lose.
        let effect = match tool.annotations.as_ref().filter(|_| is_legacy) {
            Some(hints) if hints.read_only_hint == Some(true) => Effect::ReadOnly,
            Some(hints) if hints.destructive_hint == Some(true) => Effect::Destructive,
            _ => Effect::Unknown,
        };
        let tools = &mut lock(&self.state).tools;
        if mirrors.is_empty()
            && task_support.is_none()
            && output.is_none()
            && effect == Effect::Unknown
        {
            tools.remove(&tool.name);
            return;
        }
        let info = ToolInfo {
            mirrors,
            task_support,
            effect,
            // An unchanged schema is not compiled again.
            #[cfg(feature = "validate")]
            output: output.map(|schema| {
                let known = tools.get(&tool.name).and_then(|it| it.output.clone());
                known.filter(|it| it.is(schema)).unwrap_or_else(|| schema.clone().into())
            }),
        };
        tools.insert(tool.name.clone(), Arc::new(info));
    }

    /// Notes the `ttlMs` of a page that has just come from the server.
    pub fn note_ttl(&self, is_first_page: bool, ttl: Option<Duration>) {
        let mut state = lock(&self.state);
        let so_far = state.expires.filter(|_| !is_first_page);
        state.expires = so_far.into_iter().chain(ttl.map(|ttl| later(Instant::now(), ttl))).min();
    }

    /// Take this before a whole listing, for [`listed`](Self::listed).
    pub fn changes(&self) -> u64 {
        lock(&self.state).changes
    }

    /// With `all`, the tools that are not among them are forgotten.
    pub fn listed(&self, changes: u64, all: Option<&[Tool]>) {
        let mut state = lock(&self.state);
        state.listed = state.listed.max(Some(changes));
        if let Some(all) = all.filter(|_| !state.tools.is_empty()) {
            let names: HashSet<&str> = all.iter().map(|tool| tool.name.as_str()).collect();
            state.tools.retain(|name, _| names.contains(name.as_str()));
        }
    }

    pub fn mark_stale(&self) {
        lock(&self.state).changes += 1;
    }

    pub fn is_current(&self) -> bool {
        let state = lock(&self.state);
        state.listed == Some(state.changes) && state.expires.is_none_or(|at| Instant::now() < at)
    }
}
