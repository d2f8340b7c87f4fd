use std::collections::BTreeMap;

use super::{JsonObject, RawJson};

object! {
    /// Something that a server needs from the client: an elicitation, a sample or the roots.
    InputRequest {
        /// The method, such as `elicitation/create`.
        method: String,
    } optional {
        /// Its parameters.
        params: RawJson,
    }
}

object! {
    /// A 2026-07-28 server's reply that it needs more before it can answer. The client handles
    /// these by itself.
    #[derive(Default)]
    InputRequiredResult {} optional {
        /// What is needed, by the key to answer under.
        input_requests: BTreeMap<String, InputRequest>,
        /// To be sent back unchanged with the answers.
        request_state: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: JsonObject,
    }
}
