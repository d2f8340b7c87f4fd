//! What a person needs to log in on another device.

use std::fmt;

use url::Url;

/// A code that the user enters on another device. [`OAuth::on_device_code`] gets it.
///
/// `Display` gives the instructions, in English.
///
/// [`OAuth::on_device_code`]: super::OAuth::on_device_code
#[derive(Debug, Clone)]
pub struct DeviceCode {
    pub(super) user_code: String,
    pub(super) url: Url,
    pub(super) url_with_code: Option<Url>,
    pub(super) resource: String,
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
