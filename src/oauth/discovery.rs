//! Finds the authorization server of an MCP server (RFC 9728, RFC 8414, OpenID discovery).

use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::address::{Target, covers, origin};
use super::challenge::Demand;
use super::credentials::StoreKey;
use super::fetch::Fetcher;
use super::jose::Nonce;
use super::settings::Context;
use super::{Scopes, refused};
use crate::error::{Result, excerpt};
use crate::protocol::json::or_default;

#[derive(Default, Deserialize)]
struct ResourceMetadata {
    resource: String,
    #[serde(default, deserialize_with = "or_default")]
    authorization_servers: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    scopes_supported: Scopes,
    #[serde(default, deserialize_with = "or_default")]
    dpop_bound_access_tokens_required: bool,
}

#[derive(Default, Deserialize)]
pub(super) struct ServerMetadata {
    issuer: String,
    token_endpoint: String,
    authorization_endpoint: Option<String>,
    registration_endpoint: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    code_challenge_methods_supported: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    dpop_signing_alg_values_supported: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub scopes_supported: Scopes,
    #[serde(default, deserialize_with = "or_default")]
    pub token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub client_id_metadata_document_supported: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub authorization_response_iss_parameter_supported: bool,
}

/// An authorization server, as it serves one resource.
pub(super) struct Authority {
    pub key: StoreKey,
    pub metadata: ServerMetadata,
    pub token_endpoint: Target,
    /// What the resource suggests asking for.
    pub default_scopes: Scopes,
    pub dpop: bool,
    pub nonce: Nonce,
    /// Where the resource's metadata was found, and the authorization server's.
    resource_source: Option<Target>,
    source: Target,
}

impl Authority {
    pub async fn discover(
        context: &Context,
        endpoint: &Url,
        demand: &Demand,
        last: Option<&Self>,
    ) -> Result<Self> {
        let settings = &context.settings;
        let server = Target::chosen(endpoint.clone(), settings.allow_private)?;
        let known = last.and_then(|last| last.resource_source.as_ref());
        let (resource_source, resource) =
            find_resource(&settings.fetcher, &server, demand, known).await?;

        let issuer = context.choose_issuer(&resource.authorization_servers)?;
        // A relative name would stand for a different issuer at each server.
        Url::parse(issuer)
            .map_err(|_| refused(format!("the issuer {} is no URL", excerpt(issuer))))?;
        let location = resource_source.as_ref().unwrap_or(&server).link(issuer)?;
        let (source, metadata) = match first(&settings.fetcher, metadata_urls(&location)).await? {
            Some(found) => found,
            None if resource_source.is_none() => (location, default_endpoints(issuer)),
            None => {
                let origin = origin(&location.url);
                return Err(refused(format!("the authorization server {origin} has no metadata")));
            }
        };
        if !same_issuer(&metadata.issuer, issuer) {
            return Err(refused(format!(
                "the metadata of the authorization server {} is for another issuer, {}",
                excerpt(issuer),
                excerpt(&metadata.issuer)
            )));
        }
        context.bind_issuer(issuer)?;

        let offers_dpop = metadata.dpop_signing_alg_values_supported.iter().any(|a| a == "ES256");
        let needs_dpop = demand.dpop_only || resource.dpop_bound_access_tokens_required;
        Ok(Self {
            key: settings.key(&metadata.issuer, &resource.resource),
            token_endpoint: source.link(&metadata.token_endpoint)?,
            default_scopes: resource.scopes_supported,
            dpop: needs_dpop || settings.prefer_dpop && offers_dpop,
            nonce: Nonce::default(),
            metadata,
            resource_source,
            source,
        })
    }

    pub fn authorization_endpoint(&self) -> Result<Url> {
        let lacks = |what| refused(format!("{} offers no {what}", excerpt(&self.key.issuer)));
        let endpoint =
            self.metadata.authorization_endpoint.as_ref().ok_or_else(|| lacks("login"))?;
        if !self.metadata.code_challenge_methods_supported.iter().any(|method| method == "S256") {
            return Err(lacks("PKCE with S256, without which a login is not safe"));
        }
        Ok(self.source.link(endpoint)?.url)
    }

    pub fn registration_endpoint(&self) -> Result<Option<Target>> {
        self.metadata.registration_endpoint.as_ref().map(|url| self.source.link(url)).transpose()
    }
}

/// Exact, but for the slash that URL libraries add to an empty path.
pub(super) fn same_issuer(a: &str, b: &str) -> bool {
    fn bare(issuer: &str) -> &str {
        issuer.strip_suffix('/').filter(|rest| rest.matches('/').count() == 2).unwrap_or(issuer)
    }
    bare(a) == bare(b)
}

/// The resource's metadata and where it is. A 2025-03-26 server has none and is its own issuer.
async fn find_resource(
    fetcher: &Fetcher,
    server: &Target,
    demand: &Demand,
    known: Option<&Target>,
) -> Result<(Option<Target>, ResourceMetadata)> {
    const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";
    let (origin, path) = (origin(&server.url), server.url.path());
    let usual = [format!("{WELL_KNOWN}{}", path.trim_end_matches('/')), WELL_KNOWN.to_owned()];
    let urls = match &demand.resource_metadata {
        Some(named) => vec![server.link(named)?],
        // Some servers name it only to a request with no token.
        None => known.cloned().into_iter().chain(usual.map(|path| server.at(&path))).collect(),
    };

    match first::<ResourceMetadata>(fetcher, urls).await? {
        Some((source, found)) if covers(&found.resource, &server.url) => Ok((Some(source), found)),
        Some((_, found)) => Err(refused(format!(
            "the metadata of {origin} is for another resource, {}",
            excerpt(&found.resource)
        ))),
        None if demand.resource_metadata.is_some() || known.is_some() => {
            Err(refused(format!("the resource metadata that {origin} names is missing or broken")))
        }
        None => {
            let resource = format!("{origin}{}", if path == "/" { "" } else { path });
            let authorization_servers = vec![origin];
            Ok((None, ResourceMetadata { resource, authorization_servers, ..Default::default() }))
        }
    }
}

fn metadata_urls(issuer: &Target) -> Vec<Target> {
    let path = issuer.url.path().trim_end_matches('/');
    vec![
        issuer.at(&format!("/.well-known/oauth-authorization-server{path}")),
        issuer.at(&format!("/.well-known/openid-configuration{path}")),
        issuer.at(&format!("{path}/.well-known/openid-configuration")),
    ]
}

/// What 2025-03-26 prescribes for a server with no metadata at all.
fn default_endpoints(issuer: &str) -> ServerMetadata {
    ServerMetadata {
        issuer: issuer.to_owned(),
        token_endpoint: "/token".into(),
        authorization_endpoint: Some("/authorize".into()),
        registration_endpoint: Some("/register".into()),
        code_challenge_methods_supported: vec!["S256".into()],
        ..Default::default()
    }
}

/// The first of `urls` that holds a `T`. `None` means that each said it has none: a server that
/// is merely failing must not be taken for one without metadata, or with that of a later URL.
async fn first<T: DeserializeOwned>(
    fetcher: &Fetcher,
    mut urls: Vec<Target>,
) -> Result<Option<(Target, T)>> {
    urls.dedup_by(|a, b| a.url == b.url);
    let mut failure = None;
    for url in &urls {
        match fetcher.get(url).await {
            Ok((source, reply)) => {
                if let Some(document) = reply.json().filter(|_| reply.status.is_success()) {
                    return Ok(Some((source, document)));
                }
            }
            Err(error) if error.is_retryable() => return Err(error),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(None), Err)
}
