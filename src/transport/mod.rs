//! Transports.
mod http {
    pub mod authorizer;
}
pub use self::http::authorizer::*;
