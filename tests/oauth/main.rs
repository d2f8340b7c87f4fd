//! Authorization, against a protected MCP server and its authorization server on loopback.
#![cfg(feature = "oauth")]

mod authorizer;
mod discovery;
mod grant {
    mod device;
    pub mod machine;
}
mod http {
    #[cfg(all(target_os = "linux", feature = "rustls"))]
    mod intranet;
    mod stack;
}
#[cfg(feature = "hub")]
mod hub;
mod login;
mod mock;
#[cfg(feature = "server")]
mod protected;
mod providers;
mod session {
    mod explicit;
    mod identity;
    pub mod refresh;
    mod restart;
    mod scopes;
}
mod store {
    pub mod file;
    #[cfg(feature = "keyring")]
    mod keyring;
}

use std::time::Duration;

use mcp_dial::{Client, Error, ErrorKind};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Calls the mock's tool, which answers with the access token that it was shown.
async fn call(client: &Client) -> mcp_dial::Result<String> {
    Ok(client.call_tool("whoami", ()).timeout(TIME_LIMIT).await?.text().into_owned())
}

async fn call_many(client: &Client) -> Vec<mcp_dial::Result<String>> {
    futures::future::join_all((0..100).map(|_| call(client))).await
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(TIME_LIMIT, wait).await.expect("the condition never held");
}

/// Checks what every failure of authorization has in common.
#[track_caller]
fn fails<T: std::fmt::Debug>(result: mcp_dial::Result<T>, kind: ErrorKind, text: &str) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(text), "{error}");
    let first: &dyn std::error::Error = &error;
    for cause in std::iter::successors(Some(first), |cause| cause.source()) {
        assert!(!format!("{cause} {cause:?}").contains("secret-"), "{cause:?}");
    }
    assert!(!error.may_have_run(), "{error}");
    error
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: mcp_dial::Result<T>, text: &str) -> Error {
    fails(result, ErrorKind::Unauthorized, text)
}
