//! Asks a server for its lists.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join;

use super::{Index, Part, Resources};
use crate::error::{ErrorKind, Result};
use crate::protocol::RpcError;
use crate::{Call, Client};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum List {
    Tools,
    Prompts,
    /// With the templates, whose changes the same notification announces.
    Resources,
}

/// How long a list stays fresh. `None` means until the server announces a change.
pub(crate) type Ttl = Option<Duration>;

/// Gets the items of one listing and their TTL. Only a page tells the TTL, so where that is needed
/// the first page is asked for by itself.
macro_rules! items {
    ($client:expr, $login:expr, $needs_ttl:expr, $by_page:ident, $whole:ident, $items:ident) => {
        async {
            let mut ttl = None;
            if $needs_ttl {
                let page = $login.apply($client.$by_page(None)).await?;
                ttl = Some(Duration::from_millis(page.ttl_ms.unwrap_or(0)));
                if page.next_cursor.is_none() {
                    return Ok((page.$items, ttl));
                }
            }
            Result::<_>::Ok(($login.apply($client.$whole()).await?, ttl))
        }
    };
}

/// Whether a request may open a login page.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Login {
    Allowed,
    Never,
}

impl Login {
    pub fn apply<T>(self, call: Call<T>) -> Call<T> {
        if self == Self::Allowed { call.fresh() } else { call.fresh().unattended() }
    }
}

impl List {
    pub const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    /// Whether the server announces changes to this list, or `None` if it has no such list.
    pub fn is_announced(self, client: &Client) -> Option<bool> {
        // A resumed client does not know the server's capabilities.
        let Some(has) = client.server_capabilities() else { return Some(false) };
        let list_changed = match self {
            Self::Tools => has.tools?.list_changed,
            Self::Prompts => has.prompts?.list_changed,
            Self::Resources => has.resources?.list_changed,
        };
        Some(list_changed == Some(true))
    }

    pub async fn fetch(
        self,
        server: &Arc<str>,
        client: &Client,
        login: Login,
    ) -> Result<(Part, Ttl)> {
        let Some(is_announced) = self.is_announced(client) else {
            // With nothing to list, a ping is what replaces a lost connection.
            if self == Self::Tools && !client.is_initialized() {
                login.apply(client.ping()).await?;
            }
            return Ok((self.empty(), None));
        };
        let polls =
            !is_announced && client.protocol_version().is_some_and(|version| version.is_modern());
        Ok(match self {
            Self::Tools => {
                let (tools, ttl) =
                    items!(client, login, polls, list_tools_by_page, list_tools, tools).await?;
                (Part::Tools(Index::new(server, tools)), ttl)
            }
            Self::Prompts => {
                let prompts =
                    items!(client, login, polls, list_prompts_by_page, list_prompts, prompts);
                let (prompts, ttl) = or_empty(prompts).await?;
                (Part::Prompts(Index::new(server, prompts)), ttl)
            }
            Self::Resources => {
                let listed =
                    items!(client, login, polls, list_resources_by_page, list_resources, resources);
                let templates = items!(
                    client,
                    login,
                    polls,
                    list_resource_templates_by_page,
                    list_resource_templates,
                    resource_templates
                );
                let (listed, templates) = try_join(or_empty(listed), or_empty(templates)).await?;
                let ttl = listed.1.into_iter().chain(templates.1).min();
                (Part::Resources(Resources::new(listed.0, templates.0)), ttl)
            }
        })
    }

    fn empty(self) -> Part {
        match self {
            Self::Tools => Part::Tools(Index::default()),
            Self::Prompts => Part::Prompts(Index::default()),
            Self::Resources => Part::Resources(Resources::default()),
        }
    }
}

/// Many servers declare resources and then lack one of the two listings.
async fn or_empty<T>(
    listing: impl Future<Output = Result<(Vec<T>, Ttl)>>,
) -> Result<(Vec<T>, Ttl)> {
    match listing.await {
        Err(error)
            if error.kind() == ErrorKind::Unsupported
                || error.rpc().is_some_and(|rpc| rpc.code == RpcError::METHOD_NOT_FOUND) =>
        {
            Ok((Vec::new(), None))
        }
        listed => listed,
    }
}
