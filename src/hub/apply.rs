//! Changes a running hub by the difference to a config.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::editor::{Editor, Start};
use super::shared::Shared;
use super::table::Source;
use crate::config::{Entry, EntryOptions, HttpEntry, StdioEntry};
use crate::util::lock;

/// What [`Hub::apply`](super::Hub::apply) did. Each list has names of servers, in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// They were not in the hub.
    pub added: Vec<String>,
    /// They are not in the config, and are being closed.
    pub removed: Vec<String>,
    /// Their entries changed. Each finishes its calls and is closed. It is started again, unless it
    /// is now disabled or invalid.
    pub replaced: Vec<String>,
    /// Only their rules for tools or their other keys changed. They go on running.
    pub updated: Vec<String>,
    /// Nothing was done to them.
    pub unchanged: Vec<String>,
}

pub(crate) fn apply(shared: &Arc<Shared>, entries: BTreeMap<String, Entry>) -> Applied {
    let (editor, mut applied) = (Editor::new(shared), Applied::default());
    // Removing comes first, since it may free a prefix that another server needs.
    let is_gone = |server: &str, source: &Source| {
        matches!(source, Source::Entry(_)) && !entries.contains_key(server)
    };
    let table = lock(&shared.table);
    let gone = table.slots.iter().filter(|(server, slot)| is_gone(server, &slot.source));
    applied.removed = gone.map(|(server, _)| server.to_string()).collect();
    drop(table);
    for server in &applied.removed {
        editor.remove(server);
    }

    for (server, entry) in entries {
        let table = lock(&shared.table);
        let present = table.slots.get(server.as_str()).map(|slot| {
            let may_start = slot.task.is_none() && table.same_prefix(&server).is_none();
            (slot.source.clone(), may_start && entry.options().is_some())
        });
        drop(table);
        match &present {
            Some((Source::Entry(old), false)) if is_same(old, &entry) => {
                applied.unchanged.push(server)
            }
            Some((Source::Entry(old), false)) if is_same(&launch(old), &launch(&entry)) => {
                editor.update(&server, entry);
                applied.updated.push(server);
            }
            _ => {
                let source = Source::Entry(Arc::new(entry));
                editor.insert(server.as_str().into(), source, Start::WhenNeeded);
                if present.is_some() { &mut applied.replaced } else { &mut applied.added }
                    .push(server);
            }
        }
    }
    applied
}

fn is_same(old: &Entry, new: &Entry) -> bool {
    match (old, new) {
        (Entry::Stdio(old), Entry::Stdio(new)) => old == new,
        (Entry::Http(old), Entry::Http(new)) => old == new,
        (Entry::Disabled, Entry::Disabled) => true,
        (Entry::Invalid(old), Entry::Invalid(new)) => old.to_string() == new.to_string(),
        _ => false,
    }
}

/// The entry with only what a client is made from.
fn launch(entry: &Entry) -> Entry {
    let mut entry = entry.clone();
    if let Entry::Stdio(StdioEntry { options, .. }) | Entry::Http(HttpEntry { options, .. }) =
        &mut entry
    {
        let all = std::mem::take::<EntryOptions>(options);
        (options.startup_timeout, options.request_timeout) =
            (all.startup_timeout, all.request_timeout);
    }
    entry
}
