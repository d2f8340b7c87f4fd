//! HTTP over a Unix socket or a Windows named pipe, with URLs as VS Code writes them.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::Url;

const SCHEME: &str = if cfg!(windows) { "pipe" } else { "unix" };
const EXAMPLE: &str =
    if cfg!(windows) { "pipe:///pipe/notes#/mcp" } else { "unix:///run/notes.sock#/mcp" };

/// The socket that a `unix:` or `pipe:` URL names by its path, and the URL to request through it,
/// whose path is the fragment.
pub(super) fn split(url: &Url) -> Result<(PathBuf, Url), String> {
    let invalid = || format!("on this system, a socket's URL looks like {EXAMPLE}");
    let path = percent_decode_str(url.path()).decode_utf8().map_err(|_| invalid())?;
    let socket = if cfg!(windows) {
        path.strip_prefix("/pipe/").map(|name| format!(r"\\.\pipe\{name}"))
    } else {
        path.starts_with('/').then(|| path.into_owned())
    };
    let is_plain = url.scheme() == SCHEME && !url.has_host() && url.query().is_none();
    let socket = socket.filter(|_| is_plain && cfg!(any(unix, windows))).ok_or_else(invalid)?;
    let request = url.fragment().unwrap_or_default().trim_start_matches('/');
    let request = Url::parse(&format!("http://localhost/{request}")).map_err(|_| invalid())?;
    Ok((socket.into(), request))
}
