//! A hub whose servers can reach the gateway's callers.

use std::sync::Arc;

use super::traffic::{Traffic, Users};
use crate::hub::handle::Hub;
use crate::hub::policy::Policy;
use crate::hub::settings::Settings;
use crate::protocol::ClientCapabilities;
use crate::{ClientBuilder, Context};

pub struct Upstreams {
    pub hub: Hub,
    pub traffic: Arc<Traffic>,
}

impl Upstreams {
    /// A hub with no servers yet, whose clients will declare `capabilities`.
    pub fn new(
        mut settings: Settings,
        policy: Policy,
        capabilities: ClientCapabilities,
        users: Users,
    ) -> Self {
        let traffic = Arc::new(Traffic::new(users));
        let (asked, told) = (traffic.clone(), traffic.clone());
        let relay_questions = move |server: &str, client: ClientBuilder| {
            asked.has_new_client(server);
            let (traffic, server) = (asked.clone(), server.to_owned());
            client.client_capabilities(capabilities.clone()).on_request(move |question, context: Context| {
                let (traffic, server) = (traffic.clone(), server.clone());
                async move { Ok(traffic.ask(&server, question, context.origin().is_some()).await?) }
            })
        };
        // First, so that the user's hooks can replace what it sets.
        settings.client_hooks.insert(0, Arc::new(relay_questions));
        settings.listeners.push(Arc::new(move |server, it| told.notified(server, it)));
        Self { hub: Hub::new(settings, policy), traffic }
    }
}
