//! Sends a server's cookies back to it. Load balancers find a session's replica by them.

use std::sync::{Arc, Mutex, OnceLock};

use cookie_store::CookieStore;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::util::lock;

/// The least that RFC 6265 has a browser keep for a domain.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_SIZE: usize = 4096;

/// The cookies of one transport, which talks to one origin. They belong to one
/// [identity](super::Authorizer::identity), and end with it.
#[derive(Clone, Default)]
pub(super) struct Cookies(OnceLock<Arc<Mutex<Jar>>>);

#[derive(Default)]
struct Jar {
    identity: u64,
    store: CookieStore,
}

impl Jar {
    fn of(&mut self, identity: u64) -> &mut CookieStore {
        if std::mem::replace(&mut self.identity, identity) != identity {
            self.store.clear();
        }
        &mut self.store
    }
}

impl Cookies {
    /// Joins them to the caller's own `Cookie` header, if there is one.
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url, identity: u64) {
        let Some(jar) = self.0.get() else { return };
        let own = headers.get_all(COOKIE).iter().filter_map(|own| own.to_str().ok());
        let mut pairs = Vec::from_iter(own.map(str::to_owned));
        let pair = |(name, value)| format!("{name}={value}");
        pairs.extend(lock(jar).of(identity).get_request_values(url).map(pair));
        if let Ok(mut value) = HeaderValue::try_from(pairs.join("; "))
            && !value.is_empty()
        {
            value.set_sensitive(true);
            headers.insert(COOKIE, value);
        }
    }

    pub fn take_from(&self, headers: &HeaderMap, url: &Url, identity: u64) {
        let cookies = headers.get_all(SET_COOKIE).iter().filter_map(|cookie| cookie.to_str().ok());
        for cookie in cookies.filter(|cookie| cookie.len() <= MAX_COOKIE_SIZE) {
            let mut jar = lock(self.0.get_or_init(Arc::default));
            let store = jar.of(identity);
            let _ = store.parse(cookie, url);
            if store.iter_any().count() > MAX_COOKIES {
                let kept = store.iter_unexpired().take(MAX_COOKIES).cloned().map(Ok);
                let Ok::<_, std::convert::Infallible>(kept) =
                    CookieStore::from_cookies(kept, false);
                *store = kept;
            }
        }
    }
}
