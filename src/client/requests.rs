//! The operations that are one request each.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::call::Call;
use super::client::Client;
use super::steps::Plan;
use crate::connection::{Expects, Request};
use crate::error::Result;
use crate::intercept::Relay;
use crate::protocol::{
    CompleteRequest, CompleteResult, ExactObject, GetPromptResult, LoggingLevel, RawJson,
    ReadResourceResult, method,
};
use crate::wire::{self, Members};

impl Client {
    /// Checks that the server is alive.
    #[doc(alias = "Ping")]
    pub fn ping(&self) -> Call<()> {
        self.request_call(Ok(Request::new(method::PING)), Plan::Ping, |_, _| Ok(()))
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
        let request = Request::about(method::READ_RESOURCE, uri.as_ref());
        self.request_call(Ok(request), Plan::Cached { fresh: false }, |_, it| it.lenient())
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
        self.request_call(request, Plan::RoundsNoTask, |_, response| response.lenient())
    }

    /// Asks how a half-typed argument of a prompt or resource template might go on.
    #[doc(alias = "Complete")]
    pub fn complete(&self, request: CompleteRequest) -> Call<CompleteResult> {
        let (request, meta) = take_apart(method::COMPLETE.into(), &request);
        self.request_call(request, Plan::RoundsNoTask, |_, it| it.lenient())
            .set(|options| options.meta = meta)
    }

    /// Sets the least severe log messages that the server is to send. They arrive as
    /// notifications. The level is restored after a reconnection.
    #[doc(alias = "SetLevel", alias = "SetLoggingLevel")]
    pub fn set_level(&self, level: LoggingLevel) -> Call<()> {
        let request = Request::new(method::SET_LEVEL).with("level", &level);
        self.request_call(Ok(request), Plan::SessionSetting, |_, _| Ok(()))
    }

    /// Tells the server that the roots have changed. A 2026-07-28 server asks each time, so it is
    /// sent nothing.
    #[doc(alias = "RootListChanges")]
    pub fn root_list_changes(&self) -> Call<()> {
        self.new_call(method::ROOTS_CHANGED, async |scope| {
            let scope = scope.for_its_user().await?;
            if scope.link().await?.has(method::ROOTS_CHANGED) {
                scope
                    .send(&Request::new(method::ROOTS_CHANGED).expecting(Expects::Nothing))
                    .await?;
            }
            Ok(())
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
        self.request_call(request, Plan::Rounds, |_, it| it.result())
            .set(|options| options.meta = meta)
    }

    /// Sends another client's request, as a gateway does. The parameters and the result pass as
    /// they are written, and `relay` gets the server's input requests and log messages about it.
    ///
    /// A tool call gets its mirrored headers, and is followed through its task. `_meta` is left out
    /// of `params`: use [`Call::meta`].
    pub fn forward<'a>(
        &self,
        method: impl Into<Cow<'static, str>>,
        params: impl IntoIterator<Item = (&'a str, &'a RawValue)>,
        relay: Arc<dyn Relay>,
    ) -> Call<RawJson> {
        let mut request = Request::new(method);
        for (key, value) in params.into_iter().filter(|(key, _)| *key != "_meta") {
            if method::name_parameter(&request.method) == Some(key) {
                request.name = serde_json::from_str::<String>(value.get()).ok().map(Into::into);
            }
            request = request.with(key, value);
        }
        let plan =
            if request.method == method::CALL_TOOL { Plan::ToolResult } else { Plan::Rounds };
        self.request_call(Ok(request), plan, |_, it| it.result())
            .set(|options| options.relay = Some(relay))
    }

    /// Sends any notification. `params` is an object, or `()` for none.
    pub fn notify(&self, method: impl Into<Cow<'static, str>>, params: impl Serialize) -> Call<()> {
        let (notice, meta) = take_apart(method.into(), &params);
        let notice = match notice {
            Ok(notice) => notice.expecting(Expects::Nothing),
            Err(error) => return Call::failed(error),
        };
        self.new_call(notice.method.clone(), async move |scope| {
            scope.for_its_user().await?.send(&notice).await.map(drop)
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
fn take_apart(
    method: Cow<'static, str>,
    params: &impl Serialize,
) -> (Result<Request>, ExactObject) {
    let entries = Members::default().with_object("params", params);
    let entries =
        entries.and_then(|it| wire::entries(it.get::<RawJson>("params")?.as_str().as_bytes()));
    let mut entries = match entries {
        Ok(entries) => entries,
        Err(error) => return (Err(error.during(&method)), ExactObject::new()),
    };
    let find = |name: &str| entries.iter().find_map(|(key, value)| (key == name).then_some(value));
    let meta = find("_meta").and_then(|meta| meta.parse().ok()).unwrap_or_default();
    let name = method::name_parameter(&method).and_then(|key| find(key)?.parse::<String>().ok());
    entries.retain(|(key, _)| key != "_meta");
    // The server holds this one back until the task is over.
    let expects =
        if method == method::TASK_RESULT { Expects::LateResponse } else { Expects::Response };
    let (name, params) = (name.map(Into::into), entries.iter().collect());
    (Ok(Request { name, params, expects, ..Request::new(method) }), meta)
}
