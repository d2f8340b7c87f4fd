//! The client against servers that others wrote, and against the official schemas and examples.
//!
//! These tests need Node, Python, nginx or the specification, so `cargo test` ignores them.
//! `e2e/interop/run` installs what is missing and runs them.

#![cfg(target_os = "linux")]

/// Makes a test of `scenario` for each of the named functions of `support::programs`.
macro_rules! test_on {
    ($scenario:ident: $($program:ident),+) => {
        mod $scenario {
            use crate::support::{Server, bounded, programs};
            $(
                #[tokio::test]
                #[ignore = "needs the servers that e2e/interop/run installs"]
                async fn $program() {
                    bounded(super::$scenario(Server::start(programs::$program()).await)).await;
                }
            )+
        }
    };
}

mod balanced;
mod everything;
mod gateway;
mod healing;
mod hub;
mod modern;
mod negotiation;
mod spec;
mod support;
