//! The open sessions of one endpoint.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use http::StatusCode;
use tokio::time::Instant;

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
    last_used: Instant,
}

impl Sessions {
    /// Gives the session an id. Sessions that their clients forgot are ended to make room.
    pub fn open(
        &self,
        session: OwnedSession,
        owner: Option<Identity>,
        options: &ServerOptions,
    ) -> Result<String, Refusal> {
        let id = random_id().map_err(|it| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, it))?;
        let mut sessions = lock(&self.0);
        if sessions.len() >= options.max_sessions {
            sessions.retain(|_, open| {
                open.last_used.elapsed() < options.session_idle_timeout || open.session.is_busy()
            });
        }
        if sessions.len() >= options.max_sessions {
            let message = format!("{} sessions are open (max_sessions)", sessions.len());
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        sessions.insert(id.clone(), Open { session, owner, last_used: Instant::now() });
        Ok(id)
    }

    /// A session is known only to the identity that opened it.
    pub fn find(&self, id: &str, caller: Option<&Identity>) -> Result<Arc<Session>, Refusal> {
        let mut sessions = lock(&self.0);
        let open = sessions.get_mut(id).ok_or_else(unknown)?;
        let is_owner = open.owner.as_ref().map(Identity::name) == caller.map(Identity::name);
        if !is_owner || open.session.is_closed() {
            return Err(unknown());
        }
        open.last_used = Instant::now();
        Ok(open.session.clone())
    }

    pub fn close(&self, id: &str) {
        let _closed_unlocked = lock(&self.0).remove(id);
    }
}

pub fn unknown() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "there is no such session, or it has ended")
}
