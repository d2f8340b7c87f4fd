use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::RawJson;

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

/// A 2026-07-28 server's reply that it needs more before it can answer.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InputRequiredResult {
    /// What is needed, by the key to answer under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_requests: Option<BTreeMap<String, InputRequest>>,
    /// To be sent back unchanged with the answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_state: Option<String>,
}
