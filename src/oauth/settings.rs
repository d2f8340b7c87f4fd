//! What the caller chose, apart from the grant.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::client::RegisteredClient;
use super::device_code::DeviceCode;
use super::fetch::Fetcher;
use super::scopes::Scopes;
use super::store::TokenStore;

pub(super) type ShowDeviceCode = dyn Fn(&DeviceCode) + Send + Sync;

/// Each field is documented at its setter in `OAuth`.
#[derive(Clone)]
pub(super) struct Settings {
    pub client: Option<RegisteredClient>,
    pub metadata_url: Option<String>,
    pub client_name: String,
    pub issuer: Option<String>,
    pub scopes: Option<Scopes>,
    pub store: Option<Arc<dyn TokenStore>>,
    pub prefer_dpop: bool,
    pub allow_private: bool,
    pub login_timeout: Duration,
    pub on_device_code: Option<Arc<ShowDeviceCode>>,
    pub fetcher: Fetcher,

    pub assume_pkce: bool,
    pub accept_issuer: Option<String>,
    pub send_resource: bool,
    pub parameters: BTreeMap<String, String>,
    pub offline_access: bool,
    pub redirect_uri: Option<String>,
}

impl Settings {
    pub fn new(client: Option<RegisteredClient>) -> Self {
        Self {
            client,
            metadata_url: None,
            client_name: env!("CARGO_PKG_NAME").into(),
            issuer: None,
            scopes: None,
            store: None,
            prefer_dpop: false,
            allow_private: false,
            login_timeout: Duration::from_secs(300),
            on_device_code: None,
            fetcher: Fetcher::default(),
            assume_pkce: false,
            accept_issuer: None,
            send_resource: true,
            parameters: BTreeMap::new(),
            offline_access: true,
            redirect_uri: None,
        }
    }
}
