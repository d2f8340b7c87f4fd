//! A server as an OAuth resource: it names its issuer, and checks that issuer's tokens.

mod claims;
mod keys;
mod resource;

pub use claims::Claims;
pub use resource::ProtectedResource;
pub(super) use resource::Rejection;
