//! The `OAuth` of each server that has a URL.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::config::HttpEntry;
use crate::error::Result;
use crate::oauth::{OAuth, Options};
use crate::util::lock;

/// Each server has a value of its own, so that a check waived for one holds for the others.
pub(crate) struct Logins {
    template: OAuth,
    /// Kept across reconnects, since the tokens may be nowhere else.
    by_server: Mutex<HashMap<String, (Options, OAuth)>>,
}

impl Logins {
    pub fn new(template: OAuth) -> Self {
        Self { template, by_server: Mutex::default() }
    }

    /// `None` if the entry switches logins off, or has credentials of its own and no `oauth`.
    pub fn of(&self, server: &str, entry: &HttpEntry) -> Result<Option<OAuth>> {
        if !entry.uses_oauth() {
            return Ok(None);
        }
        let options = entry.oauth_options()?;
        let mut by_server = lock(&self.by_server);
        if let Some((_, oauth)) =
            by_server.get(server).filter(|(made_from, _)| *made_from == options)
        {
            return Ok(Some(oauth.clone()));
        }
        let oauth = self.template.clone().options(&options)?;
        by_server.insert(server.to_owned(), (options, oauth.clone()));
        Ok(Some(oauth))
    }

    pub fn forget(&self, server: &str) {
        lock(&self.by_server).remove(server);
    }
}

/// Hubs that come from one builder share no tokens but those in the template's store.
impl Clone for Logins {
    fn clone(&self) -> Self {
        Self::new(self.template.clone())
    }
}
