//! The open sessions of one endpoint.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use http::StatusCode;

use super::reply::Refusal;
use crate::server::identity::Identity;
use crate::server::options::ServerOptions;
use crate::server::random::random_id;
use crate::server::session::{OwnedSession, Session};
use crate::util::lock;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Open>>);

struct Open {
    session: OwnedSession,
    owner: Option<Identity>,
}

impl Sessions {
    /// Gives the session an id. Many clients go away without ending theirs, so at the limit an idle
    /// one makes room.
    pub fn open(
        &self,
        session: OwnedSession,
        owner: Option<Identity>,
        options: &ServerOptions,
    ) -> Result<String, Refusal> {
        let id = random_id().map_err(|it| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, it))?;
        let mut sessions = lock(&self.0);
        if sessions.len() >= options.max_sessions
            && let Some(spare) = most_spare(&sessions, options)
        {
            sessions.remove(&spare);
        }
        if sessions.len() >= options.max_sessions {
            let message = format!("{} sessions are open (max_sessions)", sessions.len());
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        sessions.insert(id.clone(), Open { session, owner });
        Ok(id)
    }

    /// A session is known only to the identity that opened it.
    pub fn find(&self, id: &str, caller: Option<&Identity>) -> Result<Arc<Session>, Refusal> {
        let sessions = lock(&self.0);
        let open = sessions.get(id).ok_or_else(unknown)?;
        let is_owner = open.owner.as_ref().map(Identity::name) == caller.map(Identity::name);
        if !is_owner || open.session.is_closed() {
            return Err(unknown());
        }
        open.session.touch();
        Ok(open.session.clone())
    }

    pub fn close(&self, id: &str) {
        let _closed_unlocked = lock(&self.0).remove(id);
    }
}

/// The session that has been idle longest, of the identity that has the most. So one identity's
/// flood of sessions ends its own.
fn most_spare(sessions: &HashMap<String, Open>, options: &ServerOptions) -> Option<String> {
    let mut counts = HashMap::<_, usize>::new();
    for open in sessions.values() {
        *counts.entry(open.owner.as_ref().map(Identity::name)).or_default() += 1;
    }
    let spare = sessions.iter().filter_map(|(id, open)| {
        let is_closed = open.session.is_closed();
        let idle = open
            .session
            .idle_time()
            .filter(|it| is_closed || *it >= options.session_idle_timeout)?;
        Some((is_closed, counts.get(&open.owner.as_ref().map(Identity::name)), idle, id))
    });
    spare.max().map(|(.., id)| id.clone())
}

pub fn unknown() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "there is no such session, or it has ended")
}
