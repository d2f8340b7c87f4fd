//! The operations that are one request each.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Call, Client};
use crate::connection::Request;
use crate::error::Result;
use crate::protocol::{
    CompleteRequest, CompleteResult, GetPromptResult, JsonObject, LoggingLevel, ReadResourceResult,
    method,
};
use crate::wire::Members;

impl Client {
    /// Checks that the server is alive.
    #[doc(alias = "Ping")]
    pub fn ping(&self) -> Call<()> {
        let ping = self.core.connection.last_link().map(|link| link.era.ping().method);
        self.call(ping.unwrap_or(method::PING.into()), async |scope| {
            scope.send(&scope.link().await?.era.ping()).await.map(drop)
        })
    }

    /// Reads a resource.
    ///
    /// ```no_run
    /// # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
    /// for part in client.read_resource("file:///notes.md").await?.contents {
    ///     println!("{}", part.text.unwrap_or_default());
    /// }
    /// # Ok(()) }
    /// ```
    #[doc(alias = "ReadResource")]
    pub fn read_resource(&self, uri: impl AsRef<str>) -> Call<ReadResourceResult> {
        let key = (method::READ_RESOURCE, Some(uri.as_ref().to_owned()));
        self.call_with(Ok(Request::about(key.0, uri.as_ref())), async |scope, request| {
            scope.cached(key, request, false, |read: &ReadResourceResult| read.ttl_ms).await
        })
    }

    /// Gets a prompt. `arguments` is an object of strings, or `()` for none.
    ///
    /// ```no_run
    /// # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
    /// let prompt = client.get_prompt("review", mcp_dial::json!({"language": "Rust"})).await?;
    /// # Ok(()) }
    /// ```
    #[doc(alias = "GetPrompt")]
    pub fn get_prompt(
        &self,
        name: impl AsRef<str>,
        arguments: impl Serialize,
    ) -> Call<GetPromptResult> {
        let request = with_arguments(method::GET_PROMPT, name.as_ref(), &arguments);
        self.call_with(request, async |scope, mut request| {
            scope.complete(&mut request).await?.result()
        })
    }

    /// Asks how a half-typed argument of a prompt or resource template might go on.
    #[doc(alias = "Complete")]
    pub fn complete(&self, request: CompleteRequest) -> Call<CompleteResult> {
        self.request(method::COMPLETE, request)
    }

    /// Sets the least severe log messages that the server is to send. They arrive as
    /// notifications. The level is restored after a reconnection.
    #[doc(alias = "SetLevel", alias = "SetLoggingLevel")]
    pub fn set_level(&self, level: LoggingLevel) -> Call<()> {
        self.call(method::SET_LEVEL, async |scope| {
            scope.connection().set_level(level, &scope.caller).await
        })
    }

    /// Tells the server that the roots have changed. A 2026-07-28 server asks each time, so it is
    /// sent nothing.
    #[doc(alias = "RootListChanges")]
    pub fn root_list_changes(&self) -> Call<()> {
        self.call_with(Ok(Request::new(method::ROOTS_CHANGED)), async |scope, notice| {
            if !scope.link().await?.has(&notice.method) {
                return Ok(());
            }
            scope.connection().send_notification(&notice, &scope.caller).await
        })
    }

    /// Sends any request. `params` is an object, or `()` for none. Input rounds are handled, and a
    /// task is returned as it came.
    ///
    /// ```no_run
    /// # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
    /// let status: serde_json::Value = client.request("acme/status", ()).await?;
    /// # Ok(()) }
    /// ```
    pub fn request<T: DeserializeOwned + Send>(
        &self,
        method: impl Into<Cow<'static, str>>,
        params: impl Serialize,
    ) -> Call<T> {
        let (request, meta) = take_apart(method.into(), &params);
        self.call_with(request, async |scope, mut request| {
            scope.converse(&mut request).await?.0.result()
        })
        .set(|options| options.meta = meta)
    }

    /// Sends any notification. `params` is an object, or `()` for none.
    pub fn notify(&self, method: impl Into<Cow<'static, str>>, params: impl Serialize) -> Call<()> {
        let (notice, meta) = take_apart(method.into(), &params);
        self.call_with(notice, async |scope, notice| {
            scope.connection().send_notification(&notice, &scope.caller).await
        })
        .set(|options| options.meta = meta)
    }
}

pub(super) fn with_arguments(
    method: &'static str,
    name: &str,
    arguments: &impl Serialize,
) -> Result<Request> {
    let mut request = Request::about(method, name);
    request.params =
        request.params.with_object("arguments", arguments).map_err(|e| e.during(method))?;
    Ok(request)
}

/// Separates the caller's `_meta` from the other parameters, to be merged with the client's own.
fn take_apart(method: Cow<'static, str>, params: &impl Serialize) -> (Result<Request>, JsonObject) {
    let take_object = |from: &mut JsonObject, key| match from.remove(key) {
        Some(Value::Object(object)) => object,
        _ => JsonObject::new(),
    };
    let mut params =
        match Members::default().with_object("params", params).and_then(|m| m.to_object()) {
            Ok(mut wrapper) => take_object(&mut wrapper, "params"),
            Err(error) => return (Err(error.during(&method)), JsonObject::new()),
        };
    let meta = take_object(&mut params, "_meta");
    let name =
        method::name_parameter(&method).and_then(|key| params.get(key)?.as_str()).map(Into::into);
    let params = Members::default().with_all(&params);
    (Ok(Request { name, params, ..Request::new(method) }), meta)
}
