use super::JsonObject;

object! {
    /// What a client offers. Setting a handler on the builder declares its capability.
    #[derive(Default)]
    ClientCapabilities {} optional {
        /// It can ask its user for input.
        elicitation: ElicitationCapability,
        /// It can ask a model on the server's behalf.
        sampling: SamplingCapability,
        /// It can list roots.
        roots: ListCapability,
        /// It can run the server's requests as tasks (2025-11-25).
        tasks: JsonObject,
        /// Settings by extension id.
        extensions: JsonObject,
        /// Capabilities outside the specification.
        experimental: JsonObject,
    }
}

object! {
    /// The elicitation modes of a client. Naming neither means forms only.
    #[derive(Default)]
    ElicitationCapability {} optional {
        /// It shows forms.
        form: JsonObject,
        /// It sends the user to a URL.
        url: JsonObject,
    }
}

object! {
    /// The sampling features of a client.
    #[derive(Default)]
    SamplingCapability {} optional {
        /// It honours `includeContext`.
        context: JsonObject,
        /// It lets the model use tools.
        tools: JsonObject,
    }
}

object! {
    /// What a server offers.
    #[derive(Default)]
    ServerCapabilities {} optional {
        /// It has tools.
        tools: ListCapability,
        /// It has prompts.
        prompts: ListCapability,
        /// It has resources.
        resources: ResourcesCapability,
        /// It completes arguments.
        completions: JsonObject,
        /// It sends log messages.
        logging: JsonObject,
        /// It runs requests as tasks (2025-11-25).
        tasks: JsonObject,
        /// Settings by extension id.
        extensions: JsonObject,
        /// Capabilities outside the specification.
        experimental: JsonObject,
    }
}

impl ServerCapabilities {
    /// Whether a tool call may ask to become a 2025-11-25 task.
    pub(crate) fn has_tool_tasks(&self) -> bool {
        let requests = self.tasks.as_ref().and_then(|tasks| tasks.get("requests"));
        requests.and_then(|requests| requests.pointer("/tools/call")).is_some_and(|v| !v.is_null())
    }
}

object! {
    /// A list of tools, prompts or roots.
    #[derive(Default)]
    ListCapability {} optional {
        /// Changes to the list are announced.
        list_changed: bool,
    }
}

object! {
    /// The resource features of a server.
    #[derive(Default)]
    ResourcesCapability {} optional {
        /// Changes to the list are announced.
        list_changed: bool,
        /// Single resources can be subscribed to.
        subscribe: bool,
    }
}
