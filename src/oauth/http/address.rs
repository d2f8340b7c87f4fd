//! Where a server's metadata may send the client, and which server a resource name covers.

use std::net::{IpAddr, Ipv4Addr};

use url::{Host, Url};

use crate::error::{Result, excerpt};
use crate::oauth::error::refused;
use crate::util::is_loopback;

/// How far from this machine an address is. Metadata may lead to its own zone or a later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Zone {
    /// Where clouds serve their credentials. No metadata may lead here.
    LinkLocal,
    Loopback,
    Private,
    Public,
}

impl Zone {
    fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(v4) => match v4.octets() {
                [169, 254, ..] => Self::LinkLocal,
                [0 | 127, ..] => Self::Loopback,
                [10 | 224.., ..]
                | [100, 64..=127, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..] => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(v6) => match v6.segments() {
                // These three carry an IPv4 address, by which they are routed.
                [0 | 0x64, 0 | 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    Self::of(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
                }
                [0xfe80..=0xfebf, ..] => Self::LinkLocal,
                [0x2000..=0x3fff, ..] => Self::Public,
                _ => Self::Private,
            },
        }
    }
}

/// The detail of the error for a private or loopback address that a server may not name.
pub(crate) struct PrivateAddress;

fn host_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(name) => (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into()),
    }
}

/// Whether what is sent to `url` is hidden from the network.
pub(crate) fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

/// As much of a URL as an error may show.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// A URL that the client may use, and the addresses that its host may resolve to.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub url: Url,
    nearest: Zone,
    /// Where the host was when it answered. Until then a name counts as public, since its owner
    /// decides what it resolves to.
    found_in: Option<Zone>,
    allow_private: bool,
}

impl Target {
    /// A URL that the caller chose, which may be at any address.
    pub fn chosen(url: Url, allow_private: bool) -> Result<Self> {
        Self { allow_private, ..Self::unchecked(url) }.checked()
    }

    /// The MCP server's own URL, for a request that needs no TLS because it holds no secret or
    /// only what the transport would send there.
    pub fn unchecked(mut url: Url) -> Self {
        remove_userinfo(&mut url);
        Self { url, nearest: Zone::LinkLocal, found_in: None, allow_private: false }
    }

    #[cfg(test)]
    pub fn public(url: Url) -> Self {
        Self { nearest: Zone::Public, ..Self::unchecked(url) }
    }

    /// Notes the address that a connection to this target reached, if that is known. TLS has then
    /// shown that the name's owner is there, which a look-up alone would not.
    pub fn answered_from(self, address: Option<IpAddr>) -> Self {
        let zone = address.map_or(Zone::Public, Zone::of);
        Self { found_in: self.found_in.max(Some(zone)), ..self }
    }

    /// Whether the host is a name that no connection has reached yet, and so counts as public.
    pub fn has_unknown_address(&self) -> bool {
        self.found_in.is_none() && host_address(&self.url).is_none()
    }

    /// A URL that this target's server named. It may be no nearer than that server is.
    pub fn link(&self, text: &str) -> Result<Self> {
        let url = self.url.join(text).map_err(|error| {
            refused(format!("{} named a URL that is not valid: {error}", origin(&self.url)))
        })?;
        if url.host() == self.url.host() {
            return Self { url, ..*self }.checked();
        }
        let zone = host_address(&self.url).map(Zone::of).or(self.found_in).unwrap_or(Zone::Public);
        let nearest = match zone {
            _ if self.allow_private => Zone::Loopback,
            Zone::LinkLocal => Zone::Private,
            zone => zone.max(self.nearest),
        };
        Self { url, nearest, found_in: None, ..*self }.checked()
    }

    /// Another path on the same server.
    pub fn at(&self, path: &str) -> Self {
        let mut url = self.url.clone();
        url.set_path(path);
        url.set_query(None);
        url.set_fragment(None);
        Self { url, ..*self }
    }

    pub fn check_address(&self, address: IpAddr) -> Result<()> {
        let points_at = |what| {
            refused(format!(
                "the server's metadata points at {}, which is {what}",
                origin(&self.url)
            ))
        };
        match Zone::of(address) {
            zone if zone >= self.nearest => Ok(()),
            Zone::LinkLocal => Err(points_at("a link-local address")),
            zone => {
                let what =
                    if zone == Zone::Loopback { "this machine" } else { "a private address" };
                let advice = "if you trust it, set `allow_private_addresses` \
                              (`allowPrivateAddresses` in a config file)";
                Err(points_at(what).and(advice).with_detail(PrivateAddress))
            }
        }
    }

    fn checked(mut self) -> Result<Self> {
        if !is_secure(&self.url) {
            let (scheme, host) = (self.url.scheme(), self.url.host_str().unwrap_or_default());
            let place = excerpt(&format!("{scheme}://{host}"));
            return Err(refused(format!("OAuth needs HTTPS or loopback, and {place} is neither")));
        }
        remove_userinfo(&mut self.url);
        host_address(&self.url).map_or(Ok(()), |address| self.check_address(address))?;
        Ok(self)
    }
}

/// An HTTP client would send a URL's user name and password as credentials.
fn remove_userinfo(url: &mut Url) {
    let _ = (url.set_username(""), url.set_password(None));
}

/// A server's URL without its query, which may hold a key, and without a final slash.
pub(crate) fn server_name(endpoint: &Url) -> String {
    format!("{}{}", origin(endpoint), endpoint.path().trim_end_matches('/'))
}

/// Exact, but for the slash that URL libraries add to an empty path.
pub(crate) fn same_issuer(a: &str, b: &str) -> bool {
    fn bare(issuer: &str) -> &str {
        issuer.strip_suffix('/').filter(|rest| rest.matches('/').count() == 2).unwrap_or(issuer)
    }
    bare(a) == bare(b)
}

/// Whether a token for `resource` is meant for the server at `endpoint`.
pub(crate) fn covers(resource: &str, endpoint: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let below = endpoint.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == endpoint.origin()
            && below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            && (resource.query().is_none() || resource.query() == endpoint.query())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUBLIC: &str = "https://mcp.example.com/mcp";

    fn server(url: &str, allow_private: bool) -> Target {
        Target::chosen(url.parse().unwrap(), allow_private).unwrap()
    }

    #[test]
    fn a_public_server_cannot_name_a_private_address_unless_allowed() {
        let hosts = "localhost LOCALHOST 127.0.0.1 127.9.9.9 0.0.0.0 2130706433 0x7f.1 10.0.0.1 \
            172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 198.18.0.1 224.0.0.1 \
            [::1] [::] [fd00::1] [ff02::1] [::ffff:10.0.0.1] [::10.0.0.1] \
            [64:ff9b::10.0.0.1] [2002:a00:1::] example.com@10.0.0.1";
        for host in hosts.split_whitespace() {
            let url = format!("https://{host}/token");
            let error = server(PUBLIC, false).link(&url).unwrap_err();
            assert!(error.to_string().contains("allow_private_addresses"), "{host}: {error}");
            assert!(server(PUBLIC, true).link(&url).is_ok(), "{host}");
        }
    }

    #[test]
    fn no_server_can_name_a_link_local_address() {
        for from in [PUBLIC, "https://10.0.0.1", "http://127.0.0.1", "https://169.254.7.1"] {
            for host in ["169.254.7.7", "[fe80::1]", "[::ffff:169.254.7.7]", "[2002:a9fe:707::]"] {
                for allow_private in [false, true] {
                    let error = server(from, allow_private).link(&format!("https://{host}"));
                    assert!(error.unwrap_err().to_string().contains("link-local"), "{from} {host}");
                }
            }
        }
    }

    #[test]
    fn a_name_is_as_near_as_the_farthest_address_that_it_answered_from() {
        let (private, public) = (Some([10, 0, 0, 1].into()), Some([203, 0, 113, 7].into()));
        let inside = server(PUBLIC, false).answered_from(private);
        assert!(inside.link("https://10.0.0.2").is_ok());
        assert!(inside.link("http://127.0.0.1").is_err());
        for other in [public, None] {
            assert!(inside.clone().answered_from(other).link("https://10.0.0.2").is_err());
            let outside = server(PUBLIC, false).answered_from(other);
            assert!(outside.answered_from(private).link("https://10.0.0.2").is_err());
        }
    }

    #[test]
    fn a_public_server_may_name_public_addresses() {
        let hosts = "auth.example.org 203.0.113.7 172.32.0.1 [2001:db8::1] [64:ff9b::203.0.113.7]";
        for host in hosts.split_whitespace() {
            assert!(server(PUBLIC, false).link(&format!("https://{host}")).is_ok(), "{host}");
        }
    }

    #[test]
    fn another_name_must_resolve_to_a_public_address() {
        let (private, public) = ([10, 0, 0, 1].into(), [203, 0, 113, 7].into());
        let other = server(PUBLIC, false).link("https://auth.example.org").unwrap();
        assert!(other.check_address(public).is_ok());
        assert!(other.check_address(private).is_err());
        assert!(other.link("/token").unwrap().check_address(private).is_err());

        let chosen_host = server(PUBLIC, false).link("https://mcp.example.com:8443").unwrap();
        assert!(chosen_host.check_address(private).is_ok());
    }

    #[test]
    fn a_chain_of_metadata_never_leads_back_inward() {
        let local = server("http://127.0.0.1:8080/mcp", false);
        assert!(local.link("http://localhost:9000").is_ok());
        let private = local.link("https://10.0.0.1").unwrap();
        assert!(private.link("https://10.0.0.2").is_ok());
        assert!(private.link("https://169.254.0.1").is_err());
        let public = local.link("https://auth.example.org").unwrap();
        assert!(public.link("http://127.0.0.1:8080/token").is_err());
    }

    #[test]
    fn only_loopback_goes_without_tls() {
        let local = server("http://[::1]/mcp", true);
        for url in ["http://example.org", "http://10.0.0.1", "file:///x", "javascript:void(0)"] {
            assert!(local.link(url).unwrap_err().to_string().contains("HTTPS"), "{url}");
        }
        assert!(Target::chosen("http://example.com/mcp".parse().unwrap(), true).is_err());
    }

    #[test]
    fn a_resource_covers_the_paths_below_it_on_its_origin() {
        let endpoint = "https://example.com/team/mcp?id=1".parse().unwrap();
        for path in ["", "/", ":443/team", "/team/mcp", "/team/mcp/", "/team/mcp?id=1"] {
            assert!(covers(&format!("https://example.com{path}"), &endpoint), "{path}");
        }
        for path in ["/te", "/team/mcp/x", "/other", ":8443", ".example.org", "/team/mcp?id=2"] {
            assert!(!covers(&format!("https://example.com{path}"), &endpoint), "{path}");
        }
        assert!(!covers("http://example.com", &endpoint));
    }
}
