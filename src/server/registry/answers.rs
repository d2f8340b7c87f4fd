//! Answers requests from a catalog.

use std::sync::Arc;

use super::catalog::{Catalog, Entry};
use super::prompt::PromptEntry;
use super::resource::{ResourceEntry, TemplateEntry};
use super::tool::entry::ToolEntry;
use super::tool::results::settle;
use crate::error::excerpt;
use crate::protocol::{
    CompleteRequest, CompleteResult, CompletionArgument, JsonObject, ListCapability, RawJson,
    ReadResourceResult, Reference, ResourcesCapability, RpcError, ServerCapabilities, method,
};
use crate::server::errors::{invalid_params, not_found, unknown_method};
use crate::server::request::Request;
use crate::wire::json::raw::encode;

/// Tools are always declared, and the rest only if there are some.
pub fn capabilities(catalog: &Catalog) -> ServerCapabilities {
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

pub async fn answer(catalog: &Catalog, request: Request) -> Result<RawJson, RpcError> {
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
            request.page(all.values().map(|entry| &entry.template), |it| &it.uri_template)
        }
        method::CALL_TOOL => {
            let entry = find::<ToolEntry>(catalog, "tool", request.name())?;
            // Decoded first, so that arguments past a limit do not become a task.
            let (arguments, modern) = (request.param("arguments")?, request.caller().is_modern());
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
        Reference::Prompt(it) => {
            find::<PromptEntry>(catalog, "prompt", &it.name)?.completers.clone()
        }
        Reference::Resource(it) if catalog.find::<ResourceEntry>(&it.uri).is_some() => {
            Default::default()
        }
        Reference::Resource(it) => {
            find::<TemplateEntry>(catalog, "resource template", &it.uri)?.completers.clone()
        }
        Reference::Other(_) | Reference::Unreadable(_) => {
            return Err(invalid_params("`ref` is of an unknown type"));
        }
    };
    completers.complete(asked, request).await
}
