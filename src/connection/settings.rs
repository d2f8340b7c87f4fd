use std::time::Duration;

use super::time::Limit;
use crate::protocol::{ClientCapabilities, Implementation, ProtocolVersion};

/// The builder's options. Their meaning is documented on its setters.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub client_info: Implementation,
    pub capabilities: ClientCapabilities,
    pub protocol_version: Option<ProtocolVersion>,
    /// Try the handshake before the probe, as after a legacy connection.
    pub expects_legacy: bool,
    pub discover_timeout: Duration,
    pub request_timeout: Duration,
    pub max_request_time: Duration,
    pub max_message_size: usize,
    pub max_decoded_size: usize,
    pub max_input_round_trips: u32,
    pub max_pages: usize,
    pub max_server_requests: usize,
    pub cache_size: usize,
    pub healing: bool,
    pub validate_output: bool,
    pub trace_payloads: bool,
}

impl Settings {
    pub fn discover_timeout(&self) -> Limit {
        Limit(self.discover_timeout, "discover_timeout")
    }

    pub fn request_timeout(&self) -> Limit {
        Limit(self.request_timeout, "request_timeout")
    }

    pub fn max_request_time(&self) -> Limit {
        Limit(self.max_request_time, "max_request_time")
    }
}

impl Default for Settings {
    fn default() -> Self {
        const MIB: usize = 1 << 20;
        Self {
            client_info: Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")),
            capabilities: ClientCapabilities::default(),
            protocol_version: None,
            expects_legacy: false,
            discover_timeout: Duration::from_secs(5),
            request_timeout: Duration::from_secs(60),
            max_request_time: Duration::from_secs(30 * 60),
            max_message_size: 64 * MIB,
            max_decoded_size: 512 * MIB,
            max_input_round_trips: 10,
            max_pages: 10_000,
            max_server_requests: 64,
            cache_size: 16 * MIB,
            healing: true,
            validate_output: false,
            trace_payloads: false,
        }
    }
}
