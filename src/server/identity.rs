//! Who a caller has proved to be.

use std::sync::Arc;

use http::Extensions;

/// An authenticated caller. Sessions, tasks and signed input rounds belong to its name.
///
/// It comes from [`bearer_token`](super::ServerOptions::bearer_token),
/// [`verify_bearer`](super::ServerOptions::verify_bearer) or `protected_resource`. If none is set, a
/// layer of your own can put one into the extensions of the HTTP request.
#[derive(Debug, Clone)]
pub struct Identity {
    name: Arc<str>,
    details: Arc<Extensions>,
}

impl Identity {
    /// The name should be unique, and the same from one token of a user's to the next.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().into(), details: Arc::default() }
    }

    /// Attaches a value, such as a token's scopes, for [`detail`](Self::detail) to find.
    #[must_use]
    pub fn with_detail(mut self, detail: impl Clone + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.details).insert(detail);
        self
    }

    /// Who this is.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The attached value of this type.
    pub fn detail<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.details.get()
    }
}
