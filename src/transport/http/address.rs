//! A URL, with all that a request to it needs worked out once.

use std::fmt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::wire::Secrets;

#[derive(Clone)]
pub(super) struct Address {
    pub url: Url,
    /// Without the user name and password, which are in `basic_auth`.
    pub uri: Uri,
    pub basic_auth: Option<HeaderValue>,
    /// Those in its credentials, its path and its query.
    pub secrets: Secrets,
    /// The Unix socket or named pipe that leads to `url`.
    pub socket: Option<PathBuf>,
}

impl Address {
    /// Checks a URL of the caller's. No error repeats it, as it may hold a key.
    pub fn parse(url: &str) -> Result<Self> {
        let invalid = |cause: &dyn fmt::Display| {
            let example = "a server's URL looks like http://localhost:8080/mcp";
            Error::new(ErrorKind::InvalidInput, format!("invalid URL: {cause}; {example}"))
        };
        let no_scheme = "it does not start with http:// or https:// (to run a program, use Stdio)";
        match Url::parse(url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                Self::new(url).map_err(|cause| invalid(&cause))
            }
            Ok(url) if matches!(url.scheme(), "unix" | "pipe") => {
                let (socket, url) = super::socket::split(&url).map_err(|cause| invalid(&cause))?;
                Ok(Self {
                    socket: Some(socket),
                    ..Self::new(url).map_err(|cause| invalid(&cause))?
                })
            }
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(invalid(&no_scheme)),
            Err(cause) => Err(invalid(&cause)),
        }
    }

    /// Resolves a URL that the server named, and refuses one at another origin.
    pub fn resolve(base: &Url, reference: &str, secrets: &Secrets) -> Result<Self> {
        let refuse = |message| Error::new(ErrorKind::InvalidResponse, message);
        let invalid = |cause: &dyn fmt::Display| {
            refuse(format!("the server points to an invalid URL: {cause}"))
        };
        let url = base.join(reference).map_err(|cause| invalid(&cause))?;
        if url.origin() != base.origin() {
            let advice = advice_on(&url, base, secrets);
            return Err(refuse(format!("the server points to another origin, {advice}")));
        }
        Self::new(url).map_err(|cause| invalid(&cause))
    }

    pub fn origin(&self) -> String {
        match &self.socket {
            Some(socket) => socket.display().to_string(),
            None => self.url.origin().ascii_serialization(),
        }
    }

    fn new(url: Url) -> Result<Self, http::Error> {
        let target = &url[Position::BeforeHost..Position::AfterQuery];
        let uri = Uri::try_from([url.scheme(), "://", target].concat())?;

        let mut secrets = Secrets::default();
        secrets.add_url(&url);

        let mut basic_auth = None;
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let encoded = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
            basic_auth = Some(HeaderValue::try_from(format!("Basic {encoded}"))?);
        }
        Ok(Self { url, uri, basic_auth, secrets, socket: None })
    }
}

/// Names a URL that the server at `base` points to and that is not followed, and says what to do.
pub(super) fn advice_on(target: &Url, base: &Url, secrets: &Secrets) -> String {
    let mut secrets = secrets.clone();
    secrets.add_url(target);
    let (origin, path) = (target.origin().ascii_serialization(), secrets.redact(target.path()));
    let advice = if base.scheme() == "https" && target.scheme() != "https" {
        "that is not encrypted, so try its path on the https:// address that you have"
    } else {
        "if you trust it, connect to it directly"
    };
    format!("{}; {advice}", excerpt(&(origin + &path)))
}
