//! The device grant (RFC 8628): the person logs in elsewhere while we poll for the tokens.

use std::time::Duration;

use tokio::time::Instant;

use super::client::RegisteredClient;
use super::credentials::Credentials;
use super::device_code::DeviceCode;
use super::discovery::Authority;
use super::document::Document;
use super::errors::refused;
use super::form::Form;
use super::plan::Plan;
use super::redirect::unserved_redirect;
use super::refusal::Refusal;
use super::registration::{configured_client, register};
use super::settings::Settings;
use super::token::Exchange;
use crate::backoff::Backoff;
use crate::error::{Result, excerpt};

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The RFC's default time between polls, and what each `slow_down` adds to it.
const INTERVAL: Duration = Duration::from_secs(5);
const MAX_INTERVAL: Duration = Duration::from_secs(60);

/// `None` if the caller has not asked for this grant, or the server has none for this client.
pub(super) async fn log_in(settings: &Settings, plan: &Plan) -> Result<Option<Credentials>> {
    let authority = &*plan.authority;
    let (Some(show), Some(endpoint)) =
        (&settings.on_device_code, &authority.metadata.device_endpoint)
    else {
        return Ok(None);
    };
    let (client, answer) = match request_code(settings, plan, endpoint).await {
        Err(error) if Refusal::code_of(&error).is_some() => {
            tracing::debug!(%error, "the device grant was refused");
            return Ok(None);
        }
        started => started?,
    };
    show(&read_code(authority, &answer)?);
    let exchange = Exchange { settings, authority, client: Some(&client) };
    poll(&exchange, plan, &answer).await.map(Some)
}

async fn request_code(
    settings: &Settings,
    plan: &Plan,
    endpoint: &str,
) -> Result<(RegisteredClient, Document)> {
    let Plan { authority, scopes, .. } = plan;
    let endpoint = authority.link(endpoint)?;
    let client = match configured_client(settings, authority) {
        Some(client) => client,
        None => {
            // Many servers register no client that lacks a redirect URI.
            let redirect_uri = unserved_redirect(settings.redirect_uri.as_deref());
            register(settings, authority, &redirect_uri, scopes, Some(GRANT_TYPE)).await?
        }
    };
    let mut form = Form::default();
    form.set_scopes(scopes);
    for (name, value) in plan.parameters(settings, None) {
        form.set(name, value);
    }
    let exchange = Exchange { settings, authority, client: Some(&client) };
    let answer = exchange.send(form, &endpoint, None, Some("device_code")).await?;
    Ok((client, answer))
}

fn read_code(authority: &Authority, answer: &Document) -> Result<DeviceCode> {
    // Google writes `verification_url`.
    let page = answer.text("verification_uri").or_else(|| answer.text("verification_url"));
    let (Some(page), Some(user_code)) = (page, answer.text("user_code")) else {
        let issuer = excerpt(&authority.key.issuer);
        return Err(refused(format!("{issuer} gave no code and page for the user")));
    };
    let with_code = answer.text("verification_uri_complete");
    Ok(DeviceCode {
        user_code: excerpt(&user_code),
        url: authority.link(&page)?.url,
        url_with_code: with_code.and_then(|url| authority.link(&url).ok()).map(|page| page.url),
        resource: authority.key.resource.clone(),
    })
}

/// Polls until the person has decided or the code has expired. The caller applies `login_timeout`.
async fn poll(exchange: &Exchange<'_>, plan: &Plan, answer: &Document) -> Result<Credentials> {
    let mut form = Form::grant(GRANT_TYPE);
    form.set_secret("device_code", &answer.text("device_code").unwrap_or_default());
    let seconds = |name| answer.seconds(name).map(Duration::from_secs);
    let (since, lifetime) = (Instant::now(), seconds("expires_in").unwrap_or(Duration::MAX));
    let mut interval = seconds("interval").unwrap_or(INTERVAL);
    let (mut backoff, mut extra_wait) = (Backoff::new(interval, MAX_INTERVAL), Duration::ZERO);
    while since.elapsed() < lifetime {
        tokio::time::sleep(interval.max(extra_wait)).await;
        let error = match exchange.redeem(form.clone(), &plan.scopes).await {
            Ok(credentials) => return Ok(credentials),
            Err(error) => error,
        };
        extra_wait = Duration::ZERO;
        match Refusal::code_of(&error) {
            Some("authorization_pending") => backoff.reset(),
            Some("slow_down") => interval = interval.saturating_add(INTERVAL),
            None if error.is_retryable() => extra_wait = backoff.fail(error.retry_after()),
            _ => return Err(error),
        }
    }
    Err(refused("the device code expired before the login was completed"))
}
