//! Decides which of a server's tools the hub offers: by the filter, the entry's rules and the pins.

pub mod pins;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use self::pins::{Fingerprint, Pins};
use super::lists::{Index, Listing, Named, Route};
use crate::config::EntryOptions;
use crate::config::pattern::matches;
use crate::error::{Error, Result};
use crate::protocol::{Tool, Visibility};

type Predicate = Arc<dyn Fn(&str, &Tool) -> bool + Send + Sync>;

/// Chooses the tools of a [`Hub`](super::Hub). One that is left out is neither listed nor called.
///
/// ```no_run
/// # use mcp_dial::hub::{Filter, Hub};
/// # fn run(hub: Hub) {
/// hub.set_filter(Filter::new().deny("github", "delete_*").keep(|_server, tool| {
///     tool.annotations.as_ref().is_some_and(|it| it.read_only_hint == Some(true))
/// }));
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Filter {
    allowed: Vec<(String, String)>,
    denied: Vec<(String, String)>,
    predicates: Vec<Predicate>,
}

impl Filter {
    /// A filter that leaves out nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers only the tools that match this or another `allow`. The patterns are for the server's
    /// name and the tool's own name. In them, `*` stands for any text and `?` for one character.
    pub fn allow(mut self, server: impl Into<String>, tool: impl Into<String>) -> Self {
        self.allowed.push((server.into(), tool.into()));
        self
    }

    /// Leaves out the tools that match, even if [`allow`](Self::allow) names them.
    pub fn deny(mut self, server: impl Into<String>, tool: impl Into<String>) -> Self {
        self.denied.push((server.into(), tool.into()));
        self
    }

    /// Leaves out each tool for which `predicate` is false. It gets the server's name and the tool
    /// under its own name, whenever a list or the filter changes. A clone of the hub in it
    /// keeps the hub alive.
    pub fn keep(mut self, predicate: impl Fn(&str, &Tool) -> bool + Send + Sync + 'static) -> Self {
        self.predicates.push(Arc::new(predicate));
        self
    }

    /// Leaves out the tools that MCP Apps [keeps from the model](Visibility).
    pub fn for_model(self) -> Self {
        self.keep(|_, tool| Visibility::of(tool).model)
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.allowed.extend(other.allowed);
        self.denied.extend(other.denied);
        self.predicates.extend(other.predicates);
    }

    fn admits(&self, server: &str, tool: &Tool) -> bool {
        let names =
            |rule: &(String, String)| matches(&rule.0, server) && matches(&rule.1, &tool.name);
        (self.allowed.is_empty() || self.allowed.iter().any(names))
            && !self.denied.iter().any(names)
            && self.predicates.iter().all(|holds| holds(server, tool))
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter")
            .field("allowed", &self.allowed)
            .field("denied", &self.denied)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub filter: Arc<Filter>,
    /// Without pins, no tool needs approval.
    pub pins: Option<Pins>,
}

/// A server's share of the merged lists.
#[derive(Clone, Default)]
pub(crate) struct Offer {
    /// Its tools are those that may be called.
    pub listing: Listing,
    pub withheld: Arc<[Withheld]>,
    pub is_pinned: bool,
}

/// The tools of a listing that a filter has let through.
#[derive(Clone)]
pub(crate) struct Admitted {
    filter: Weak<Filter>,
    /// An error if a predicate panicked.
    tools: Result<Arc<Index<Tool>>>,
}

impl Admitted {
    /// Runs the filter's predicates. They may use the hub, so the caller must hold no lock.
    pub fn new(filter: &Arc<Filter>, server: &str, listing: &Listing) -> Self {
        let admitted = listing.tools.iter().filter(|named| filter.admits(server, &named.item));
        let tools = catch_unwind(AssertUnwindSafe(|| Arc::new(admitted.cloned().collect())));
        Self { filter: Arc::downgrade(filter), tools: tools.map_err(Error::panicked) }
    }

    pub fn is_from(&self, filter: &Arc<Filter>) -> bool {
        self.filter.as_ptr() == Arc::as_ptr(filter)
    }

    /// The same tools, marked as due for filtering again.
    pub fn outdated(self) -> Self {
        Self { filter: Weak::new(), ..self }
    }
}

impl Default for Admitted {
    fn default() -> Self {
        Self { filter: Weak::new(), tools: Ok(Arc::default()) }
    }
}

impl Policy {
    /// Applies the entry's rules and the pins to the admitted tools. It runs none of the host's
    /// code.
    pub fn offer(
        &self,
        server: &str,
        options: Option<&EntryOptions>,
        listing: &Listing,
        admitted: &Admitted,
    ) -> Result<Offer> {
        let (admitted, mut withheld) = (admitted.tools.clone()?, Vec::new());
        let tools = admitted.iter().filter(|named| {
            let tool = &named.item;
            if options.is_some_and(|options| !options.allows_tool(&tool.name)) {
                return false;
            }
            let Some(pins) = &self.pins else { return true };
            let (approved, fingerprint) = (pins.get(server, &tool.name), Fingerprint::of(tool));
            let is_approved = approved == Some(&fingerprint);
            if !is_approved {
                let is_new = approved.is_none();
                withheld.push(Withheld { named: Arc::clone(named), fingerprint, is_new });
            }
            is_approved
        });
        let tools = Arc::new(tools.cloned().collect());
        Ok(Offer {
            listing: Listing { tools, ..listing.clone() },
            withheld: withheld.into(),
            is_pinned: self.pins.is_some(),
        })
    }
}

/// A tool that is neither listed nor called until it is [approved](super::Hub::approve).
#[derive(Debug, Clone)]
pub struct Withheld {
    named: Arc<Named<Tool>>,
    fingerprint: Fingerprint,
    is_new: bool,
}

impl Withheld {
    /// Its merged name.
    pub fn name(&self) -> &str {
        &self.named.merged_name
    }

    /// Its server and its own name.
    pub fn route(&self) -> &Route {
        &self.named.route
    }

    /// Its definition as the server sent it, to show to the user.
    pub fn tool(&self) -> &Tool {
        &self.named.item
    }

    /// The fingerprint of that definition.
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    /// Whether it has no pin. If it has one, it has changed since it was approved.
    pub fn is_new(&self) -> bool {
        self.is_new
    }
}
