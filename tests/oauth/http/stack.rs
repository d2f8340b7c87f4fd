//! OAuth's requests on an HTTP stack of the user's own.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use mcp_dial::transport::{HttpBody, HttpStack};
use mcp_dial::{BoxError, ErrorKind};
use serde_json::json;

use crate::mock::{Mock, person};
use crate::{call, fails, refused};

/// Plain hyper, which notes each path.
#[derive(Default)]
struct Hyper(Mutex<Vec<String>>);

#[async_trait::async_trait]
impl HttpStack for Hyper {
    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<HttpBody>, BoxError> {
        let uri = request.uri().clone();
        self.0.lock().unwrap().push(uri.path().to_owned());
        if uri.path() == "/broken" {
            return Err(format!("no route to {uri}").into());
        }
        let host = uri.authority().unwrap().as_str();
        request.headers_mut().insert("host", host.parse()?);
        let socket = TokioIo::new(tokio::net::TcpStream::connect(host).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request.map(Full::new)).await?.map(HttpBody::new))
    }
}

#[tokio::test]
async fn every_request_of_oauth_goes_through_it() {
    let (mock, stack) = (Mock::start().await, Arc::new(Hyper::default()));
    mock.world().issuer_patch = json!({"revocation_endpoint": "/revoke"});
    let (oauth, url) = (person().http_stack(stack.clone()), mock.url("/mcp"));
    oauth.log_in(&url).await.unwrap();
    mock.expire_access_tokens();
    oauth.status(&url).await.unwrap();
    assert!(oauth.log_out_of(&url).await.unwrap().revoked());

    let mut received = mock.world().paths.clone();
    received.retain(|path| path != "/authorize");
    assert_eq!(*stack.0.lock().unwrap(), received);
    assert_eq!(mock.refreshes(), 1);
}

#[tokio::test]
async fn the_checks_and_limits_above_it_hold_and_its_errors_show_no_url() {
    let mock = Mock::start().await;
    let oauth = || person().http_stack(Hyper::default());
    fails(
        oauth().status(&mock.url("/broken?key=secret-key")).await,
        ErrorKind::Connect,
        "no route",
    );
    mock.world().issuer_patch = json!({"token_endpoint": "app:launch"});
    refused(call(&mock.client(&oauth())).await, "HTTPS");
    mock.world().issuer_patch = json!({"padding": " ".repeat(2 << 20)});
    refused(call(&mock.client(&oauth())).await, "more than 1048576 bytes");
}
