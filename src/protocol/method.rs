//! Method names.

pub const DISCOVER: &str = "server/discover";
pub const INITIALIZE: &str = "initialize";
pub const PING: &str = "ping";
pub const LIST_TOOLS: &str = "tools/list";
pub const CALL_TOOL: &str = "tools/call";
pub const LIST_PROMPTS: &str = "prompts/list";
pub const GET_PROMPT: &str = "prompts/get";
pub const LIST_RESOURCES: &str = "resources/list";
pub const LIST_RESOURCE_TEMPLATES: &str = "resources/templates/list";
pub const READ_RESOURCE: &str = "resources/read";
pub const SUBSCRIBE: &str = "resources/subscribe";
pub const UNSUBSCRIBE: &str = "resources/unsubscribe";
pub const LISTEN: &str = "subscriptions/listen";
pub const COMPLETE: &str = "completion/complete";
pub const SET_LEVEL: &str = "logging/setLevel";
pub const GET_TASK: &str = "tasks/get";
pub const UPDATE_TASK: &str = "tasks/update";
pub const CANCEL_TASK: &str = "tasks/cancel";
pub const TASK_RESULT: &str = "tasks/result";
pub const LIST_TASKS: &str = "tasks/list";

pub const ELICIT: &str = "elicitation/create";
pub const CREATE_MESSAGE: &str = "sampling/createMessage";
pub const LIST_ROOTS: &str = "roots/list";

pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";
pub const LOG: &str = "notifications/message";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
pub const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
pub const RESOURCE_UPDATED: &str = "notifications/resources/updated";
pub const ROOTS_CHANGED: &str = "notifications/roots/list_changed";
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub const ELICITATION_COMPLETE: &str = "notifications/elicitation/complete";
pub const TASK_CHANGED: &str = "notifications/tasks";
pub const TASK_STATUS: &str = "notifications/tasks/status";

/// Whether sending the request twice does no more than sending it once.
pub fn is_repeatable(method: &str) -> bool {
    matches!(
        method,
        DISCOVER
            | PING
            | LIST_TOOLS
            | LIST_PROMPTS
            | GET_PROMPT
            | LIST_RESOURCES
            | LIST_RESOURCE_TEMPLATES
            | READ_RESOURCE
            | SUBSCRIBE
            | UNSUBSCRIBE
            | COMPLETE
            | SET_LEVEL
            | GET_TASK
            | UPDATE_TASK
            | TASK_RESULT
            | LIST_TASKS
    )
}

/// The parameter that names what the request is about. The `Mcp-Name` header mirrors it.
pub fn name_parameter(method: &str) -> Option<&'static str> {
    match method {
        CALL_TOOL | GET_PROMPT => Some("name"),
        READ_RESOURCE => Some("uri"),
        GET_TASK | UPDATE_TASK | CANCEL_TASK | TASK_RESULT => Some("taskId"),
        _ => None,
    }
}

/// Whether the request is a lookup, which seldom leads to an input request.
pub fn is_lookup(method: &str) -> bool {
    is_repeatable(method) && !matches!(method, GET_PROMPT | READ_RESOURCE | TASK_RESULT)
}
