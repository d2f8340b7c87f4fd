//! One tool call within one deadline, for a program that has something to fall back on.

use std::env;
use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::Client;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{CallToolResult, ExactObject, ProtocolVersion, RawJson};
use crate::transport::{Http, StreamableHttp};
use crate::util::later;

const TIMEOUT: Duration = Duration::from_millis(1500);
/// Long enough to write the request that ends the session, in case the program exits next. The
/// response to that is not worth a round trip.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(20);

/// Calls a tool on an HTTP server, from connecting to closing, within one deadline.
///
/// It holds no connection: each [`call_tool`](Self::call_tool) makes its own.
///
/// A name lookup cannot be interrupted, and a Tokio runtime waits for one when it is dropped. If a
/// stalled resolver must not delay your exit either, end with `Runtime::shutdown_background` or
/// `std::process::exit`.
///
/// ```no_run
/// # use mcp_dial::oneshot::OneShot;
/// # use serde_json::json;
/// # async fn run() -> mcp_dial::Result<()> {
/// #[derive(serde::Deserialize)]
/// struct Guide {
///     text: String,
/// }
///
/// let server = OneShot::new("https://example.com/mcp")?;
/// match server.call_tool::<Guide>("guide", json!({"topic": "install"})).await {
///     Ok(guide) => println!("{}", guide.text),
///     Err(_) => println!("the built-in guide"),
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct OneShot {
    url: String,
    reqwest_client: Option<reqwest::Client>,
    timeout: Duration,
    protocol_version: Option<ProtocolVersion>,
    locked_version: Option<String>,
    argument_field: String,
    payload_field: String,
}

impl OneShot {
    /// Fails if `url` is not an HTTP or HTTPS URL.
    pub fn new(url: impl AsRef<str>) -> Result<Self> {
        StreamableHttp::new(&url).map(|_| Self {
            url: url.as_ref().to_owned(),
            reqwest_client: None,
            timeout: TIMEOUT,
            protocol_version: None,
            locked_version: None,
            argument_field: "forVersion".into(),
            payload_field: "served_for".into(),
        })
    }

    /// The time that each call has for everything. The default is 1.5 s.
    ///
    /// The probe for the revision gets half of it. Closing gets what is left, up to 250 ms, and
    /// never costs you the answer.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Takes the [`timeout`](Self::timeout) from an environment variable, written like `800ms` or
    /// `2.5s`. One that is unset or empty changes nothing, and any other value is an error.
    pub fn timeout_from_env(self, variable: &str) -> Result<Self> {
        let value = env::var_os(variable).unwrap_or_default();
        match value.to_string_lossy().trim() {
            "" => Ok(self),
            text => parse_duration(text).map(|timeout| self.timeout(timeout)).ok_or_else(|| {
                let message =
                    format!("{variable}: expected a time like 800ms or 2.5s, not {text:?}");
                Error::new(ErrorKind::InvalidInput, message)
            }),
        }
    }

    /// Sends the requests with this client, and so with its headers and proxy. See
    /// [`Http::reqwest_client`] on redirects.
    pub fn reqwest_client(mut self, client: reqwest::Client) -> Self {
        self.reqwest_client = Some(client);
        self
    }

    /// Speaks this revision without probing. From 2026-07-28 on, a call is then one request.
    pub fn protocol_version(mut self, version: ProtocolVersion) -> Self {
        self.protocol_version = Some(version);
        self
    }

    /// Sends your program's version with every call, as the argument `forVersion`. A payload whose
    /// `served_for` names another version is then a [`VersionMismatch`].
    ///
    /// A payload without that field passes.
    pub fn version_lock(mut self, version: impl Into<String>) -> Self {
        self.locked_version = Some(version.into());
        self
    }

    /// Renames `forVersion` and `served_for`.
    pub fn version_fields(
        mut self,
        argument: impl Into<String>,
        payload: impl Into<String>,
    ) -> Self {
        (self.argument_field, self.payload_field) = (argument.into(), payload.into());
        self
    }

    /// Connects, calls and closes. Returns the payload, which is found as by
    /// [`CallToolResult::parse`].
    ///
    /// A result marked `isError`, or a payload with a string in `error`, fails with
    /// [`ErrorKind::Tool`] and a [`ToolError`] as its [`detail`](Error::detail).
    ///
    /// A payload that is not JSON, or does not fit your type, fails with
    /// [`ErrorKind::InvalidResponse`].
    pub async fn call_tool<T: DeserializeOwned>(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<T> {
        let deadline = later(Instant::now(), self.timeout);
        let arguments = self.with_version(arguments)?;
        let client = self.client()?;
        let result = self.call(&client, name, arguments, deadline).await;
        let closing = tokio::spawn(async move { drop(client.close().await) });
        let _ = timeout_at(deadline.min(Instant::now() + CLOSE_TIMEOUT), closing).await;
        self.payload(name, result?)
    }

    fn client(&self) -> Result<Client> {
        let mut transport = StreamableHttp::new(&self.url)?.continuous_listening(false);
        if let Some(client) = &self.reqwest_client {
            transport = transport.reqwest_client(client.clone());
        }
        // A server that ignores the probe must leave time for the handshake.
        let mut builder = Client::builder().discover_timeout(self.timeout / 2);
        if let Some(version) = &self.protocol_version {
            builder = builder.protocol_version(version.clone());
        }
        Ok(builder.build(Http::from(transport)))
    }

    async fn call(
        &self,
        client: &Client,
        name: &str,
        arguments: ExactObject,
        deadline: Instant,
    ) -> Result<CallToolResult> {
        let late =
            |step| Error::new(ErrorKind::Timeout, format!("{step} within {:?}", self.timeout));
        let connect = async {
            match self.protocol_version.clone().filter(ProtocolVersion::is_modern) {
                Some(version) => client.resume(version).await,
                None => client.initialize().await.map(drop),
            }
        };
        let connected = timeout_at(deadline, connect).await;
        connected.map_err(|_| late("could not connect").with_may_have_run(false))??;
        let result = timeout_at(deadline, client.call_tool(name, arguments)).await;
        result.map_err(|_| late("the tool did not answer"))?
    }

    fn with_version(&self, arguments: impl Serialize) -> Result<ExactObject> {
        let arguments = RawJson::new(&arguments).map_err(|cause| {
            Error::caused_by(ErrorKind::InvalidInput, "cannot encode the arguments", cause)
        })?;
        let no_object = |_| Error::new(ErrorKind::InvalidInput, "the arguments are no object");
        let mut arguments =
            arguments.parse::<Option<ExactObject>>().map_err(no_object)?.unwrap_or_default();
        if let Some(version) = &self.locked_version {
            arguments.insert(self.argument_field.clone(), version.as_str().into());
        }
        Ok(arguments)
    }

    fn payload<T: DeserializeOwned>(&self, name: &str, result: CallToolResult) -> Result<T> {
        let unfit = |cause: &dyn fmt::Display| {
            let cause = excerpt(&cause.to_string());
            let message = format!("the payload of tool {name:?} is not the expected JSON: {cause}");
            Error::new(ErrorKind::InvalidResponse, message)
        };
        let (is_error, text) = (result.is_error(), result.text().into_owned());
        // A failure has a payload too.
        let json: RawJson = match (CallToolResult { is_error: None, ..result }).parse() {
            Ok(json) => json,
            Err(_) if is_error => Value::from(text.as_str()).into(),
            Err(cause) => return Err(unfit(&cause)),
        };
        let payload: Value = json.parse().map_err(|cause| unfit(&cause))?;

        let names_error = payload.get("error").is_some_and(Value::is_string);
        let code = member(&payload, "error").filter(|_| is_error || names_error);
        if is_error || code.is_some() {
            let detail = member(&payload, "detail").or((code.is_none()).then_some(text));
            let failure = ToolError { code, detail, body: payload };
            let message = format!("tool {name:?} failed: {}", excerpt(&failure.to_string()));
            return Err(Error::new(ErrorKind::Tool, message).with_detail(failure));
        }
        if let Some(wanted) = self.locked_version.clone()
            && let Some(served) = member(&payload, &self.payload_field)
            && served != wanted
        {
            let message =
                format!("tool {name:?} answered for version {}, not {wanted}", excerpt(&served));
            let mismatch = VersionMismatch { wanted, served, body: payload };
            return Err(Error::new(ErrorKind::VersionMismatch, message).with_detail(mismatch));
        }
        json.parse().map_err(|cause| unfit(&cause))
    }
}

/// Leaves out the URL, which may hold a key.
impl fmt::Debug for OneShot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OneShot")
            .field("timeout", &self.timeout)
            .field("protocol_version", &self.protocol_version)
            .field("version_lock", &self.locked_version)
            .finish_non_exhaustive()
    }
}

/// A member as text. `null` and `""`, which Go servers send for an unset field, are absent.
fn member(payload: &Value, name: &str) -> Option<String> {
    match payload.get(name)? {
        Value::Null => None,
        Value::String(text) => (!text.is_empty()).then(|| text.clone()),
        other => Some(other.to_string()),
    }
}

fn parse_duration(text: &str) -> Option<Duration> {
    let (number, per_second) = match text.strip_suffix("ms") {
        Some(number) => (number, 1000.0),
        None => (text.strip_suffix('s')?, 1.0),
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? / per_second).ok()
}

/// The [`detail`](Error::detail) of a [`OneShot`] error of kind [`ErrorKind::Tool`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolError {
    /// The payload's `error`.
    pub code: Option<String>,
    /// The payload's `detail`. If it has neither that nor `error`, the result's text.
    pub detail: Option<String>,
    /// The whole payload. Text that is not JSON is kept as a string.
    pub body: Value,
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.code.iter().chain(&self.detail).map(String::as_str).collect();
        f.write_str(&parts.join(": "))
    }
}

/// The [`detail`](Error::detail) of an error of kind [`ErrorKind::VersionMismatch`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct VersionMismatch {
    /// The version given to [`OneShot::version_lock`].
    pub wanted: String,
    /// The version that the server answered for.
    pub served: String,
    /// The whole payload.
    pub body: Value,
}
