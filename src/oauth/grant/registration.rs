//! Picks the client for a request, and registers one where there is none (RFC 7591).

use http::{HeaderMap, StatusCode};
use oauth2::ClientSecret;
use serde_json::json;
use url::Url;

use crate::error::{Result, excerpt};
use crate::oauth::client::{BASIC, NONE, POST, Refusal, RegisteredClient, preferred};
use crate::oauth::context::Settings;
use crate::oauth::discovery::Authority;
use crate::oauth::error::refused;
use crate::oauth::http::{JSON, retrying};
use crate::oauth::scopes::{Scopes, join_scopes};
use crate::oauth::store::{Credentials, Registration, unix_time};
use crate::util::is_loopback;

/// The client that needs no registration with this server, if there is one.
pub(super) fn configured_client(
    settings: &Settings,
    authority: &Authority,
) -> Option<RegisteredClient> {
    let document =
        settings.metadata_url.as_ref().filter(|_| authority.metadata.takes_client_documents);
    settings.client.clone().or_else(|| document.map(RegisteredClient::public))
}

/// The client that `credentials` were issued to.
pub(crate) fn client_of(
    credentials: &Credentials,
    settings: &Settings,
    authority: &Authority,
) -> Option<RegisteredClient> {
    match (&settings.client, credentials.client_id.clone(), credentials.registration.clone()) {
        (None, Some(id), Some(registration)) => {
            Some(RegisteredClient::dynamic(id, registration, &authority.metadata.auth_methods))
        }
        (None, Some(id), None) => Some(RegisteredClient::public(id)),
        _ => configured_client(settings, authority),
    }
}

/// Whether the client that registered itself for `earlier` can be used for this login too.
pub(super) fn is_reusable(earlier: &Credentials, redirect_uri: &str, scopes: &Scopes) -> bool {
    earlier.registration.as_ref().is_some_and(|registration| {
        registration.redirect_uri.as_deref() == Some(redirect_uri)
            && registration.client_secret_expires_at.is_none_or(|end| end > unix_time())
            // A server may hold a client to the scopes that it registered with.
            && scopes.is_subset(&(&registration.scopes | &earlier.scopes))
    })
}

/// Registers for logins by redirect, for refreshes, and for `extra_grant`.
pub(super) async fn register(
    settings: &Settings,
    authority: &Authority,
    redirect_uri: &str,
    scopes: &Scopes,
    extra_grant: Option<&str>,
) -> Result<RegisteredClient> {
    const ADVICE: &str =
        "register a client with it and pass that to `OAuth::client` (`clientId` in a config file)";
    let issuer = excerpt(&authority.key.issuer);
    let Some(endpoint) = &authority.metadata.registration_endpoint else {
        return Err(refused(format!("{issuer} does not let clients register")).and(ADVICE));
    };
    let endpoint = authority.link(endpoint)?;
    let offered = &authority.metadata.auth_methods;
    let redirect = Url::parse(redirect_uri).ok();
    let on_web = redirect.as_ref().is_some_and(|url| url.scheme() == "https" && !is_loopback(url));
    let grants = ["authorization_code", "refresh_token"].into_iter().chain(extra_grant);
    let mut body = json!({
        "client_name": settings.client_name,
        "application_type": if on_web { "web" } else { "native" },
        "redirect_uris": [redirect_uri],
        "grant_types": Vec::from_iter(grants),
        "response_types": ["code"],
        "token_endpoint_auth_method": preferred([NONE, BASIC, POST], offered).unwrap_or(NONE),
    });
    if let (Some(scope), Some(body)) = (join_scopes(scopes), body.as_object_mut()) {
        body.insert("scope".into(), scope.into());
    }

    let post = || settings.fetcher.post(&endpoint, HeaderMap::new(), JSON, body.to_string());
    let reply = retrying(post).await?;
    let answer = &reply.document;
    let Some(id) = answer.text("client_id").filter(|_| reply.status.is_success()) else {
        let error = Refusal::error(&format!("{issuer} did not register the client"), &reply, &[]);
        let error = if error.is_retryable() { error } else { error.and(ADVICE) };
        // Some firewalls refuse a request that holds an IP address.
        if reply.status == StatusCode::FORBIDDEN
            && redirect.is_some_and(|url| url.domain().is_none())
        {
            return Err(
                error.and("or set `redirect_uri` (`redirectUri`) to http://localhost:0/callback")
            );
        }
        return Err(error);
    };
    let registration = Registration {
        client_secret: answer.text("client_secret").map(ClientSecret::new),
        client_secret_expires_at: answer.seconds("client_secret_expires_at"),
        token_endpoint_auth_method: answer.text("token_endpoint_auth_method"),
        redirect_uri: Some(redirect_uri.to_owned()),
        scopes: scopes.clone(),
        ..Registration::default()
    };
    Ok(RegisteredClient::dynamic(id, registration, offered))
}
