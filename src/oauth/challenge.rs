//! What a server's `WWW-Authenticate` headers ask for.

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;
use http_auth::ChallengeParser;

use super::{Scopes, split_scopes};

/// The Bearer and DPoP challenges of one response, taken together.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Demand {
    pub resource_metadata: Option<String>,
    pub scopes: Scopes,
    pub insufficient_scope: bool,
    pub new_nonce: bool,
    pub dpop_only: bool,
}

impl Demand {
    pub fn parse(headers: &HeaderMap) -> Self {
        let mut demand = Self::default();
        let (mut bearer, mut dpop) = (false, false);
        for value in headers.get_all(WWW_AUTHENTICATE) {
            // The parser takes ASCII only, and an `error_description` may be in any language.
            let text = String::from_utf8_lossy(value.as_bytes());
            let text = text.replace(|c: char| !c.is_ascii(), "?");
            for challenge in ChallengeParser::new(&text).map_while(Result::ok) {
                match challenge.scheme.to_ascii_lowercase().as_str() {
                    "bearer" => bearer = true,
                    "dpop" => dpop = true,
                    _ => continue,
                }
                for (name, value) in challenge.params {
                    demand.take(&name.to_ascii_lowercase(), value.to_unescaped());
                }
            }
        }
        Self { dpop_only: dpop && !bearer, ..demand }
    }

    fn take(&mut self, name: &str, value: String) {
        match (name, value.as_str()) {
            ("resource_metadata", _) => self.resource_metadata = Some(value),
            ("scope", scopes) => self.scopes.extend(split_scopes(scopes)),
            ("error", "insufficient_scope") => self.insufficient_scope = true,
            ("error", "use_dpop_nonce") => self.new_nonce = true,
            _ => {}
        }
    }
}
