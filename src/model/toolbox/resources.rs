//! Two tools with which a model finds and reads resources.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::source::{ToolSource, built_in_tool};
use crate::Client;
use crate::error::Result;
use crate::model::json::without_nulls;
use crate::model::messages::shown::{embed, is_for_model};
use crate::model::response::invalid;
use crate::protocol::{CallToolResult, Content, ExactObject, Resource, ResourceTemplate, Tool};

const LIST: &str = "list_resources";
const READ: &str = "read_resource";

/// A source with the tools `list_resources` and `read_resource`, so that a model can follow a link.
/// Make it from a [`Client`] or a `Hub`.
///
/// ```
/// use mcp_dial::model::{Provider, ResourceTools, ToolSource, Toolbox};
///
/// # fn run(client: mcp_dial::Client) {
/// let source = ResourceTools::from(client.clone()).and(client);
/// let toolbox = Toolbox::new(source, Provider::Anthropic);
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct ResourceTools(Origin);

#[derive(Debug, Clone)]
enum Origin {
    Client(Client),
    #[cfg(feature = "hub")]
    Hub(crate::Hub),
}

/// The arguments of either tool.
#[derive(Deserialize)]
struct Arguments {
    query: Option<String>,
    uri: Option<String>,
    #[cfg(feature = "hub")]
    server: Option<String>,
}

impl From<Client> for ResourceTools {
    fn from(client: Client) -> Self {
        Self(Origin::Client(client))
    }
}

#[cfg(feature = "hub")]
impl From<crate::Hub> for ResourceTools {
    fn from(hub: crate::Hub) -> Self {
        Self(Origin::Hub(hub))
    }
}

impl ResourceTools {
    async fn list(&self, query: &str) -> Result<Vec<Content>> {
        let mut lines = Vec::new();
        match &self.0 {
            Origin::Client(client) => {
                let resources = or_none(client.list_resources().await)?;
                let templates = or_none(client.list_resource_templates().await)?;
                lines.extend(describe(None, &resources, &templates));
            }
            #[cfg(feature = "hub")]
            Origin::Hub(hub) => {
                for (server, resources) in hub.resources() {
                    lines.extend(describe(Some(&server), &resources, &[]));
                }
                for (server, templates) in hub.resource_templates() {
                    lines.extend(describe(Some(&server), &[], &templates));
                }
            }
        }
        let query = query.to_lowercase();
        lines.retain(|line| line.to_lowercase().contains(&query));
        let text =
            if lines.is_empty() { "No resource was found.".into() } else { lines.join("\n") };
        Ok(vec![Content::text(text)])
    }

    async fn read(&self, arguments: Arguments) -> Result<Vec<Content>> {
        let uri = arguments.uri.ok_or_else(|| invalid("`uri` must be a string"))?;
        let read = match &self.0 {
            Origin::Client(client) => client.read_resource(uri).await?,
            #[cfg(feature = "hub")]
            Origin::Hub(hub) => {
                // A link in a tool's result need not be in any list.
                let server = arguments.server.map_or_else(|| hub.route_resource(&uri), Ok);
                let server = server.map_err(|error| {
                    let all = Vec::from_iter(hub.states().into_keys());
                    error.and(format_args!("set `server` to the one of {all:?} that gave the link"))
                })?;
                hub.read_resource_from(&server, &uri).await?
            }
        };
        Ok(read.contents.into_iter().map(embed).collect())
    }
}

#[async_trait]
impl ToolSource for ResourceTools {
    async fn tools(&self) -> Result<Arc<[Tool]>> {
        let text = |description| json!({"type": "string", "description": description});
        let query = json!({"query": text("Lists only those that contain this text.")});
        let (uri, server) = (text("Its URI."), text("Its server, if the URI alone is not enough."));
        let is_alone = matches!(self.0, Origin::Client(_));
        let place =
            if is_alone { json!({"uri": uri}) } else { json!({"uri": uri, "server": server}) };
        Ok(Arc::new([
            built_in_tool(
                LIST,
                "Lists the resources that can be read, and templates of URIs.",
                query,
                &[],
            ),
            built_in_tool(READ, "Reads a resource from a list or a link.", place, &["uri"]),
        ]))
    }

    async fn call_tool(&self, name: &str, arguments: ExactObject) -> Result<CallToolResult> {
        let arguments: Arguments =
            arguments.parse().map_err(|cause| invalid(format!("wrong arguments: {cause}")))?;
        let content = match name {
            LIST => self.list(arguments.query.as_deref().unwrap_or_default()).await,
            READ => self.read(arguments).await,
            _ => Err(invalid(format!("there is no tool named {name:?}"))),
        };
        content.map(CallToolResult::new)
    }
}

/// A server without resources or templates may not know the method.
fn or_none<T>(listed: Result<Vec<T>>) -> Result<Vec<T>> {
    match listed {
        Err(error) if error.has_code(crate::protocol::RpcError::METHOD_NOT_FOUND) => Ok(Vec::new()),
        listed => listed,
    }
}

/// A line of JSON for each.
fn describe(
    server: Option<&str>,
    resources: &[Resource],
    templates: &[ResourceTemplate],
) -> Vec<String> {
    let resources = resources.iter().filter(|resource| is_for_model(resource.annotations.as_ref()));
    let resources = resources.map(|resource| {
        ("uri", &resource.uri, &resource.name, &resource.description, &resource.mime_type)
    });
    let templates = templates.iter().filter(|template| is_for_model(template.annotations.as_ref()));
    let templates = templates.map(|template| {
        (
            "uriTemplate",
            &template.uri_template,
            &template.name,
            &template.description,
            &template.mime_type,
        )
    });
    let lines = resources.chain(templates).map(|(key, uri, name, about, mime_type)| {
        let line = json!({
            key: uri, "name": name, "description": about, "mimeType": mime_type, "server": server,
        });
        without_nulls(line).to_string()
    });
    lines.collect()
}
