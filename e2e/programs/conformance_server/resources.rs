//! Resources of text and of bytes, and a template.

use std::future::ready;

use mcp_dial::server::{ResourceDefinition, ResourceTemplateDefinition, Server};
use mcp_dial::{Result, json};

pub fn add_all(server: &Server) -> Result<()> {
    let resource = |name: &str, mime_type: &str| {
        ResourceDefinition::new(format!("test://{name}"), name, "For the suite.")
            .mime_type(mime_type)
    };
    for name in ["static-text", "watched-resource"] {
        server.add_resource(resource(name, "text/plain"), |call| ready(Ok(call.text("Text."))))?;
    }
    let bytes = resource("static-binary", "application/octet-stream");
    server.add_resource(bytes, |call| ready(Ok(call.blob([0, 1, 254, 255]))))?;

    let data = ResourceTemplateDefinition::new("test://template/{id}/data", "data", "Data by id.");
    server.add_resource_template(data.mime_type("application/json"), |call| {
        ready(Ok(call.text(json!({"id": call.variable("id")}).to_string())))
    })
}
