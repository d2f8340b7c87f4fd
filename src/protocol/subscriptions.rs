object! {
    /// Which changes to subscribe to.
    ///
    /// ```
    /// # use mcp_dial::protocol::SubscriptionFilter;
    /// let filter = SubscriptionFilter::new().tools().resource("file:///notes.md");
    /// ```
    #[derive(Default)]
    SubscriptionFilter {} optional {
        /// Changes to the list of tools.
        tools_list_changed: bool,
        /// Changes to the list of prompts.
        prompts_list_changed: bool,
        /// Changes to the list of resources.
        resources_list_changed: bool,
        /// Changes to these resources.
        resource_subscriptions: Vec<String>,
        /// Changes to these tasks.
        task_ids: Vec<String>,
    }
}

impl SubscriptionFilter {
    /// Adds changes to the list of tools.
    #[must_use]
    pub fn tools(self) -> Self {
        Self { tools_list_changed: Some(true), ..self }
    }

    /// Adds changes to the list of prompts.
    #[must_use]
    pub fn prompts(self) -> Self {
        Self { prompts_list_changed: Some(true), ..self }
    }

    /// Adds changes to the list of resources.
    #[must_use]
    pub fn resources(self) -> Self {
        Self { resources_list_changed: Some(true), ..self }
    }

    /// Adds changes to one resource.
    #[must_use]
    pub fn resource(mut self, uri: impl Into<String>) -> Self {
        self.resource_subscriptions.get_or_insert_default().push(uri.into());
        self
    }

    /// Adds changes to one task.
    #[must_use]
    pub fn task(mut self, id: impl Into<String>) -> Self {
        self.task_ids.get_or_insert_default().push(id.into());
        self
    }

    pub(crate) fn uris(&self) -> &[String] {
        self.resource_subscriptions.as_deref().unwrap_or_default()
    }
}
