//! A transport of the caller's own, TLS, and what a newcomer gets wrong.

use std::sync::Mutex;

use mcp_dial::transport::{Inbox, Outgoing, Response, Transport};
use mcp_dial::{Client, ErrorKind, Result, Stdio, async_trait, json};
use serde_json::Value;
use wiremock::ResponseTemplate;

use crate::mock;
use crate::peer::*;

fn respond(request: &[u8], words: &str) -> String {
    let request: Value = serde_json::from_slice(request).unwrap();
    let is_probe = request["method"] == "server/discover";
    let result = if is_probe { discovered(&[MODERN]) } else { text(words) };
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string()
}

#[derive(Default)]
struct Function(Mutex<Vec<String>>);

impl Function {
    fn record(&self, step: &str) -> Result<()> {
        self.0.lock().unwrap().push(step.into());
        Ok(())
    }
}

#[async_trait]
impl Transport for Function {
    async fn start(&self, _: Inbox) -> Result<()> {
        self.record("start")
    }

    async fn request(&self, request: Outgoing) -> Result<Response> {
        self.record(request.method().unwrap())?;
        Ok(Response::new(respond(request.body(), "called")))
    }

    async fn send(&self, _: Outgoing) -> Result<()> {
        self.record("send")
    }

    async fn close(&self) -> Result<()> {
        self.record("close")
    }
}

#[tokio::test]
async fn a_transport_can_be_written_outside_the_crate() {
    let client = Client::new(Function::default());
    client.start().await.unwrap();
    assert_eq!((client.is_initialized(), client.protocol_version()), (false, None));
    assert_eq!(client.call_tool("work", ()).await.unwrap().text(), "called");
    client.close().await.unwrap();
    let steps = client.transport::<Function>().unwrap().0.lock().unwrap();
    assert_eq!(*steps, ["start", "server/discover", "tools/call", "close"]);
}

#[cfg(all(feature = "rustls", feature = "http2"))]
#[tokio::test]
async fn https_speaks_http2_and_checks_the_certificate() {
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use hyper_util::service::TowerToHyperService;
    use mcp_dial::{Http, bytes::Bytes, http::Version, reqwest::Certificate};
    use tokio_rustls::{TlsAcceptor, rustls};

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
    config.alpn_protocols = vec![b"h2".into()];

    let acceptor = TlsAcceptor::from(std::sync::Arc::new(config));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/mcp", listener.local_addr().unwrap());
    let answer = async |version: Version, body: Bytes| respond(&body, &format!("{version:?}"));
    let service = TowerToHyperService::new(axum::Router::new().fallback(answer));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            if let Ok(tls) = acceptor.accept(socket).await {
                let http2 = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                tokio::spawn(http2.serve_connection(TokioIo::new(tls), service.clone()));
            }
        }
    });

    assert_fails(soon(Client::connect(&url)).await, ErrorKind::Connect, "certificate");
    let root = Certificate::from_der(identity.cert.der()).unwrap();
    let trusting =
        Http::new(url).unwrap().configure_reqwest(move |http| http.tls_certs_only([root.clone()]));
    let client = soon(Client::connect(trusting)).await.unwrap();
    assert_eq!(client.call_tool("version", ()).await.unwrap().text(), "HTTP/2.0");
}

#[tokio::test]
async fn a_bad_url_is_shown_a_good_one() {
    for url in ["", "localhost:8080/mcp", "npx -y server", "ws://127.0.0.1/", "http://"] {
        assert_fails(Client::connect(url).await, ErrorKind::InvalidInput, "looks like http://");
    }
}

#[tokio::test]
async fn a_missing_program_is_named_with_advice() {
    let dir = tempfile::tempdir().unwrap();
    for (name, advice) in [("absent", "install it"), ("absent --flag", "arguments separately")] {
        let outcome = soon(Client::connect(Stdio::command(dir.path().join(name)))).await;
        assert!(assert_fails(outcome, ErrorKind::Connect, advice).to_string().contains("absent"));
    }
}

#[tokio::test]
async fn a_refused_connection_names_the_origin_and_ran_nothing() {
    // Bound but not listening, so the port stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let origin = format!("http://{}", socket.local_addr().unwrap());
    let call = Client::streamable_http(&origin).unwrap().call_tool("work", ());
    let error = assert_fails(soon(call).await, ErrorKind::Connect, &origin);
    assert!(error.is_retryable() && !error.may_have_run());
}

#[tokio::test]
async fn a_web_page_is_called_one() {
    for (status, kind) in [(200, ErrorKind::InvalidResponse), (404, ErrorKind::Http)] {
        let page = ResponseTemplate::new(status).set_body_raw("<h1>Welcome</h1>", "text/html");
        let server = mock::serve(Era::Legacy, move |_, _| Some(page.clone())).await;
        let outcome = soon(Client::connect(server.uri())).await;
        let error = assert_fails(outcome, kind, "a web page (\"Welcome\")");
        assert!(error.to_string().contains("check the URL's path"), "{error}");
    }
}

#[tokio::test]
async fn a_child_that_crashes_on_start_has_its_last_words_reported() {
    let child = Stdio::command(std::env::current_exe().unwrap()).arg("--no-such-flag");
    let error = assert_fails(soon(Client::connect(child)).await, ErrorKind::ConnectionLost, "101");
    assert!(error.to_string().contains("no-such-flag"), "{error}");
}
