//! The extension's requests, each sent only to a server that has declared it.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Client;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{JsonObject, Resource, ServerCapabilities};

const EXTENSION: &str = "io.modelcontextprotocol/skills";
/// The default of the client's own listings.
const MAX_PAGES: usize = 10_000;

/// The settings that a server gives with its declaration of the extension.
pub(super) fn declaration(capabilities: &ServerCapabilities) -> Option<&Value> {
    capabilities.extensions.as_ref()?.get(EXTENSION).filter(|settings| settings.is_object())
}

async fn require_extension(client: &Client) -> Result<Value> {
    let capabilities = match client.server_capabilities() {
        Some(capabilities) => capabilities,
        // A resumed client has not seen them.
        None if client.is_initialized() => client.discover().await?.capabilities,
        None => client.initialize().await?.capabilities,
    };
    declaration(&capabilities).cloned().ok_or_else(|| unsupported(EXTENSION))
}

pub(super) async fn list(client: &Client) -> Result<Vec<Value>> {
    require_extension(client).await?;
    all_pages(client, "skills/list", JsonObject::new(), "skills").await
}

pub(super) async fn get(client: &Client, uri: &str) -> Result<Value> {
    require_extension(client).await?;
    let mut result: JsonObject = client.request("skills/get", about(uri)).idempotent().await?;
    let entry =
        result.remove("skill").filter(|entry| entry.get("uri").is_some_and(|listed| listed == uri));
    entry
        .ok_or_else(|| invalid(format!("skills/get: the answer is not the skill {}", excerpt(uri))))
}

pub(super) async fn read_directory(client: &Client, uri: &str) -> Result<Vec<Resource>> {
    if require_extension(client).await?.get("directoryRead") != Some(&Value::Bool(true)) {
        return Err(unsupported("`directoryRead`"));
    }
    all_pages(client, "resources/directory/read", about(uri), "resources").await
}

/// The bytes of a file, not yet verified. The client's cache may hold an older version.
pub(super) async fn read_file(client: &Client, uri: &str) -> Result<Vec<u8>> {
    let contents = client.read_resource(uri).fresh().await?.contents;
    let is_alone = contents.len() == 1;
    let file = contents.into_iter().find(|part| is_alone || part.uri == uri);
    let problem = |problem| invalid(format!("resources/read: {} {problem}", excerpt(uri)));
    match file.map(|file| (file.text, file.blob)) {
        Some((Some(text), _)) => Ok(text.into_bytes()),
        Some((_, Some(blob))) => {
            BASE64_STANDARD.decode(blob).map_err(|_| problem("is not valid base64"))
        }
        _ => Err(problem("came without contents")),
    }
}

async fn all_pages<T: DeserializeOwned>(
    client: &Client,
    method: &'static str,
    mut params: JsonObject,
    member: &str,
) -> Result<Vec<T>> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    while seen.len() < MAX_PAGES {
        let mut page: JsonObject = client.request(method, &params).idempotent().await?;
        let items = page
            .remove(member)
            .ok_or_else(|| invalid(format!("{method}: the answer has no `{member}`")))?;
        let items: Option<Vec<T>> = serde_json::from_value(items)
            .map_err(|cause| invalid(format!("{method}: {}", excerpt(&cause.to_string()))))?;
        all.extend(items.into_iter().flatten());
        let is_modern = client.protocol_version().is_some_and(|version| version.is_modern());
        // Before 2026-07-28, servers end a listing with an empty cursor.
        let next = page
            .get("nextCursor")
            .and_then(Value::as_str)
            .filter(|cursor| is_modern || !cursor.is_empty());
        let Some(cursor) = next else { return Ok(all) };
        if !seen.insert(cursor.to_owned()) {
            return Err(invalid(format!("{method}: the server repeated a cursor")));
        }
        params.insert("cursor".into(), cursor.into());
    }
    Err(Error::new(ErrorKind::Limit, format!("{method}: the listing has over {MAX_PAGES} pages")))
}

fn about(uri: &str) -> JsonObject {
    JsonObject::from_iter([("uri".into(), uri.into())])
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidResponse, message)
}

fn unsupported(what: &str) -> Error {
    let message = format!("the server does not declare {what}");
    Error::new(ErrorKind::Unsupported, message).with_may_have_run(false)
}
