//! What every transport of a server shares.

use std::sync::Arc;

use serde_json::json;

use super::backend::Backend;
use super::budget::Budget;
use super::options::ServerOptions;
use super::paused::PausedCalls;
use super::registry::Registry;
use super::shutdown::Shutdown;
use super::tasks::store::Tasks;
use crate::protocol::Implementation;

#[derive(Clone)]
pub struct Core {
    pub backend: Arc<dyn Backend>,
    pub audience: Audience,
    pub options: Arc<ServerOptions>,
    pub shared: Arc<Shared>,
}

/// For whom the backend's answers hold.
#[derive(Clone)]
pub enum Audience {
    Everyone,
    /// The backend may answer each caller differently.
    EachCaller,
    /// The registry was chosen for one HTTP request. There are no sessions.
    Chosen(Registry),
}

#[derive(Default)]
pub struct Shared {
    pub info: Implementation,
    /// `info` as JSON, since every 2026-07-28 result has it.
    pub encoded_info: String,
    pub budget: Arc<Budget>,
    pub tasks: Tasks,
    pub paused: PausedCalls,
    pub shutdown: Shutdown,
}

impl Core {
    pub fn new(info: Implementation, backend: impl Backend, audience: Audience) -> Self {
        let shared = Shared { encoded_info: json!(info).to_string(), info, ..Shared::default() };
        Self {
            backend: Arc::new(backend),
            audience,
            options: Arc::default(),
            shared: shared.into(),
        }
    }

    pub fn with_options(self, options: ServerOptions) -> Self {
        Self { options: Arc::new(options), ..self }
    }

    pub fn chosen_registry(&self) -> Option<&Registry> {
        match &self.audience {
            Audience::Chosen(registry) => Some(registry),
            Audience::Everyone | Audience::EachCaller => None,
        }
    }

    pub async fn shutdown(&self) {
        self.shared.shutdown.run(self.options.shutdown_timeout).await;
        self.shared.tasks.clear();
        self.shared.paused.clear();
    }
}
