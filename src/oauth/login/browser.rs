//! The login of desktops and command lines: the user's browser, and a listener on loopback.

use std::fmt;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::routing::get;
use http::header::CONNECTION;
use http::{StatusCode, Uri};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

use super::{Login, LoginRequest};
use crate::error::{BoxError, Result};
use crate::oauth::error::invalid;
use crate::oauth::grant::{Callback, DEFAULT_REDIRECT, parse_redirect, with_port};

/// Prints the login page's URL to stderr, opens it in the user's browser, and waits on loopback
/// for the browser to come back.
///
/// On Windows and WSL, no shell gets the URL.
#[derive(Clone)]
pub struct Browser {
    show: Arc<dyn Fn(&Url) + Send + Sync>,
}

impl Browser {
    /// Listens at `http://127.0.0.1:<port>/callback`, on the last login's port or else a free one.
    /// [`OAuth::redirect_uri`](crate::oauth::OAuth::redirect_uri) sets another `http` URL on loopback.
    pub fn new() -> Self {
        Self { show: Arc::new(print_and_open) }
    }

    /// Hands the page's URL to `show`, instead of printing and opening it. It should be brief.
    #[must_use]
    pub fn on_url(mut self, show: impl Fn(&Url) + Send + Sync + 'static) -> Self {
        self.show = Arc::new(show);
        self
    }
}

#[async_trait]
impl Login for Browser {
    async fn log_in(&self, request: &LoginRequest<'_>) -> Result<String, BoxError> {
        let redirect_uri = request.redirect_uri().unwrap_or(DEFAULT_REDIRECT);
        let listener = listen(redirect_uri, request.registered_redirect_uri().await?).await?;
        let redirect_uri = with_port(redirect_uri, listener.local_addr()?.port());
        let url = request.authorization_url(&redirect_uri).await?;
        let state = Callback::parse(url.as_str()).state().cloned();

        let (answer, mut answered) = mpsc::channel(1);
        let page = get(async move |uri: Uri| {
            let uri = uri.to_string();
            let callback = Callback::parse(&uri);
            // Any web page can reach this port, so a stray request must not end the login.
            let (status, text) = if callback.state() != state.as_ref() {
                (StatusCode::BAD_REQUEST, "This is not the answer to the login that is under way.")
            } else if answer.try_send(uri).is_ok() && callback.get("code").is_some() {
                (StatusCode::OK, "You can close this page and return to the application.")
            } else {
                (StatusCode::OK, "The login did not succeed. The application has the details.")
            };
            (status, [(CONNECTION, "close")], text)
        });

        (self.show)(&url);
        tokio::select! {
            Some(callback) = answered.recv() => Ok(callback),
            _ = axum::serve(listener, Router::new().fallback(page)) => Err("the listener ended".into()),
        }
    }
}

fn loopback_url(uri: &str) -> Result<Url> {
    let url = parse_redirect(uri)?.url().clone();
    if url.scheme() != "http" {
        return Err(invalid("a `Browser` listens at a URL like http://127.0.0.1:8765/callback"));
    }
    Ok(url)
}

/// Many servers compare a redirect URI with its port, so port 0 first stands for the one that the
/// client has `registered`.
async fn listen(redirect_uri: &str, registered: Option<String>) -> Result<TcpListener, BoxError> {
    let bind = async |url: Url| TcpListener::bind(&*url.socket_addrs(|| None)?).await;
    if let Some(registered) = registered
        && let Ok(url) = loopback_url(&registered)
        && url.port().is_some_and(|port| with_port(redirect_uri, port) == registered)
        && let Ok(listener) = bind(url).await
    {
        return Ok(listener);
    }
    let listening = bind(loopback_url(redirect_uri)?).await;
    Ok(listening.map_err(|error| format!("could not listen for the redirect: {error}"))?)
}

fn print_and_open(url: &Url) {
    let _ = writeln!(io::stderr(), "Log in with your browser at:\n\n    {url}\n");
    let url = url.to_string();
    tokio::task::spawn_blocking(move || {
        if let Err(error) = open_without_shell(&url) {
            tracing::debug!(kind = %error.kind(), "could not open a browser");
        }
    });
}

/// The URL is a server's, so the specification forbids handing it to a shell. On Windows, `open`'s
/// feature `shellexecute-on-windows` makes this a system call. Under WSL it would still run
/// PowerShell.
fn open_without_shell(url: &str) -> io::Result<()> {
    if cfg!(unix)
        && open::commands(url).iter().any(|opener| opener.get_program() == "powershell.exe")
    {
        let mut command = Command::new("rundll32.exe");
        command.args(["url.dll,FileProtocolHandler", url]);
        return command.stdin(Stdio::null()).output().map(drop);
    }
    open::that_detached(url)
}

impl Default for Browser {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Browser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Browser").finish_non_exhaustive()
    }
}
