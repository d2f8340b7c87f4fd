//! The methods that a registry and a server have alike.

/// Needs `fn registry(&self) -> &Registry`, and all of [`prelude`] in scope.
macro_rules! entry_methods {
    () => {
        /// Adds a tool. Its handler runs only on arguments that fit the schema. Other arguments,
        /// and the handler's errors and panics, become `isError` results.
        ///
        /// It fails if the definition is not [valid](ToolDefinition::validate) or the name is
        /// taken.
        pub fn add_tool<H, F>(&self, definition: ToolDefinition, handler: H) -> Result<()>
        where
            H: Fn(ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult> + Send + 'static,
        {
            self.registry().insert_tool(&definition, Some(definition.compile()?), handler)
        }

        /// [Adds](Self::add_tool) a tool from its name, description and input schema.
        pub fn add_tool_fn<H, F>(
            &self,
            name: impl Into<String>,
            description: impl Into<String>,
            schema: impl Into<RawJson>,
            handler: H,
        ) -> Result<()>
        where
            H: Fn(ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult> + Send + 'static,
        {
            self.add_tool(ToolDefinition::new(name, description, schema), handler)
        }

        /// [Adds](Self::add_tool) a tool from [its definition in JSON](ToolDefinition::parse).
        pub fn add_tool_from_json<H, F>(&self, json: impl AsRef<[u8]>, handler: H) -> Result<()>
        where
            H: Fn(ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult> + Send + 'static,
        {
            self.add_tool(ToolDefinition::parse(json)?, handler)
        }

        /// [Adds](Self::add_tool) a tool from [a definition file](ToolDefinition::from_file).
        pub fn add_tool_from_file<H, F>(&self, path: impl AsRef<Path>, handler: H) -> Result<()>
        where
            H: Fn(ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult> + Send + 'static,
        {
            self.add_tool(ToolDefinition::from_file(path)?, handler)
        }

        /// [Adds](Self::add_tool) a tool that takes an `A` and gives an `R`, with both schemas
        /// derived from those types.
        pub fn add_typed_tool<A, R, H, F>(
            &self,
            name: impl Into<String>,
            description: impl Into<String>,
            handler: H,
        ) -> Result<()>
        where
            A: DeserializeOwned + schemars::JsonSchema,
            R: Serialize + schemars::JsonSchema,
            H: Fn(A, ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult<R>> + Send + 'static,
        {
            self.add_tool(ToolDefinition::typed::<A, R>(name, description), move |call| {
                let started = call.parse_arguments().map(|arguments| handler(arguments, call));
                async move { Ok(json_result(started?.await?)) }
            })
        }

        /// Removes a tool that was added here, and says whether there was one. Calls that are
        /// running go on.
        pub fn remove_tool(&self, name: &str) -> bool {
            self.registry().catalog().remove::<ToolEntry>(name)
        }

        /// Adds a prompt. Its handler runs only if the required arguments are given. It fails if
        /// the name is empty or taken.
        pub fn add_prompt<H, F>(&self, definition: PromptDefinition, handler: H) -> Result<()>
        where
            H: Fn(PromptCall) -> F + Send + Sync + 'static,
            F: Future<Output = HandlerResult<GetPromptResult>> + Send + 'static,
        {
            self.registry().insert_prompt(definition, boxed(handler))
        }

        /// Like [`remove_tool`](Self::remove_tool), for a prompt.
        pub fn remove_prompt(&self, name: &str) -> bool {
            self.registry().catalog().remove::<PromptEntry>(name)
        }

        /// Adds a resource. It fails if the URI is not valid or is taken.
        pub fn add_resource<H, F>(&self, definition: ResourceDefinition, handler: H) -> Result<()>
        where
            H: Fn(ResourceCall) -> F + Send + Sync + 'static,
            F: Future<Output = HandlerResult<ReadResourceResult>> + Send + 'static,
        {
            self.registry().insert_resource(definition, boxed(handler))
        }

        /// Like [`remove_tool`](Self::remove_tool), for a resource.
        pub fn remove_resource(&self, uri: &str) -> bool {
            self.registry().catalog().remove::<ResourceEntry>(uri)
        }

        /// Adds a template, whose handler reads every URI that fits it and is not a resource of its
        /// own. Of several that fit, the one with the most fixed text wins. It fails if the
        /// template is not valid or is taken.
        pub fn add_resource_template<H, F>(
            &self,
            definition: ResourceTemplateDefinition,
            handler: H,
        ) -> Result<()>
        where
            H: Fn(ResourceCall) -> F + Send + Sync + 'static,
            F: Future<Output = HandlerResult<ReadResourceResult>> + Send + 'static,
        {
            self.registry().insert_template(definition, boxed(handler))
        }

        /// Like [`remove_tool`](Self::remove_tool), for a template.
        pub fn remove_resource_template(&self, uri_template: &str) -> bool {
            self.registry().catalog().remove::<TemplateEntry>(uri_template)
        }

        /// Tells the clients that subscribed to exactly this URI to read it again. It never waits.
        pub fn resource_updated(&self, uri: &str) {
            self.registry().announce_update(uri);
        }
    };
}
pub(crate) use entry_methods;

/// The names that [`entry_methods`] uses.
pub mod prelude {
    pub use std::path::Path;

    pub use serde::Serialize;
    pub use serde::de::DeserializeOwned;

    pub use crate::error::Result;
    pub use crate::protocol::{GetPromptResult, RawJson, ReadResourceResult};
    pub use crate::server::registry::handler::{HandlerResult, boxed};
    pub use crate::server::registry::prompt::{PromptCall, PromptDefinition, PromptEntry};
    pub use crate::server::registry::resource::{
        ResourceCall, ResourceDefinition, ResourceEntry, ResourceTemplateDefinition, TemplateEntry,
    };
    pub use crate::server::registry::tool::call::ToolCall;
    pub use crate::server::registry::tool::definition::ToolDefinition;
    pub use crate::server::registry::tool::entry::ToolEntry;
    pub use crate::server::registry::tool::results::{ToolResult, json_result};
}
