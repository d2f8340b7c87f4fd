//! The kinds of identity, which differ in how they get a first token.

use std::sync::Arc;

use super::identity::{IdentityProvider, JwtSource};
use super::login::Login;

#[derive(Clone)]
pub(super) enum Grant {
    /// A person, whom a `Login` takes through the page while calls wait.
    Interactive(Arc<dyn Login>),
    /// A person, whom a web host sends to the page. The browser comes back to this URI.
    Web(String),
    Machine(Machine),
}

#[derive(Clone)]
pub(super) enum Machine {
    ClientCredentials,
    Workload(JwtSource),
    Enterprise(Arc<IdentityProvider>),
}

impl Grant {
    /// As it is stored, to keep one kind of identity from using another's tokens. A person is the
    /// same identity whether they logged in by redirect or by device code.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Interactive(_) | Self::Web(_) => "authorization_code",
            Self::Machine(Machine::ClientCredentials) => "client_credentials",
            Self::Machine(Machine::Workload(_)) => "workload",
            Self::Machine(Machine::Enterprise(_)) => "enterprise",
        }
    }
}
