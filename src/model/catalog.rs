//! One state of a source's tools, with what is worked out from it.

use std::sync::{Arc, OnceLock};

use tokio::sync::OnceCell;

use super::definitions::{Definitions, is_for_model};
use super::provider::Provider;
use super::search::Search;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::Tool;

pub(super) struct Catalog {
    listed: Arc<[Tool]>,
    /// The tools that the model may know of.
    pub visible: Arc<[Tool]>,
    definitions: OnceLock<Definitions>,
    search: OnceCell<Search>,
}

impl Catalog {
    pub fn new(listed: Arc<[Tool]>) -> Self {
        let visible = if listed.iter().all(is_for_model) {
            Arc::clone(&listed)
        } else {
            listed.iter().filter(|tool| is_for_model(tool)).cloned().collect()
        };
        Self { listed, visible, definitions: OnceLock::new(), search: OnceCell::new() }
    }

    pub fn is_of(&self, listed: &Arc<[Tool]>) -> bool {
        Arc::ptr_eq(&self.listed, listed) || self.listed == *listed
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.visible.iter().find(|tool| tool.name == name)
    }

    pub fn definitions(&self, provider: Provider) -> &Definitions {
        self.definitions.get_or_init(|| Definitions::new(provider, self.visible.iter()))
    }

    /// The index, which is built on first use, off the async threads.
    pub async fn search(&self) -> Result<&Search> {
        let build = || {
            let tools = Arc::clone(&self.visible);
            tokio::task::spawn_blocking(|| Search::new(tools))
        };
        let failed =
            |cause| Error::new(ErrorKind::Closed, format!("cannot index the tools: {cause}"));
        self.search.get_or_try_init(build).await.map_err(failed)
    }
}
