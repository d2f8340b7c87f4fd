use super::ExactObject;

object! {
    /// A folder or file that a server is invited to work in.
    Root {
        /// A `file://` URI.
        uri: String,
    } optional {
        /// A name to show to people.
        name: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// The answer to `roots/list`.
    ListRootsResult {
        /// The roots.
        roots: Vec<Root>,
    }
}
