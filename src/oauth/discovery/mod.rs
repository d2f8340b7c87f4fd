//! Finds the authorization server of an MCP server, from the metadata of both.

mod challenge;
#[cfg(feature = "server")]
mod issuer_keys;

use url::Url;

use crate::error::{Result, excerpt};
use crate::oauth::client::Nonce;
use crate::oauth::context::{Context, Settings};
use crate::oauth::error::refused;
use crate::oauth::http::{
    Document, Fetcher, PrivateAddress, ServerError, Target, covers, origin, same_issuer,
};
use crate::oauth::scopes::{OFFLINE_ACCESS, Scopes, split_scopes};
use crate::oauth::store::StoreKey;
pub(crate) use challenge::{Challenge, Probe};
#[cfg(feature = "server")]
pub(crate) use issuer_keys::IssuerKeys;

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

/// An authorization server, as it serves one resource.
pub(crate) struct Authority {
    pub key: StoreKey,
    pub metadata: ServerMetadata,
    pub token_endpoint: Target,
    pub nonce: Nonce,
    /// `None` if the MCP server was not asked. That is enough to refresh or revoke a token, but not
    /// to get a new one.
    pub resource: Option<Resource>,
    /// Where `metadata` was found.
    source: Target,
}

/// What an MCP server says about the tokens that it wants.
pub(crate) struct Resource {
    pub default_scopes: Scopes,
    pub use_dpop: bool,
    /// Where its metadata was found.
    source: Option<Target>,
}

impl Authority {
    /// Starts from the server's refusal. `last` is what an earlier discovery found.
    pub async fn discover(
        context: &Context,
        endpoint: &Url,
        challenge: &Challenge,
        last: Option<&Self>,
    ) -> Result<Self> {
        let settings = &context.settings;
        let server = Target::chosen(endpoint.clone(), settings.allow_private)?;
        let known = last.and_then(|last| last.resource.as_ref()?.source.as_ref());
        let find = |server| find_resource(&settings.fetcher, server, challenge, known);
        let (resource_source, resource) = from_server(settings, &server, find).await?;
        let Some(name) = resource
            .resources
            .iter()
            .filter(|name| covers(name, endpoint))
            .max_by_key(|name| name.len())
        else {
            let (origin, other) = (origin(endpoint), excerpt(&resource.resources.join(", ")));
            return Err(refused(format!(
                "the metadata of {origin} is for another resource, {other}"
            )));
        };

        let issuer = context.choose_issuer(endpoint, &resource.authorization_servers).await?;
        let named_by = resource_source.clone().unwrap_or(server);
        let (source, metadata) =
            find_issuer(settings, named_by, issuer, resource_source.is_none()).await?;
        context.bind_issuer(issuer)?;

        let needs_dpop = challenge.dpop_only || resource.needs_dpop;
        let use_dpop = needs_dpop || settings.prefer_dpop && metadata.offers_dpop;
        // An issuer that only `accept_issuer` lets in does not say where its metadata is.
        let filed_as =
            if same_issuer(&metadata.issuer, issuer) { &metadata.issuer } else { issuer };
        let key = context.key(filed_as, name);
        let resource =
            Resource { default_scopes: resource.scopes, use_dpop, source: resource_source };
        Self::new(key, source, metadata, Some(resource))
    }

    /// Starts with a request that has no token. Also returns the challenge that this brought.
    pub async fn ask_server(context: &Context, endpoint: &Url) -> Result<(Self, Challenge)> {
        let probe = Probe::anonymous(&context.settings.fetcher, endpoint).await?;
        let challenge = Challenge::parse(&probe.headers);
        let authority = Self::discover(context, endpoint, &challenge, None).await?;
        if authority.metadata.is_default && !probe.is_refusal() {
            return Err(refused(format!("{} needs no login, and offers none", origin(endpoint))));
        }
        Ok((authority, challenge))
    }

    /// The issuer of stored credentials, without asking the MCP server.
    pub async fn of_stored(context: &Context, endpoint: &Url, key: &StoreKey) -> Result<Self> {
        let settings = &context.settings;
        let server = Target::chosen(endpoint.clone(), settings.allow_private)?;
        let is_own_issuer = same_issuer(&key.issuer, &origin(endpoint));
        let find = |server| find_issuer(settings, server, &key.issuer, is_own_issuer);
        let (source, metadata) = from_server(settings, &server, find).await?;
        Self::new(key.clone(), source, metadata, None)
    }

    fn new(
        key: StoreKey,
        source: Target,
        metadata: ServerMetadata,
        resource: Option<Resource>,
    ) -> Result<Self> {
        let token_endpoint = source.link(&metadata.token_endpoint)?;
        Ok(Self { key, metadata, token_endpoint, nonce: Nonce::default(), resource, source })
    }

    /// Checks a URL that the authorization server named.
    pub fn link(&self, url: &str) -> Result<Target> {
        self.source.link(url)
    }

    /// The login page, if a login there is safe.
    pub fn authorization_endpoint(&self, settings: &Settings) -> Result<Url> {
        let lacks = |what| refused(format!("{} offers no {what}", excerpt(&self.key.issuer)));
        let endpoint =
            self.metadata.authorization_endpoint.as_ref().ok_or_else(|| lacks("login"))?;
        let no_pkce = || lacks("PKCE with S256, without which a login is not safe");
        match self.metadata.pkce_methods.as_slice() {
            [] if settings.assume_pkce => {}
            [] => {
                return Err(no_pkce().and(
                    "if it has PKCE and only does not list it, set `assume_pkce` \
                     (`assumePkce` in a config file)",
                ));
            }
            methods if methods.iter().any(|method| method == "S256") => {}
            _ => return Err(no_pkce()),
        }
        Ok(self.link(endpoint)?.url)
    }
}

/// Runs `find`, which follows a URL that `server` named outside its metadata. If that URL is refused
/// as private, this connects to the server to learn whether it is private too, and tries again.
async fn from_server<T, F: Future<Output = Result<T>>>(
    settings: &Settings,
    server: &Target,
    find: impl Fn(Target) -> F,
) -> Result<T> {
    match find(server.clone()).await {
        Err(error)
            if error.detail::<PrivateAddress>().is_some() && server.has_unknown_address() =>
        {
            let address = settings.fetcher.locate(&server.at(RESOURCE_METADATA)).await?;
            find(server.clone().answered_from(address)).await
        }
        found => found,
    }
}

/// The resource's metadata and where it is. A 2025-03-26 server has none and is its own issuer.
async fn find_resource(
    fetcher: &Fetcher,
    server: Target,
    challenge: &Challenge,
    known: Option<&Target>,
) -> Result<(Option<Target>, ResourceMetadata)> {
    let (origin, path) = (origin(&server.url), server.url.path());
    let named = challenge.resource_metadata.as_ref().map(|url| server.link(url)).transpose()?;
    // Some servers name it only to a request with no token.
    let named = named.or(known.cloned());
    let usual = [path.trim_end_matches('/'), ""].map(|path| format!("{RESOURCE_METADATA}{path}"));
    let urls = named.clone().into_iter().chain(usual.map(|path| server.at(&path))).collect();

    match first(fetcher, urls, known, ResourceMetadata::read).await? {
        Some((source, found)) => Ok((Some(source), found)),
        None if named.is_some() => {
            Err(refused(format!("the resource metadata that {origin} names is missing or broken")))
        }
        None => {
            let resources = vec![format!("{origin}{}", if path == "/" { "" } else { path })];
            let authorization_servers = vec![origin];
            Ok((None, ResourceMetadata { resources, authorization_servers, ..Default::default() }))
        }
    }
}

/// The metadata of `issuer` and where it is.
async fn find_issuer(
    settings: &Settings,
    named_by: Target,
    issuer: &str,
    may_have_none: bool,
) -> Result<(Target, ServerMetadata)> {
    // A relative name would stand for a different issuer at each server.
    Url::parse(issuer).map_err(|_| refused(format!("the issuer {} is no URL", excerpt(issuer))))?;
    let location = named_by.link(issuer)?;
    let path = location.url.path().trim_end_matches('/');
    let urls = vec![
        location.at(&format!("/.well-known/oauth-authorization-server{path}")),
        location.at(&format!("/.well-known/openid-configuration{path}")),
        location.at(&format!("{path}/.well-known/openid-configuration")),
    ];
    let Some((source, metadata)) =
        first(&settings.fetcher, urls, None, ServerMetadata::read).await?
    else {
        if may_have_none {
            return Ok((location, ServerMetadata::default_for(issuer)));
        }
        let origin = origin(&location.url);
        return Err(refused(format!("the authorization server {origin} has no metadata")));
    };
    let is_named = |name: &str| same_issuer(&metadata.issuer, name);
    if !is_named(issuer) && !settings.accept_issuer.as_deref().is_some_and(is_named) {
        return Err(refused(format!(
            "the metadata of the authorization server {} is for another issuer, {}; if you trust \
             it, give that one to `accept_issuer` (`acceptIssuer` in a config file)",
            excerpt(issuer),
            excerpt(&metadata.issuer)
        )));
    }
    Ok((source, metadata))
}

/// The first of `urls` that holds a `T`. `None` means that each said it has none: a server that
/// is merely failing must not be taken for one without metadata.
///
/// Some servers answer 5xx for a path that they lack, so the search goes on after one. It ends if
/// that comes from `known`, which had the document before: a later URL may have a different one.
async fn first<T>(
    fetcher: &Fetcher,
    mut urls: Vec<Target>,
    known: Option<&Target>,
    read: fn(&Document) -> Option<T>,
) -> Result<Option<(Target, T)>> {
    urls.dedup_by(|a, b| a.url == b.url);
    let (mut server_error, mut refusal) = (None, None);
    for url in &urls {
        let is_known = known.is_some_and(|known| known.url == url.url);
        match fetcher.get(url).await {
            Ok((source, reply)) => {
                if let Some(found) = read(&reply.document).filter(|_| reply.status.is_success()) {
                    return Ok(Some((source, found)));
                }
            }
            Err(error) if error.detail::<ServerError>().is_some() && !is_known => {
                server_error = server_error.or(Some(error));
            }
            Err(error) if error.is_retryable() => return Err(error),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    refusal.or(server_error).map_or(Ok(None), Err)
}

/// A protected resource's metadata (RFC 9728).
#[derive(Default)]
struct ResourceMetadata {
    /// The RFC allows one, but GitLab gives a list.
    pub resources: Vec<String>,
    pub authorization_servers: Vec<String>,
    pub scopes: Scopes,
    pub needs_dpop: bool,
}

impl ResourceMetadata {
    pub fn read(document: &Document) -> Option<Self> {
        let one = document.text("resource").map(|resource| vec![resource]);
        Some(Self {
            resources: one
                .or_else(|| document.list("resource"))
                .filter(|names| !names.is_empty())?,
            authorization_servers: document.list("authorization_servers").unwrap_or_default(),
            scopes: split_scopes(document.list("scopes_supported").unwrap_or_default()),
            needs_dpop: document.flag("dpop_bound_access_tokens_required"),
        })
    }
}

/// An authorization server's metadata (RFC 8414, or OpenID Connect).
#[derive(Default)]
pub(crate) struct ServerMetadata {
    pub issuer: String,
    pub token_endpoint: String,
    pub authorization_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub device_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    #[cfg(feature = "server")]
    pub jwks_uri: Option<String>,
    pub pkce_methods: Vec<String>,
    pub auth_methods: Vec<String>,
    pub offers_dpop: bool,
    pub offers_offline_access: bool,
    /// An OpenID provider ignores that scope without `prompt=consent` (OpenID Connect Core, section
    /// 11). Entra ID does not, and there the parameter blocks users who may not give consent.
    pub offline_access_needs_consent: bool,
    pub takes_client_documents: bool,
    pub sends_iss: bool,
    /// Whether the server published none of this.
    pub is_default: bool,
}

impl ServerMetadata {
    pub fn read(document: &Document) -> Option<Self> {
        let list = |name| document.list(name).unwrap_or_default();
        let pkce_methods = list("code_challenge_methods_supported");
        // Like Entra ID, Cognito lists no PKCE method and needs no `prompt=consent`.
        let is_like_entra =
            document.text("cloud_instance_name").is_some() || pkce_methods.is_empty();
        Some(Self {
            issuer: document.text("issuer")?,
            token_endpoint: document.text("token_endpoint")?,
            authorization_endpoint: document.text("authorization_endpoint"),
            registration_endpoint: document.text("registration_endpoint"),
            device_endpoint: document.text("device_authorization_endpoint"),
            revocation_endpoint: document.text("revocation_endpoint"),
            #[cfg(feature = "server")]
            jwks_uri: document.text("jwks_uri"),
            pkce_methods,
            auth_methods: list("token_endpoint_auth_methods_supported"),
            offers_dpop: document.list_has("dpop_signing_alg_values_supported", "ES256"),
            offers_offline_access: document.list_has("scopes_supported", OFFLINE_ACCESS),
            offline_access_needs_consent: !is_like_entra,
            takes_client_documents: document.flag("client_id_metadata_document_supported"),
            sends_iss: document.flag("authorization_response_iss_parameter_supported"),
            is_default: false,
        })
    }

    /// What 2025-03-26 prescribes for a server with no metadata at all.
    pub fn default_for(issuer: &str) -> Self {
        Self {
            issuer: issuer.to_owned(),
            token_endpoint: "/token".into(),
            authorization_endpoint: Some("/authorize".into()),
            registration_endpoint: Some("/register".into()),
            pkce_methods: vec!["S256".into()],
            offline_access_needs_consent: true,
            is_default: true,
            ..Self::default()
        }
    }
}
