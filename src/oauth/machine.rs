//! Getting a token with no person: client credentials, and the two kinds of JWT.

use super::client::RegisteredClient;
use super::credentials::Credentials;
use super::discovery::Authority;
use super::errors::invalid;
use super::form::Form;
use super::grant::Machine;
use super::registration::configured_client;
use super::scopes::Scopes;
use super::settings::Settings;
use super::token::Exchange;
use crate::error::Result;

pub(super) async fn obtain(
    machine: &Machine,
    settings: &Settings,
    authority: &Authority,
    scopes: &Scopes,
) -> Result<Credentials> {
    let (fetcher, key) = (&settings.fetcher, &authority.key);
    let client = configured_client(settings, authority);
    let mut form = match machine {
        Machine::ClientCredentials if client.as_ref().is_none_or(RegisteredClient::is_public) => {
            return Err(invalid("client credentials need a secret or a private key"));
        }
        Machine::ClientCredentials => Form::grant("client_credentials"),
        Machine::Workload(source) => jwt_bearer(&source.get(fetcher, key).await?),
        Machine::Enterprise(provider) => {
            let audience = &authority.metadata.issuer;
            jwt_bearer(&provider.exchange(fetcher, key, audience, scopes).await?)
        }
    };
    form.set_scopes(scopes);
    Exchange { settings, authority, client: client.as_ref() }.redeem(form, scopes).await
}

fn jwt_bearer(assertion: &str) -> Form {
    let mut form = Form::grant("urn:ietf:params:oauth:grant-type:jwt-bearer");
    form.set_secret("assertion", assertion);
    form
}
