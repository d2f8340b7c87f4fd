use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::json::lenient::{self, Lenient};
use super::{
    ExactObject, JsonObject, LogMessage, RawJson, RequestId, SubscriptionFilter, Task, json, keys,
    method,
};

/// A message from the server that needs no answer. [`kind`](Self::kind) gives typed access.
#[derive(Debug, Clone, PartialEq, serde::Serialize, Deserialize)]
pub struct Notification {
    method: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    params: Option<RawJson>,
}

impl Notification {
    /// Makes a notification.
    pub fn new(method: impl Into<String>, params: Option<RawJson>) -> Self {
        Self { method: method.into(), params }
    }

    /// The method, such as `notifications/message`.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The parameters, as they were sent.
    pub fn params(&self) -> Option<&RawJson> {
        self.params.as_ref()
    }

    /// Decodes a standard notification.
    pub fn kind(&self) -> NotificationKind {
        use NotificationKind as Kind;
        let kind = match self.method() {
            method::PROGRESS => self.parse().map(Kind::Progress),
            method::LOG => self.parse().map(Kind::Log),
            method::TOOLS_CHANGED => Some(Kind::ToolListChanged),
            method::PROMPTS_CHANGED => Some(Kind::PromptListChanged),
            method::RESOURCES_CHANGED => Some(Kind::ResourceListChanged),
            method::RESOURCE_UPDATED => self.parse().map(Kind::ResourceUpdated),
            method::ACKNOWLEDGED => self.member("notifications").map(Kind::Acknowledged),
            method::TASK_CHANGED | method::TASK_STATUS => self.parse().map(Kind::Task),
            method::CANCELLED => self.parse().map(Kind::Cancelled),
            method::ELICITATION_COMPLETE => {
                self.member("elicitationId").map(Kind::ElicitationComplete)
            }
            _ => None,
        };
        kind.unwrap_or(Kind::Other)
    }

    /// The id of the `listen` request that this belongs to (2026-07-28).
    pub fn subscription_id(&self) -> Option<RequestId> {
        RequestId::deserialize(self.member::<JsonObject>("_meta")?.get(keys::SUBSCRIPTION_ID)?).ok()
    }

    fn parse<T: Lenient>(&self) -> Option<T> {
        lenient::parse(self.params()?.as_str())
    }

    fn member<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.parse::<ExactObject>()?.get_raw(name)?.parse().ok()
    }
}

/// What a [`Notification`] says.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum NotificationKind {
    /// A request has come further.
    Progress(Progress),
    /// A line of the server's log.
    Log(LogMessage),
    /// The list of tools changed.
    ToolListChanged,
    /// The list of prompts changed.
    PromptListChanged,
    /// The list of resources changed.
    ResourceListChanged,
    /// A resource changed.
    ResourceUpdated(ResourceUpdated),
    /// A `listen` has begun, for the part of its filter that the server agreed to.
    Acknowledged(SubscriptionFilter),
    /// A task changed.
    Task(Box<Task>),
    /// The server withdrew a request of its own, or ended a `listen`.
    Cancelled(Cancelled),
    /// The user finished the visit with this elicitation id (2025-11-25).
    ElicitationComplete(String),
    /// The method is unknown, or its parameters do not fit it.
    Other,
}

object! {
    /// How far a request has come.
    Progress {
        /// Names the request.
        progress_token: RequestId,
        /// How much is done.
        #[serde(serialize_with = "json::number")]
        progress: f64,
    } optional {
        /// How much there is to do in all.
        #[serde(serialize_with = "json::optional_number")]
        total: f64,
        /// What is going on.
        message: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// Says that a resource changed.
    ResourceUpdated {
        /// The resource, or a part of the one that was subscribed to.
        uri: String,
    } optional {
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// Withdraws a request.
    Cancelled {
        /// The request.
        request_id: RequestId,
    } optional {
        /// Why.
        reason: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}
