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
//! A skill is a directory with a `SKILL.md` at its top.
//!
//! # What is checked
//!
//! An entry that breaks a rule is left out of a listing, with an error in `refused`, and fails
//! `get`:
//!
//! - Its URI ends in `/SKILL.md`, in a directory of the skill's name, and it has a description.
//! - It lists `SKILL.md`, and each file once, inside that directory, with a size and a SHA-256
//!   digest.
//! - It has at most 512 files and 16 MiB. This error is a `Limit`.
//!
//! A file that differs from the entry is never returned. The error is `InvalidResponse`, and
//! `error.detail::<Mismatch>()` says how it differs:
//!
//! | `Mismatch` | Cause |
//! | --- | --- |
//! | `Size`, `Digest` | The bytes are not the listed ones. |
//! | `Frontmatter` | The YAML 1.2 at the start of `SKILL.md` is missing or invalid, or a field differs from the entry's. |
//! | `Unlisted` | The entry does not list the file. No request is sent. |
//!
//! Most often the skill has changed on the server, and `get` gives its new entry. A path that
//! leaves the skill's directory is `InvalidInput`.
//!
//! A **dynamic** skill lists no files, so `files()` is `None`. Only its front matter is verified,
//! each read goes to the server, and the two limits apply to what has been read. Its `read_dir`
//! asks the server, which must declare `directoryRead`.
//!
//! # What is left to the host
//!
//! Digests come from the same server as the files. They show that the two agree, and not that
//! either can be trusted. The extension requires these of a host:
//!
//! | Requirement | How |
//! | --- | --- |
//! | Tell skills apart by server and URI | Key them by your own name for the server and `uri()`. `name()` is not unique. |
//! | Show the model where a skill comes from | Put that name beside what `load` gives, and treat the text as untrusted. |
//! | Bind a stored approval to the content | Store `fingerprint()` with it, and ask again when that differs. A dynamic skill has none. |
//! | Grant nothing because a skill asks | Ignore `allowed-tools`, hooks and scripts unless the user approves them for that skill. A nested skill needs its own approval. |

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
    ///
    /// An idle lazy server is left out.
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
