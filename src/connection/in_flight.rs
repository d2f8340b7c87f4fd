//! One message that has been handed to the transport and is not yet settled.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use scopeguard::guard;
use tokio_util::sync::CancellationToken;

use super::call::CallState;
use super::time::Pauses;
use crate::transport::{Inbox, Pause, Pending};
use crate::wire::mapped::{self, LARGE_MESSAGE};

pub(super) struct InFlight {
    pub call: Arc<CallState>,
    pub pauses: Pauses,
    /// Made only when needed, which for most requests is never.
    abandoned: OnceLock<CancellationToken>,
}

impl InFlight {
    pub fn new(call: &Arc<CallState>) -> Arc<Self> {
        Arc::new(Self { call: call.clone(), pauses: Pauses::default(), abandoned: OnceLock::new() })
    }

    /// The request whose own stream `inbox` reads.
    pub fn of(inbox: &Inbox) -> Option<Arc<Self>> {
        let pending: Arc<dyn Any + Send + Sync> = inbox.pending.clone()?;
        pending.downcast().ok()
    }

    pub fn pause(self: Arc<Self>) -> Pause {
        let began = self.pauses.begin();
        self.call.pauses().begin();
        Pause::new(guard((), move |()| {
            self.pauses.end(began);
            self.call.pauses().end(began);
        }))
    }

    /// Lifts the time limits, by a pause that never ends.
    pub fn exempt(&self) {
        self.pauses.begin();
    }

    /// Is cancelled when the client gives up on the request.
    pub fn abandoned(&self) -> &CancellationToken {
        self.abandoned.get_or_init(CancellationToken::new)
    }
}

impl Pending for InFlight {
    fn is_abandoned(&self) -> bool {
        self.abandoned.get().is_some_and(CancellationToken::is_cancelled)
    }

    /// Only a relayed message is mapped. A gateway must bound its memory, while other clients are
    /// faster with memory that the allocator has kept.
    fn receiving(&self, buffer: &mut Vec<u8>, size: usize) -> crate::Result<()> {
        let Some(relay) = self.call.relay() else { return Ok(()) };
        relay.receiving(size)?;
        if size > LARGE_MESSAGE {
            mapped::reserve(buffer);
        }
        Ok(())
    }
}
