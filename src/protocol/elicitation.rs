use serde_json::Value;

use super::{ExactObject, FormField, RawJson};

object! {
    /// A server's request to the user: a form to fill in, or a page to visit.
    ElicitRequest {
        /// What to tell the user.
        message: String,
    } optional {
        /// How to ask. Absent means a form.
        mode: ElicitMode,
        /// The form, as the JSON Schema of a flat object.
        requested_schema: RawJson,
        /// The page to visit. Show the whole URL, and open it only once the user agrees.
        url: String,
        /// Names the visit in a later completion notification (2025-11-25).
        elicitation_id: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

impl ElicitRequest {
    /// Asks the user to fill in a form.
    pub fn form(message: impl Into<String>, schema: impl Into<RawJson>) -> Self {
        let requested_schema = Some(schema.into());
        Self { mode: Some(ElicitMode::Form), requested_schema, ..Self::new(message) }
    }

    /// Asks the user to visit a page.
    pub fn url(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self { mode: Some(ElicitMode::Url), url: Some(url.into()), ..Self::new(message) }
    }

    /// The form's fields, in the server's order.
    pub fn fields(&self) -> Vec<FormField> {
        self.requested_schema.as_ref().map(FormField::all_of).unwrap_or_default()
    }
}

open_enum! {
    /// How a user is asked.
    ElicitMode {
        /// With a form that the client shows.
        Form = "form",
        /// On a web page, out of the client's sight.
        Url = "url",
    }
}

object! {
    /// The user's answer.
    ElicitResult {
        /// What the user chose to do.
        action: ElicitAction,
    } optional {
        /// The values of an accepted form.
        content: Value,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

impl ElicitResult {
    /// The user agreed. `content` is an object with the form's values; for a URL it is ignored.
    ///
    /// A field that is left out gets its default. One that the user has cleared is `null`, and is
    /// not sent. An answer that fails a [check](FormField::check) or lacks a required field is not
    /// sent either, and counts as an error of the handler.
    pub fn accept(content: impl Into<Value>) -> Self {
        Self { content: Some(content.into()), ..Self::new(ElicitAction::Accept) }
    }

    /// The user said no.
    pub fn decline() -> Self {
        Self::new(ElicitAction::Decline)
    }

    /// The user dismissed the request.
    pub fn cancel() -> Self {
        Self::new(ElicitAction::Cancel)
    }
}

open_enum! {
    /// What a user did with an elicitation request.
    ElicitAction {
        /// Agreed.
        Accept = "accept",
        /// Said no.
        Decline = "decline",
        /// Dismissed it without choosing.
        Cancel = "cancel",
    }
}
