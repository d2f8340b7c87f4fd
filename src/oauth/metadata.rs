//! The metadata of resources (RFC 9728) and of authorization servers (RFC 8414, OpenID Connect).

use super::document::Document;
use super::scopes::{OFFLINE_ACCESS, Scopes, split_scopes};

#[derive(Default)]
pub(super) struct ResourceMetadata {
    /// One by the RFC, but GitLab gives a list.
    pub resources: Vec<String>,
    pub authorization_servers: Vec<String>,
    pub scopes: Scopes,
    pub needs_dpop: bool,
}

impl ResourceMetadata {
    pub fn read(document: &Document) -> Option<Self> {
        let one = document.text("resource").map(|resource| vec![resource]);
        Some(Self {
            resources: one.or_else(|| document.list("resource")).filter(|it| !it.is_empty())?,
            authorization_servers: document.list("authorization_servers").unwrap_or_default(),
            scopes: split_scopes(document.list("scopes_supported").unwrap_or_default()),
            needs_dpop: document.flag("dpop_bound_access_tokens_required"),
        })
    }
}

#[derive(Default)]
pub(super) struct ServerMetadata {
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
        // Cognito lists no PKCE method either, and needs no such parameter either.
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
