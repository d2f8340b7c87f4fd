//! Sets of scopes, and their form in a request.

pub(super) type Scopes = std::collections::BTreeSet<String>;

/// The scope with which an OpenID provider issues a refresh token.
pub(super) const OFFLINE_ACCESS: &str = "offline_access";

/// Each item may hold several scopes, with spaces between them.
pub(super) fn split_scopes(items: impl IntoIterator<Item = impl AsRef<str>>) -> Scopes {
    let mut scopes = Scopes::new();
    for item in items {
        scopes.extend(item.as_ref().split_whitespace().map(str::to_owned));
    }
    scopes
}

pub(super) fn join_scopes(scopes: &Scopes) -> Option<String> {
    (!scopes.is_empty()).then(|| Vec::from_iter(scopes.iter().map(String::as_str)).join(" "))
}
