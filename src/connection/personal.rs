//! The connections of calls that bring an `Authorization` of their own to a legacy server.
//!
//! A session and its cookies belong to one user. Users who share a client may call at the same
//! time, so each gets a connection, and none has to wait for another.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use http::HeaderValue;

use super::connection::Connection;
use crate::util::lock;

/// Past this, the one that was used longest ago is closed, once its calls have ended.
const MAX_CONNECTIONS: usize = 64;

/// Closes its connection when it is dropped.
pub(crate) struct Personal(Connection);

impl Deref for Personal {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl Drop for Personal {
    fn drop(&mut self) {
        drop(self.0.close(false));
    }
}

/// In the order of their last use.
#[derive(Default)]
pub(super) struct PersonalConnections(Mutex<VecDeque<(HeaderValue, Arc<Personal>)>>);

impl PersonalConnections {
    pub fn get(
        &self,
        authorization: &HeaderValue,
        open: impl FnOnce() -> Option<Connection>,
    ) -> Option<Arc<Personal>> {
        let mut all = lock(&self.0);
        let known = all.iter().position(|(other, _)| other == authorization);
        let connection = match known.and_then(|index| all.remove(index)) {
            Some((_, connection)) => connection,
            None => Arc::new(Personal(open()?)),
        };
        all.push_back((authorization.clone(), connection.clone()));
        if all.len() > MAX_CONNECTIONS {
            all.pop_front();
        }
        Some(connection)
    }

    pub fn take_all(&self) -> Vec<Arc<Personal>> {
        lock(&self.0).drain(..).map(|(_, connection)| connection).collect()
    }
}
