use super::{Annotations, CacheScope, ExactObject, Icon, json};

object! {
    /// Something that a server can be asked to read.
    Resource {
        /// The URI to read it by.
        uri: String,
        /// Its name.
        #[serde(default, deserialize_with = "json::or_default")]
        name: String,
    } optional {
        /// A name to show to people.
        title: String,
        /// What it holds.
        description: String,
        /// Its media type.
        mime_type: String,
        /// Its size in bytes.
        #[serde(deserialize_with = "json::count")]
        size: u64,
        /// Hints on how to use it.
        annotations: Annotations,
        /// Icons to show.
        icons: Vec<Icon>,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// A family of resources.
    ResourceTemplate {
        /// The RFC 6570 template of their URIs.
        uri_template: String,
        /// The family's name.
        #[serde(default, deserialize_with = "json::or_default")]
        name: String,
    } optional {
        /// A name to show to people.
        title: String,
        /// What they hold.
        description: String,
        /// Their media type, if they share one.
        mime_type: String,
        /// Hints on how to use them.
        annotations: Annotations,
        /// Icons to show.
        icons: Vec<Icon>,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// What a resource holds: either `text` or `blob`.
    ResourceContents {
        /// The resource. Empty if the server did not say.
        #[serde(default, deserialize_with = "json::or_default")]
        uri: String,
    } optional {
        /// Its media type.
        mime_type: String,
        /// The contents, if they are text.
        text: String,
        /// The contents in base64, if they are binary.
        blob: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// The answer to `resources/read`.
    ReadResourceResult {
        /// The resource, or several parts of it.
        #[serde(deserialize_with = "json::or_default")]
        contents: Vec<ResourceContents>,
    } optional {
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

page! {
    /// One page of resources.
    ListResourcesResult { resources: Resource }
}

page! {
    /// One page of resource templates.
    ListResourceTemplatesResult { resource_templates: ResourceTemplate }
}
