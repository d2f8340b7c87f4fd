//! The device grant (RFC 8628): the person logs in elsewhere while we poll for the tokens.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;
use url::Url;

use super::code::unserved_redirect;
use super::registration::{configured_client, register};
use super::{Exchange, LoginPlan};
use crate::backoff::Backoff;
use crate::error::{Result, excerpt};
use crate::oauth::client::{Form, Refusal, RegisteredClient};
use crate::oauth::context::Settings;
use crate::oauth::discovery::Authority;
use crate::oauth::error::refused;
use crate::oauth::http::Document;
use crate::oauth::store::Credentials;

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The RFC's default time between polls, and what each `slow_down` adds to it.
const INTERVAL: Duration = Duration::from_secs(5);
const MAX_INTERVAL: Duration = Duration::from_secs(60);

/// A code that the user enters on another device. [`OAuth::on_device_code`] gets it.
///
/// `Display` gives the instructions, in English.
///
/// [`OAuth::on_device_code`]: crate::oauth::OAuth::on_device_code
#[derive(Debug, Clone)]
pub struct DeviceCode {
    user_code: String,
    url: Url,
    url_with_code: Option<Url>,
    resource: String,
}

impl DeviceCode {
    /// What the user types. It holds no control characters.
    pub fn user_code(&self) -> &str {
        &self.user_code
    }

    /// The page where they type it.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// A page that needs no typing, for a link or a QR code, if the provider has one.
    pub fn url_with_code(&self) -> Option<&Url> {
        self.url_with_code.as_ref()
    }

    /// The MCP server that the login is for.
    pub fn resource(&self) -> &str {
        &self.resource
    }
}

impl fmt::Display for DeviceCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "To log in, open {} on any device and enter the code {}",
            self.url, self.user_code
        )
    }
}

pub(crate) type ShowDeviceCode = dyn Fn(&DeviceCode) + Send + Sync;

/// `None` if the server does not offer the device grant to this client.
pub(crate) async fn log_in_by_device_code(
    settings: &Settings,
    plan: &LoginPlan,
    show: &ShowDeviceCode,
) -> Result<Option<Credentials>> {
    let authority = &*plan.authority;
    let Some(endpoint) = &authority.metadata.device_endpoint else {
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
    plan: &LoginPlan,
    endpoint: &str,
) -> Result<(RegisteredClient, Document)> {
    let LoginPlan { authority, scopes, .. } = plan;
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
async fn poll(exchange: &Exchange<'_>, plan: &LoginPlan, answer: &Document) -> Result<Credentials> {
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
