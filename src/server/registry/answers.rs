//! A registry as a backend: answers each request from its entries.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;

use super::Registry;
use super::catalog::{Catalog, Entry};
use super::prompt::PromptEntry;
use super::resource::{ResourceEntry, TemplateEntry};
use super::tool::{ToolEntry, settle};
use crate::error::excerpt;
use crate::protocol::{
    CompleteRequest, CompleteResult, CompletionArgument, JsonObject, ListCapability, Notification,
    RawJson, ReadResourceResult, Reference, ResourcesCapability, RpcError, ServerCapabilities,
    SubscriptionFilter, method,
};
use crate::server::backend::{Backend, Description};
use crate::server::error::{invalid_params, not_found, unknown_method};
use crate::server::request::Request;
use crate::server::request::caller::Caller;
use crate::wire::json::raw::encode;

#[async_trait]
impl Backend for Registry {
    async fn describe(&self, _: &Caller) -> Result<Description, RpcError> {
        Ok(Description { capabilities: capabilities(&self.0), instructions: None })
    }

    async fn handle(&self, request: Request) -> Result<RawJson, RpcError> {
        let catalog = &self.0;
        match request.method() {
            method::LIST_TOOLS => {
                let all = catalog.all::<ToolEntry>();
                request.page(all.values().map(|entry| &entry.tool), |tool| &tool.name)
            }
            method::LIST_PROMPTS => {
                let all = catalog.all::<PromptEntry>();
                request.page(all.values().map(|entry| &entry.prompt), |prompt| &prompt.name)
            }
            method::LIST_RESOURCES => {
                let all = catalog.all::<ResourceEntry>();
                request.page(all.values().map(|entry| &entry.resource), |resource| &resource.uri)
            }
            method::LIST_RESOURCE_TEMPLATES => {
                let all = catalog.all::<TemplateEntry>();
                request.page(all.values().map(|entry| &entry.template), |template| {
                    &template.uri_template
                })
            }
            method::CALL_TOOL => {
                let entry = find::<ToolEntry>(catalog, "tool", request.name())?;
                // Decoded first, so that arguments past a limit do not become a task.
                let (arguments, modern) =
                    (request.param("arguments")?, request.caller().is_modern());
                request.admit(&entry.tool).await?;
                encode(&settle(entry.call(request, arguments).await, modern)?)
            }
            method::GET_PROMPT => {
                encode(&find::<PromptEntry>(catalog, "prompt", request.name())?.get(request).await?)
            }
            method::READ_RESOURCE => encode(&read(catalog, request).await?),
            method::COMPLETE => encode(&complete(catalog, request).await?),
            other => Err(unknown_method(other)),
        }
    }

    async fn watch(
        &self,
        _: &Caller,
        filter: SubscriptionFilter,
    ) -> Result<BoxStream<'static, Notification>, RpcError> {
        Ok(self.0.watchers.watch(filter))
    }
}

/// Tools are always declared, and the rest only if there are some.
fn capabilities(catalog: &Catalog) -> ServerCapabilities {
    let list = || ListCapability { list_changed: Some(true), ..ListCapability::new() };
    let (list_changed, subscribe) = (Some(true), Some(true));
    let resources = ResourcesCapability { list_changed, subscribe, ..ResourcesCapability::new() };
    let completes = catalog.any(|prompt: &PromptEntry| !prompt.completers.is_empty())
        || catalog.any(|template: &TemplateEntry| !template.completers.is_empty());
    ServerCapabilities {
        tools: Some(list()),
        prompts: catalog.any::<PromptEntry>(|_| true).then(list),
        resources: catalog.has_resources().then_some(resources),
        completions: completes.then(JsonObject::new),
        ..ServerCapabilities::new()
    }
}

pub fn find<E: Entry>(catalog: &Catalog, kind: &str, key: &str) -> Result<Arc<E>, RpcError> {
    catalog
        .find(key)
        .ok_or_else(|| invalid_params(format!("there is no {kind} {:?}", excerpt(key))))
}

async fn read(catalog: &Catalog, request: Request) -> Result<ReadResourceResult, RpcError> {
    let uri = request.name();
    if let Some(entry) = catalog.find::<ResourceEntry>(uri) {
        return entry.read(request).await;
    }
    let templates = catalog.all::<TemplateEntry>().into_values();
    let matching = templates.filter_map(|entry| Some((entry.matcher.matches(uri)?, entry)));
    let best = matching.max_by_key(|(_, entry)| entry.matcher.fixed_length);
    let (variables, entry) = best.ok_or_else(|| not_found(uri))?;
    entry.read(request, variables).await
}

async fn complete(catalog: &Catalog, request: Request) -> Result<CompleteResult, RpcError> {
    let asked = CompleteRequest::new(
        request.param::<Reference>("ref")?,
        request.param::<CompletionArgument>("argument")?,
    );
    let asked = CompleteRequest { context: request.param("context")?, ..asked };
    let completers = match &asked.reference {
        Reference::Prompt(prompt) => {
            find::<PromptEntry>(catalog, "prompt", &prompt.name)?.completers.clone()
        }
        Reference::Resource(resource) if catalog.find::<ResourceEntry>(&resource.uri).is_some() => {
            Default::default()
        }
        Reference::Resource(resource) => {
            find::<TemplateEntry>(catalog, "resource template", &resource.uri)?.completers.clone()
        }
        Reference::Other(_) | Reference::Unreadable(_) => {
            return Err(invalid_params("`ref` is of an unknown type"));
        }
    };
    completers.complete(asked, request).await
}
