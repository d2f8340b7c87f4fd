//! Fetches an issuer's public keys, for a server that checks that issuer's tokens.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::find_issuer;
use crate::error::{ErrorKind, Result, excerpt};
use crate::oauth::client::check_provider;
use crate::oauth::context::Settings;
use crate::oauth::error::{invalid, refused};
use crate::oauth::http::{Target, origin};
use crate::transport::Configure;

/// Callers wait for these requests.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct IssuerKeys {
    pub issuer: String,
    target: Target,
    settings: Settings,
}

impl IssuerKeys {
    pub fn new(issuer: &str) -> Result<Self> {
        check_provider()?;
        let url =
            issuer.parse().map_err(|_| invalid("an issuer looks like https://auth.example.com"))?;
        // The operator chose this issuer, so it may keep its keys on the intranet.
        let target =
            Target::chosen(url, true).map_err(|error| error.with_kind(ErrorKind::InvalidInput))?;
        let mut settings = Settings::new(None);
        settings.fetcher.timeout = TIMEOUT;
        Ok(Self { issuer: issuer.to_owned(), target, settings })
    }

    pub fn configure_reqwest(&mut self, configure: Arc<Configure>) {
        self.settings.fetcher.network.configure.push(configure);
    }

    /// The issuer's name as its metadata spells it, and the members of its JWK set.
    pub async fn fetch(&self) -> Result<(String, Vec<Value>)> {
        let Self { issuer, target, settings } = self;
        let (source, metadata) = find_issuer(settings, target.clone(), issuer, false).await?;
        let no_keys = || refused(format!("{} publishes no keys (jwks_uri)", excerpt(issuer)));
        let location = source.link(&metadata.jwks_uri.ok_or_else(no_keys)?)?;
        let (_, reply) = settings.fetcher.get(&location).await?;
        match reply.document.objects("keys").filter(|_| reply.status.is_success()) {
            Some(keys) => Ok((metadata.issuer, keys)),
            None => Err(refused(format!(
                "{} sent no set of keys (HTTP {})",
                origin(&location.url),
                reply.status
            ))),
        }
    }
}
