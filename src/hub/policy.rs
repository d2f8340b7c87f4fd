//! From what a server has to what the hub offers of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::filter::Filter;
use super::index::{Named, Route};
use super::listing::Listing;
use super::pins::{Fingerprint, Pins};
use crate::config::EntryOptions;
use crate::error::{Error, Result};
use crate::protocol::Tool;

#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub filter: Filter,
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

impl Policy {
    /// Fails if a predicate of the filter panics.
    pub fn offer(
        &self,
        server: &str,
        options: Option<&EntryOptions>,
        listing: &Listing,
    ) -> Result<Offer> {
        catch_unwind(AssertUnwindSafe(|| self.select(server, options, listing)))
            .map_err(Error::panicked)
    }

    fn select(&self, server: &str, options: Option<&EntryOptions>, listing: &Listing) -> Offer {
        let mut withheld = Vec::new();
        let tools = listing.tools.iter().filter(|named| {
            let tool = &named.item;
            if !options.is_none_or(|it| it.allows_tool(&tool.name))
                || !self.filter.admits(server, tool)
            {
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
        Offer {
            listing: Listing { tools, ..listing.clone() },
            withheld: withheld.into(),
            is_pinned: self.pins.is_some(),
        }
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
