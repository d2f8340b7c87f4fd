//! The Skills extension: instructions and files that a server offers to an agent.
//!
//! ```no_run
//! use mcp_dial::skills::Skills;
//!
//! # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
//! let skills = Skills::new(client);
//! for skill in skills.list().await?.skills {
//!     println!("{}: {}", skill.name(), skill.description());
//! }
//! let skill = skills.get("skill://refunds/SKILL.md").await?;
//! let instructions = skill.load().await?;
//! let template = skill.read("templates/email.md").await?;
//! # Ok(()) }
//! ```
//!
//! Verification shows that a file is the one that its entry describes. Both come from the server,
//! so it does not show that either can be trusted.

mod entry;
mod requests;
mod skill;

pub use self::entry::{Mismatch, SkillFile};
pub use self::skill::Skill;
use crate::Client;
use crate::error::{Error, Result};

/// The skills of one server.
///
/// If the server does not declare the extension, each method fails as
/// [`Unsupported`](crate::ErrorKind::Unsupported) and sends no request of it.
#[derive(Debug, Clone)]
pub struct Skills {
    client: Client,
}

/// The answer of [`Skills::list`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The skills, in the server's order.
    pub skills: Vec<Skill>,
    /// An error for each entry that breaks the extension's rules or limits, to show to the user.
    pub refused: Vec<Error>,
}

impl Skills {
    /// Takes the client of a server, connected or not.
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    /// The skills of each connected server of a hub that declares the extension, by the hub's name
    /// for the server. This sends no request.
    #[cfg(feature = "hub")]
    pub fn of_hub(hub: &crate::Hub) -> std::collections::BTreeMap<String, Self> {
        let with_skills = |server: String| {
            let client = hub.client(&server).ok()?;
            // A resumed client does not know the server's capabilities.
            let has = client.server_capabilities();
            has.is_none_or(|has| requests::declaration(&has).is_some())
                .then(|| (server, Self { client }))
        };
        hub.states().into_keys().filter_map(with_skills).collect()
    }

    /// Lists the skills, following every page, and reads none of their files. A server may have
    /// more skills than it lists.
    pub async fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for entry in requests::list(&self.client).await? {
            match Skill::new(&self.client, &entry) {
                Ok(skill) => listing.skills.push(skill),
                Err(error) => listing.refused.push(error),
            }
        }
        Ok(listing)
    }

    /// Gets a skill as it is now, listed or not, by the URI of its `SKILL.md`.
    pub async fn get(&self, uri: &str) -> Result<Skill> {
        Skill::new(&self.client, &requests::get(&self.client, uri).await?)
    }
}
