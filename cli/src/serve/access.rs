//! Who may call `serve` over HTTP: with a token, or after a login through an OAuth provider.

use std::{env, fs};

use mcp_dial::server::{ProtectedResource, ServerOptions};

use crate::args::{Serve, TOKENS_VARIABLE};
use crate::console::Console;
use crate::failure::{Failure, Result};

pub async fn server_options(serve: &Serve, console: &Console) -> Result<ServerOptions> {
    let Some(address) = serve.http else { return Ok(ServerOptions::new()) };
    let options = serve.allow_host.iter().fold(ServerOptions::new(), ServerOptions::allow_host);
    let options = serve.allow_origin.iter().fold(options, ServerOptions::allow_origin);
    let keys = serve.state_key.iter().map(|key| key.trim());
    if keys.clone().any(str::is_empty) {
        return Err(Failure::usage("the state key is empty"));
    }
    let options = keys.fold(options, ServerOptions::request_state_key);
    let is_local = address.ip().to_canonical().is_loopback();
    let tokens = tokens(serve)?;
    if let Some(issuer) = &serve.issuer {
        if !tokens.is_empty() {
            return Err(Failure::usage(format!("--issuer cannot be used with {TOKENS_VARIABLE}")));
        }
        let own_url = (is_local && address.port() != 0).then(|| format!("http://{address}/mcp"));
        let url = serve.public_url.clone().or(own_url).ok_or_else(|| {
            Failure::usage("--issuer needs the URL that callers use")
                .hint("give --public-url, or a fixed port on this machine to --http")
        })?;
        let resource =
            ProtectedResource::new(&url, issuer)?.require_scopes(&serve.require_scope)?;
        let resource = serve.audience.iter().fold(resource, ProtectedResource::accept_audience);
        // A wrong issuer is an error, but one that is down may come back.
        match resource.fetch_keys().await {
            Ok(()) => {}
            Err(error) if error.is_retryable() => {
                console.warn("nobody can log in until the issuer answers");
            }
            Err(error) => return Err(Failure::usage(format!("--issuer: {error}"))),
        }
        return Ok(options.protected_resource(resource));
    }
    if tokens.is_empty() && !is_local && !serve.no_auth {
        return Err(Failure::usage(format!(
            "anyone who can reach {address} could use these servers"
        ))
        .hint("set --tokens, --token or --issuer, or waive that with --no-auth"));
    }
    Ok(tokens.iter().fold(options, |options, (name, token)| options.bearer_token(name, token)))
}

/// Each caller's name and token. No error repeats an entry, which may be a token alone.
fn tokens(serve: &Serve) -> Result<Vec<(String, String)>> {
    let mut tokens = match serve.token.as_deref().map(str::trim) {
        Some("") => return Err(Failure::usage("the token is empty")),
        token => Vec::from_iter(token.map(|token| ("caller".to_owned(), token.to_owned()))),
    };
    let mut lists = Vec::new();
    if let Some(list) = env::var_os(TOKENS_VARIABLE) {
        lists.push((TOKENS_VARIABLE.to_owned(), list.to_string_lossy().replace(',', "\n")));
    }
    if let Some(file) = &serve.tokens {
        let failed = |cause| Failure::io(format!("cannot read {}", file.display()), cause);
        lists.push((file.display().to_string(), fs::read_to_string(file).map_err(failed)?));
    }
    for (source, list) in lists {
        let (lines, before) = (list.trim_start_matches('\u{feff}').lines(), tokens.len());
        for (number, line) in (1..).zip(lines.map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let wrong = |problem| Failure::usage(format!("entry {number} of {source} {problem}"));
            let (name, token) = line.split_once('=').unwrap_or_default();
            let (name, token) = (name.trim(), token.trim());
            // A token in base64 with no name would be split at its padding.
            let is_token = !token.trim_matches('=').is_empty() && !token.contains([' ', '\t', ',']);
            if name.is_empty() || !is_token {
                return Err(wrong("is not NAME=TOKEN"));
            }
            if tokens.iter().any(|(_, earlier)| earlier == token) {
                return Err(wrong("repeats an earlier token"));
            }
            tokens.push((name.to_owned(), token.to_owned()));
        }
        if tokens.len() == before {
            return Err(Failure::usage(format!("{source} has no token")));
        }
    }
    Ok(tokens)
}
