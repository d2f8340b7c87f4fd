use serde::Deserialize;

use super::{CacheScope, ExactObject, Icon, ServerCapabilities, json, keys};

open_enum! {
    /// A revision of the protocol.
    ProtocolVersion {
        /// The first revision.
        V2024_11_05 = "2024-11-05",
        /// Adds Streamable HTTP and authorization.
        V2025_03_26 = "2025-03-26",
        /// Adds structured results and elicitation.
        V2025_06_18 = "2025-06-18",
        /// Adds tasks. The last revision with a handshake.
        V2025_11_25 = "2025-11-25",
        /// Stateless: each request says who sends it.
        V2026_07_28 = "2026-07-28",
    }
}

impl ProtocolVersion {
    /// The revisions that this crate speaks, newest first.
    pub const SUPPORTED: &'static [Self] = &[
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];

    pub(crate) const LATEST: Self = Self::V2026_07_28;
    pub(crate) const LATEST_LEGACY: Self = Self::V2025_11_25;

    /// Whether this revision is stateless (2026-07-28 and later), and so has no handshake.
    pub fn is_modern(&self) -> bool {
        self.as_str() >= Self::V2026_07_28.as_str()
    }
}

object! {
    /// The name and version of a client or server, as it reports them itself.
    #[derive(Default)]
    Implementation {
        /// The program's name.
        #[serde(default, deserialize_with = "json::or_default")]
        name: String,
        /// The program's version.
        #[serde(default, deserialize_with = "json::or_default")]
        version: String,
    } optional {
        /// A name to show to people.
        title: String,
        /// What the program does.
        description: String,
        /// Icons to show.
        icons: Vec<Icon>,
        /// The program's web site.
        website_url: String,
    }
}

object! {
    /// What was settled with a server, by discovery or by the handshake.
    InitializeResult {
        /// The revision in use.
        protocol_version: ProtocolVersion,
        /// What the server offers.
        #[serde(default, deserialize_with = "json::or_default")]
        capabilities: ServerCapabilities,
        /// Who the server is. Empty if it did not say.
        #[serde(default, deserialize_with = "json::or_default")]
        server_info: Implementation,
    } optional {
        /// Advice for a model on how to use the server.
        instructions: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// The answer to `server/discover`.
    DiscoverResult {
        /// The revisions that the server speaks.
        supported_versions: Vec<ProtocolVersion>,
        /// What the server offers.
        #[serde(default, deserialize_with = "json::or_default")]
        capabilities: ServerCapabilities,
    } optional {
        /// Advice for a model on how to use the server.
        instructions: String,
        /// For how many milliseconds this stays fresh.
        #[serde(deserialize_with = "json::count")]
        ttl_ms: u64,
        /// Who may share a cached copy.
        cache_scope: CacheScope,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

impl DiscoverResult {
    /// Who the server is, if it says so in `_meta`.
    pub fn server_info(&self) -> Option<Implementation> {
        Implementation::deserialize(self.meta.as_ref()?.get(keys::SERVER_INFO)?).ok()
    }

    pub(crate) fn settle_on(self, version: ProtocolVersion) -> InitializeResult {
        let server_info = self.server_info().unwrap_or_default();
        let settled = InitializeResult::new(version, self.capabilities, server_info);
        InitializeResult { instructions: self.instructions, meta: self.meta, ..settled }
    }
}
