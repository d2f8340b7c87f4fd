//! The open sessions of one endpoint.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use http::StatusCode;
use tokio::time::Instant;

use super::reply::Refusal;
use crate::server::ServerOptions;
use crate::server::random::random_id;
use crate::server::session::Session;
use crate::util::lock;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Open>>);

struct Open {
    session: Arc<Session>,
    last_used: Instant,
}

impl Sessions {
    /// Gives the session an id. Sessions that their clients forgot are ended to make room.
    pub fn open(&self, session: Arc<Session>, options: &ServerOptions) -> Result<String, Refusal> {
        let id = random_id().map_err(|it| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, it))?;
        let mut sessions = lock(&self.0);
        if sessions.len() >= options.max_sessions {
            sessions.retain(|_, open| {
                let kept = open.last_used.elapsed() < options.session_idle_timeout
                    || open.session.is_busy();
                if !kept {
                    open.session.close();
                }
                kept
            });
        }
        if sessions.len() >= options.max_sessions {
            let message = format!("{} sessions are open (max_sessions)", sessions.len());
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        sessions.insert(id.clone(), Open { session, last_used: Instant::now() });
        Ok(id)
    }

    pub fn find(&self, id: &str) -> Result<Arc<Session>, Refusal> {
        let mut sessions = lock(&self.0);
        let open = sessions.get_mut(id).ok_or_else(unknown)?;
        open.last_used = Instant::now();
        Ok(open.session.clone())
    }

    pub fn close(&self, id: &str) -> Result<(), Refusal> {
        let open = lock(&self.0).remove(id);
        open.map(|open| open.session.close()).ok_or_else(unknown)
    }
}

pub fn unknown() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "there is no such session, or it has ended")
}
