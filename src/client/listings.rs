//! The five listings, each in three forms: whole, by page, and as a stream.

use super::call::Call;
use super::client::Client;
use super::items::{Items, pager};
use super::steps::listing::Page;
use crate::protocol::{
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListTasksResult,
    ListToolsResult, Prompt, Resource, ResourceTemplate, Task, Tool, method,
};

// `inline` leaves each to be compiled by the programs that use it, which shortens their build.
impl Client {
    /// Lists the tools, following every page.
    ///
    /// Over HTTP in 2026-07-28, a tool with an invalid `x-mcp-header` is left out.
    ///
    /// If the connection is replaced between two pages, the listing starts again.
    ///
    /// ```no_run
    /// # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
    /// for tool in client.list_tools().await? {
    ///     println!("{}: {}", tool.name, tool.input_schema);
    /// }
    /// # Ok(()) }
    /// ```
    #[doc(alias = "ListTools")]
    pub fn list_tools(&self) -> Call<Vec<Tool>> {
        self.new_call(method::LIST_TOOLS, async |scope| pager(&scope).all_tools(false).await)
    }

    /// Gets one page of tools: the first, or the one that a `next_cursor` points to.
    #[doc(alias = "ListToolsByPage")]
    #[inline]
    pub fn list_tools_by_page(&self, cursor: Option<&str>) -> Call<ListToolsResult> {
        self.page(cursor)
    }

    /// Streams the tools, a page at a time.
    #[doc(alias = "IterTools")]
    #[inline]
    pub fn iter_tools(&self) -> Items<Tool> {
        Items::new::<ListToolsResult>(self)
    }

    /// Lists the prompts, following every page.
    #[doc(alias = "ListPrompts")]
    #[inline]
    pub fn list_prompts(&self) -> Call<Vec<Prompt>> {
        self.list::<ListPromptsResult>()
    }

    /// Gets one page of prompts: the first, or the one that a `next_cursor` points to.
    #[doc(alias = "ListPromptsByPage")]
    #[inline]
    pub fn list_prompts_by_page(&self, cursor: Option<&str>) -> Call<ListPromptsResult> {
        self.page(cursor)
    }

    /// Streams the prompts, a page at a time.
    #[doc(alias = "IterPrompts")]
    #[inline]
    pub fn iter_prompts(&self) -> Items<Prompt> {
        Items::new::<ListPromptsResult>(self)
    }

    /// Lists the resources, following every page.
    #[doc(alias = "ListResources")]
    #[inline]
    pub fn list_resources(&self) -> Call<Vec<Resource>> {
        self.list::<ListResourcesResult>()
    }

    /// Gets one page of resources: the first, or the one that a `next_cursor` points to.
    #[doc(alias = "ListResourcesByPage")]
    #[inline]
    pub fn list_resources_by_page(&self, cursor: Option<&str>) -> Call<ListResourcesResult> {
        self.page(cursor)
    }

    /// Streams the resources, a page at a time.
    #[doc(alias = "IterResources")]
    #[inline]
    pub fn iter_resources(&self) -> Items<Resource> {
        Items::new::<ListResourcesResult>(self)
    }

    /// Lists the resource templates, following every page.
    #[doc(alias = "ListResourceTemplates")]
    #[inline]
    pub fn list_resource_templates(&self) -> Call<Vec<ResourceTemplate>> {
        self.list::<ListResourceTemplatesResult>()
    }

    /// Gets one page of resource templates: the first, or the one that a `next_cursor` points to.
    #[doc(alias = "ListResourceTemplatesByPage")]
    #[inline]
    pub fn list_resource_templates_by_page(
        &self,
        cursor: Option<&str>,
    ) -> Call<ListResourceTemplatesResult> {
        self.page(cursor)
    }

    /// Streams the resource templates, a page at a time.
    #[doc(alias = "IterResourceTemplates")]
    #[inline]
    pub fn iter_resource_templates(&self) -> Items<ResourceTemplate> {
        Items::new::<ListResourceTemplatesResult>(self)
    }

    /// Lists the tasks, following every page. Only 2025-11-25 has this listing.
    #[doc(alias = "ListTasks")]
    #[inline]
    pub fn list_tasks(&self) -> Call<Vec<Task>> {
        self.list::<ListTasksResult>()
    }

    /// Gets one page of tasks: the first, or the one that a `next_cursor` points to.
    #[doc(alias = "ListTasksByPage")]
    #[inline]
    pub fn list_tasks_by_page(&self, cursor: Option<&str>) -> Call<ListTasksResult> {
        self.page(cursor)
    }

    /// Streams the tasks, a page at a time.
    #[inline]
    pub fn iter_tasks(&self) -> Items<Task> {
        Items::new::<ListTasksResult>(self)
    }

    fn list<P: Page>(&self) -> Call<Vec<P::Item>> {
        self.new_call(P::METHOD, async |scope| pager(&scope).all::<P>(false).await)
    }

    fn page<P: Page>(&self, cursor: Option<&str>) -> Call<P> {
        let cursor = cursor.map(|cursor| cursor.to_owned().into());
        self.new_call(P::METHOD, async |scope| pager(&scope).page(cursor, false).await)
    }
}
