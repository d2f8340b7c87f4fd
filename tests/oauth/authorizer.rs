use std::sync::{Arc, Mutex};

use mcp_dial::http::HeaderMap;
use mcp_dial::transport::{Attempt, Authorizer, Verdict};
use mcp_dial::{Client, Result, StreamableHttp};

use crate::call;
use crate::machine::robot;
use crate::mock::Mock;

/// Shows a fixed token, and notes what comes of it.
struct Fixed(String, Arc<Mutex<Vec<String>>>);

#[async_trait::async_trait]
impl Authorizer for Fixed {
    async fn authorize(&self, _: &Attempt<'_>) -> Result<HeaderMap> {
        let value = format!("Bearer {}", self.0).parse().unwrap();
        Ok(HeaderMap::from_iter([("authorization".parse().unwrap(), value)]))
    }

    async fn challenged(&self, attempt: &Attempt<'_>, verdict: &Verdict<'_>) -> Result<bool> {
        self.observe(attempt, verdict);
        Ok(false)
    }

    fn observe(&self, attempt: &Attempt<'_>, verdict: &Verdict<'_>) {
        assert_eq!(verdict.sent["authorization"], format!("Bearer {}", self.0));
        self.1.lock().unwrap().push(format!("{attempt:?} {verdict:?}"));
    }

    fn generation(&self, _: &url::Url) -> u64 {
        0
    }
}

#[tokio::test]
async fn an_authorizer_sees_each_response_and_can_log_it_without_secrets() {
    let (mock, notes) = (Mock::start().await, Arc::default());
    let fixed = Fixed(call(&mock.client(&robot())).await.unwrap(), Arc::clone(&notes));
    let transport = StreamableHttp::new(mock.url("/mcp?key=secret-key")).unwrap();
    let client = Client::new(transport.authorizer(fixed));
    call(&client).await.unwrap();
    mock.expire_access_tokens();
    call(&client).await.unwrap_err();

    let notes = notes.lock().unwrap().join("\n");
    assert!(notes.contains("status: 200") && notes.contains("status: 401"), "{notes}");
    assert!(!notes.contains("secret-") && !notes.contains("session"), "{notes}");
}
