//! Refreshing tokens, and saving them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use mcp_dial::oauth::{Credentials, MemoryStore, StoreKey, TokenStore};
use mcp_dial::{BoxError, Client, ErrorKind, Http};
use serde_json::json;

use crate::grant::machine::robot;
use crate::mock::{Mock, oauth_error, person};
use crate::{call, call_many, fails, until};

pub async fn logged_in(store: impl TokenStore) -> (Mock, Client) {
    let mock = Mock::start().await;
    let client = mock.client(&person().store(store));
    assert_eq!(call(&client).await.unwrap(), "secret-access-1");
    (mock, client)
}

pub async fn stored(store: &MemoryStore) -> Credentials {
    store.load(&store.keys().await.unwrap()[0]).await.unwrap().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_refused_calls_share_one_refresh() {
    let (mock, client) = logged_in(MemoryStore::new()).await;
    mock.expire_access_tokens();
    for token in call_many(&client).await {
        assert_eq!(token.unwrap(), "secret-access-2");
    }
    assert_eq!((mock.logins(), mock.refreshes()), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_calls_across_an_expiry_share_one_refresh_and_meet_no_refusal() {
    let mock = Mock::start().await;
    mock.world().lifetime = Some(3);
    let client = mock.client(&person());
    client.initialize().await.unwrap();
    mock.world().lifetime = Some(3600);
    until(async || {
        let tokens = call_many(&client).await.into_iter().map(Result::unwrap);
        Vec::from_iter(tokens).iter().all(|token| token == "secret-access-2")
    })
    .await;
    assert_eq!((mock.logins(), mock.refreshes(), mock.world().refusals), (1, 1, 1));
}

#[tokio::test]
async fn a_failed_early_refresh_leaves_the_token_in_use() {
    let mock = Mock::start().await;
    mock.world().lifetime = Some(3);
    let client = mock.client(&person());
    client.initialize().await.unwrap();
    mock.world().canned.insert("/token", || StatusCode::BAD_GATEWAY.into_response());
    until(async || {
        assert_eq!(call(&client).await.unwrap(), "secret-access-1");
        mock.world().paths.iter().filter(|path| *path == "/token").count() == 2
    })
    .await;
}

#[tokio::test]
async fn a_rotated_token_is_saved_though_its_caller_is_gone() {
    let store = MemoryStore::new();
    let (mock, client) = logged_in(store.clone()).await;
    mock.expire_access_tokens();
    let hold = mock.hold.write().await;
    tokio::select! {
        result = call(&client) => panic!("{result:?}"),
        () = until(async || mock.refreshes() == 1) => {}
    }
    drop((client, hold));
    until(async || json!(stored(&store).await)["refresh_token"] == "secret-refresh-2").await;
}

#[tokio::test]
async fn closing_waits_until_a_rotated_token_is_saved() {
    for path in ["/mcp", "/sse"] {
        let (mock, store) = (Mock::start().await, MemoryStore::new());
        let transport = Http::new(mock.url(path)).unwrap();
        let client = Client::new(transport.authorizer(person().store(store.clone())));
        call(&client).await.unwrap();
        mock.expire_access_tokens();
        let hold = mock.hold.write().await;
        tokio::select! {
            result = call(&client) => panic!("{result:?}"),
            () = until(async || mock.refreshes() == 1) => {}
        }
        // Longer than closing waits for anything else.
        let release = async {
            tokio::time::sleep(Duration::from_secs(2)).await;
            drop(hold);
        };
        let close = async {
            client.close().await.unwrap();
            assert_eq!(json!(stored(&store).await)["refresh_token"], "secret-refresh-2", "{path}");
        };
        tokio::join!(close, release);
    }
}

#[tokio::test]
async fn a_dead_refresh_token_leads_to_a_login_with_the_same_client() {
    let (mock, client) = logged_in(MemoryStore::new()).await;
    mock.expire_access_tokens();
    mock.world().refresh_tokens.clear();
    assert_eq!(call(&client).await.unwrap(), "secret-access-2");
    assert_eq!((mock.logins(), mock.refreshes(), mock.world().registrations.len()), (2, 1, 1));
}

#[tokio::test]
async fn a_forgotten_client_registers_again() {
    let (mock, client) = logged_in(MemoryStore::new()).await;
    mock.expire_access_tokens();
    mock.world().canned.insert("/token", || oauth_error("invalid_client", "who?"));
    crate::refused(call(&client).await, "invalid_client");
    assert_eq!(mock.world().logins[1]["client_id"], "client-2");
}

#[tokio::test]
async fn a_temporary_failure_costs_no_login() {
    let (mock, client) = logged_in(MemoryStore::new()).await;
    mock.expire_access_tokens();
    for fault in [
        || StatusCode::SERVICE_UNAVAILABLE.into_response(),
        || oauth_error("temporarily_unavailable", "later"),
    ] {
        mock.world().canned.insert("/token", fault);
        let before = mock.world().paths.len();
        until(async || {
            assert!(fails(call(&client).await, ErrorKind::Connect, "127.0.0.1").is_retryable());
            mock.world().paths[before..].iter().any(|path| path == "/token")
        })
        .await;
    }
    mock.world().canned.clear();
    until(async || call(&client).await.is_ok()).await;
    assert_eq!((mock.logins(), mock.refreshes()), (1, 1));
}

#[tokio::test]
async fn a_silent_token_endpoint_times_out() {
    let mock = Mock::start().await;
    let _hold = mock.hold.write().await;
    let client = mock.client(&robot().request_timeout(Duration::from_millis(500)));
    fails(call(&client).await, ErrorKind::Connect, "timed out");
}

#[tokio::test]
async fn logging_out_takes_along_a_token_that_is_on_its_way() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    let oauth = robot().store(store.clone());
    let (client, hold) = (mock.client(&oauth), mock.hold.write().await);
    tokio::select! {
        result = call(&client) => panic!("{result:?}"),
        () = until(async || mock.world().token_requests.len() == 1) => {}
    }
    drop(client);
    let (logged_out, ()) = tokio::join!(biased; oauth.log_out(), async { drop(hold) });
    logged_out.unwrap();
    assert_eq!(store.keys().await.unwrap(), []);
    assert_eq!(call(&mock.client(&oauth)).await.unwrap(), "secret-access-2");
}

/// A store whose writes can be made to fail.
#[derive(Clone, Default)]
struct Disk(MemoryStore, Arc<AtomicBool>);

#[async_trait::async_trait]
impl TokenStore for Disk {
    async fn load(&self, key: &StoreKey) -> Result<Option<Credentials>, BoxError> {
        self.0.load(key).await
    }

    async fn save(&self, key: &StoreKey, credentials: &Credentials) -> Result<(), BoxError> {
        if self.1.load(SeqCst) {
            Err("disk full".into())
        } else {
            self.0.save(key, credentials).await
        }
    }

    async fn remove(&self, key: &StoreKey) -> Result<(), BoxError> {
        self.0.remove(key).await
    }

    async fn keys(&self) -> Result<Vec<StoreKey>, BoxError> {
        self.0.keys().await
    }

    async fn lock(&self, _: &StoreKey) -> Result<Box<dyn Send>, BoxError> {
        Ok(Box::new(()))
    }
}

#[tokio::test]
async fn a_token_that_could_not_be_saved_is_kept_and_saved_later() {
    let disk = Disk::default();
    let (mock, client) = logged_in(disk.clone()).await;
    disk.1.store(true, SeqCst);
    for token in ["secret-access-2", "secret-access-3"] {
        mock.expire_access_tokens();
        fails(call(&client).await, ErrorKind::Io, "disk full");
        assert_eq!(call(&client).await.unwrap(), token);
    }
    disk.1.store(false, SeqCst);
    until(async || {
        call(&client).await.unwrap();
        json!(stored(&disk.0).await)["refresh_token"] == "secret-refresh-3"
    })
    .await;
    assert_eq!(mock.logins(), 1);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn no_secret_shows_in_debug_or_traces() {
    // For the whole process: a thread's own subscriber misses events that another test saw first.
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    subscriber.with_writer(move || writer.clone()).init();

    let (mock, store) = (Mock::start().await, MemoryStore::new());
    let oauth = person().store(store.clone());
    let client = mock.client(&oauth);
    call(&client).await.unwrap();
    mock.expire_access_tokens();
    mock.world().refresh_tokens.clear();
    call(&client).await.unwrap();

    let traces = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(traces.contains("invalid_grant") && traces.contains("[redacted]"), "{traces}");
    let shown = format!("{oauth:?} {store:?} {client:?} {:?} {traces}", robot());
    assert_eq!(shown.lines().find(|line| line.contains("secret-")), None);
}
