//! Our own server as a protected resource, with an issuer that only publishes keys.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp as now};
use mcp_dial::server::{Claims, JsonSchema, ProtectedResource, Server, ServerOptions, text_result};
use mcp_dial::{Client, ErrorKind, Http};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use url::Url;

use crate::grant::machine::robot;
use crate::mock::{Fields, browser, client_at};
use crate::{call, fails, until};

/// The server's public URL. Nothing connects to it.
const URL: &str = "https://tools.example/team/mcp";
const METADATA: &str = "/.well-known/oauth-protected-resource/team/mcp";

#[derive(Clone)]
struct Key(Header, EncodingKey);

impl Key {
    fn new(id: &str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let header = Header { kid: Some(id.into()), ..Header::new(Algorithm::ES256) };
        Self(header, EncodingKey::from_ec_der(&pair.serialize_der()))
    }

    fn public(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.1, self.0.alg).unwrap());
        jwk["kid"] = json!(self.0.kid);
        jwk
    }

    fn sign(&self, claims: &Value) -> String {
        jsonwebtoken::encode(&self.0, claims, &self.1).unwrap()
    }
}

#[derive(Clone)]
struct Issuer {
    url: String,
    key: Key,
    /// The keys that it publishes, or `None` while it is down, and how often they were asked for.
    published: Arc<Mutex<(Option<Vec<Value>>, usize)>>,
}

impl Issuer {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let issuer = Self { url, key: Key::new("first"), published: Arc::default() };
        let others = [json!({"kty": "of the future"}), json!({"kty": "oct", "k": "c2hhcmVk"})];
        issuer.publish(Some([&others[..], &[issuer.key.public()]].concat()));

        let metadata =
            json!({"issuer": issuer.url, "token_endpoint": "/token", "jwks_uri": "/keys"});
        let (published, signer) = (issuer.published.clone(), issuer.clone());
        let keys = move || async move {
            let (keys, fetches) = &mut *published.lock().unwrap();
            *fetches += 1;
            keys.as_ref().map_or(StatusCode::BAD_GATEWAY.into_response(), |keys| {
                Json(json!({"keys": keys})).into_response()
            })
        };
        let token = move |Form(form): Form<Fields>| async move {
            let claims = signer.claims(json!({"aud": form["resource"], "scope": form["scope"]}));
            Json(json!({"access_token": signer.key.sign(&claims)}))
        };
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(Json(metadata)))
            .route("/keys", get(keys))
            .route("/token", post(token));
        tokio::spawn(axum::serve(listener, routes).into_future());
        issuer
    }

    fn publish(&self, keys: Option<Vec<Value>>) {
        self.published.lock().unwrap().0 = keys;
    }

    fn fetches(&self) -> usize {
        self.published.lock().unwrap().1
    }

    /// Those of a good token, with `changes`. A null removes a claim.
    fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({
            "iss": self.url, "aud": URL, "sub": "ada", "exp": now() + 600, "scope": "other tools",
        });
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
        claims
    }

    fn token(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }

    fn resource(&self, url: &str) -> ProtectedResource {
        ProtectedResource::new(url, &self.url).unwrap().require_scopes(["tools"]).unwrap()
    }
}

fn server(options: ServerOptions) -> Server {
    let server = Server::new("protected", "1").with_options(options);
    let whoami = server.add_tool_fn("whoami", "Names you.", JsonSchema::new(), |call| async move {
        let identity = call.caller().identity().unwrap();
        let may_write = identity.detail::<Claims>().map(|claims| claims.has_scope("write"));
        Ok(text_result(format!("{} {may_write:?}", identity.name())))
    });
    whoami.map(|_| server).unwrap()
}

async fn serve(resource: ProtectedResource) -> (Server, Url) {
    let server = server(ServerOptions::new().protected_resource(resource));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    (server, url)
}

/// The status and the challenge.
async fn knock(url: &Url, token: &str) -> (u16, String) {
    let params = json!({"protocolVersion": "2025-11-25"});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let request = browser().post(url.clone()).header("content-type", "application/json");
    let request = request.header("host", "tools.example").bearer_auth(token);
    let response = request.body(body.to_string()).send().await.unwrap();
    let challenge = response.headers().get("www-authenticate").map(|it| it.to_str().unwrap());
    (response.status().as_u16(), challenge.unwrap_or_default().to_owned())
}

#[tokio::test]
async fn it_says_where_to_log_in_without_asking_the_issuer() {
    let issuer = Issuer::start().await;
    let options = ServerOptions::new().allow_origin("https://app.test");
    let server = server(options.protected_resource(issuer.resource(URL)));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let challenge =
        format!(r#"Bearer resource_metadata="https://tools.example{METADATA}", scope="tools""#);
    assert_eq!(knock(&url, "").await, (401, challenge));

    let expected = json!({
        "resource": URL, "authorization_servers": [issuer.url], "scopes_supported": ["tools"],
        "bearer_methods_supported": ["header"],
    });
    for url in [url, server.start_sse("127.0.0.1:0").await.unwrap()] {
        let ask = |method, path| {
            browser()
                .request(method, url.join(path).unwrap())
                .header("origin", "https://app.test")
                .send()
        };
        for path in [METADATA, "/.well-known/oauth-protected-resource"] {
            assert_eq!(ask(http::Method::OPTIONS, path).await.unwrap().status(), 204);
            let response = ask(http::Method::GET, path).await.unwrap();
            assert_eq!(response.headers()["access-control-allow-origin"], "https://app.test");
            assert_eq!(response.text().await.unwrap().parse::<Value>().unwrap(), expected);
        }
        let other = ask(http::Method::GET, "/.well-known/oauth-protected-resource/other");
        assert_eq!(other.await.unwrap().status(), 404);
    }
    assert_eq!(issuer.fetches(), 0);
}

#[tokio::test]
async fn our_client_logs_in_to_a_service_in_a_router() {
    let (issuer, listener) =
        (Issuer::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}/team/mcp", listener.local_addr().unwrap());
    let resource = issuer.resource(&url);
    let path = resource.metadata_path();
    let server =
        server(ServerOptions::new().bearer_token("ci", "fixed").protected_resource(resource));
    let service = server.http_service();
    let routes =
        Router::new().route_service("/team/mcp", service.clone()).route_service(&path, service);
    tokio::spawn(axum::serve(listener, routes).into_future());

    assert_eq!(call(&client_at(&url, &robot())).await.unwrap(), "ada Some(false)");
    assert_eq!(call(&client_at(&url, &robot().scopes(["write"]))).await.unwrap(), "ada Some(true)");
    let fixed = Client::new(Http::new(&url).unwrap().bearer_token("fixed"));
    assert_eq!(call(&fixed).await.unwrap(), "ci None");

    // After a 403, it asks for the scope that the challenge names.
    let (oauth, weak) = (robot(), issuer.token(json!({"aud": url, "scope": "write"})));
    oauth
        .import(&url, mcp_dial::oauth::Credentials::new(weak).with_scopes(["write"]))
        .await
        .unwrap();
    assert_eq!(call(&client_at(&url, &oauth)).await.unwrap(), "ada Some(true)");
    assert_eq!(issuer.fetches(), 1);
}

#[tokio::test]
async fn only_a_live_token_of_the_issuer_for_this_server_gets_in() {
    let issuer = Issuer::start().await;
    let (_server, url) = serve(issuer.resource(URL).accept_audience("api://tools")).await;
    for changes in [
        json!({}),
        json!({"aud": ["https://other.example", URL]}),
        json!({"aud": format!("{URL}/")}),
        json!({"aud": "api://tools"}),
        json!({"nbf": now() + 20}),
        json!({"scope": null, "scp": "tools"}),
        json!({"scope": null, "scp": ["a", "tools"]}),
    ] {
        assert_eq!(knock(&url, &issuer.token(changes.clone())).await.0, 200, "{changes}");
    }

    let good = issuer.claims(json!({}));
    let part = |value: &Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let mut edited = Vec::from_iter(issuer.key.sign(&good).split('.').map(str::to_owned));
    edited[1] = part(&issuer.claims(json!({"sub": "root"})));
    let shared = Key(Header::new(Algorithm::HS256), EncodingKey::from_secret(b"shared").unwrap());
    for (token, reason) in [
        (issuer.token(json!({"aud": "https://tools.example"})), "another audience"),
        (issuer.token(json!({"aud": []})), "another audience"),
        (issuer.token(json!({"iss": "https://other.example"})), "another issuer"),
        (issuer.token(json!({"exp": now() - 2})), "expired"),
        (issuer.token(json!({"exp": 0})), "malformed"),
        (issuer.token(json!({"nbf": now() + 600})), "not valid yet"),
        (issuer.token(json!({"aud": null})), "lacks one of"),
        (issuer.token(json!({"iss": null})), "lacks one of"),
        (issuer.token(json!({"exp": null})), "lacks one of"),
        (issuer.token(json!({"sub": null})), "no subject"),
        (issuer.token(json!({"cnf": {"jkt": "a"}})), "bound to a key"),
        (Key::new("first").sign(&good), "none of the issuer's keys"),
        (edited.join("."), "none of the issuer's keys"),
        (format!("{}.{}.", edited[0], part(&good)), "none of the issuer's keys"),
        (format!("{}.{}.", part(&json!({"alg": "none"})), part(&good)), "not a JWT"),
        (shared.sign(&good), "not a JWT"),
        ("opaque".into(), "not a JWT"),
    ] {
        let (status, challenge) = knock(&url, &token).await;
        assert_eq!(status, 401, "{reason}");
        for part in [r#"Bearer error="invalid_token", "#, reason, METADATA] {
            assert!(challenge.contains(part), "{reason}: {challenge}");
        }
    }

    let (status, challenge) = knock(&url, &issuer.token(json!({"scope": "toolshed"}))).await;
    assert_eq!(status, 403);
    for part in [r#"error="insufficient_scope""#, r#"scope="tools""#, METADATA] {
        assert!(challenge.contains(part), "{challenge}");
    }
    assert_eq!(issuer.fetches(), 1);
}

#[tokio::test]
async fn a_new_key_works_at_once_and_unknown_ones_share_their_fetches() {
    let issuer = Issuer::start().await;
    let (_server, url) = serve(issuer.resource(URL)).await;
    assert_eq!(knock(&url, &issuer.token(json!({}))).await.0, 200);

    let (claims, mut second, third) = (issuer.claims(json!({})), Key::new(""), Key::new("third"));
    second.0.kid = None;
    let mut for_encryption = third.public();
    for_encryption["use"] = json!("enc");
    issuer.publish(Some(vec![issuer.key.public(), second.public(), for_encryption]));
    assert_eq!(knock(&url, &second.sign(&claims)).await.0, 200);

    let (since, token) = (tokio::time::Instant::now(), third.sign(&claims));
    let answers = futures::future::join_all((0..20).map(|_| knock(&url, &token))).await;
    assert!(answers.iter().all(|(status, _)| *status == 401));
    assert!(issuer.fetches() as u64 <= 2 + 1 + since.elapsed().as_secs() / 2);
}

#[tokio::test]
async fn a_withdrawn_key_stops_working() {
    let issuer = Issuer::start().await;
    let (_server, url) = serve(issuer.resource(URL).key_lifetime(Duration::from_millis(100))).await;
    let token = issuer.token(json!({}));
    assert_eq!(knock(&url, &token).await.0, 200);
    issuer.publish(Some(Vec::new()));
    until(async || knock(&url, &token).await.0 == 401).await;
}

#[tokio::test]
async fn while_the_issuer_is_down_known_keys_work_and_no_token_is_called_invalid() {
    let issuer = Issuer::start().await;
    let (_server, url) = serve(issuer.resource(URL).key_lifetime(Duration::ZERO)).await;
    let token = issuer.token(json!({}));
    issuer.publish(None);
    assert_eq!(knock(&url, &token).await.0, 503);
    issuer.publish(Some(vec![issuer.key.public()]));
    assert_eq!(knock(&url, &token).await.0, 200);

    issuer.publish(None);
    for _ in 0..3 {
        assert_eq!(knock(&url, &token).await.0, 200);
    }
    assert_eq!(issuer.fetches(), 3);
    assert_eq!(knock(&url, &Key::new("new").sign(&issuer.claims(json!({})))).await.0, 503);
}

#[tokio::test]
async fn wrong_settings_are_refused() {
    let issuer = Issuer::start().await;
    for url in ["tools", "http://tools.example", "https://a.test?x", "https://secret-a@a.test"] {
        fails(ProtectedResource::new(url, &issuer.url), ErrorKind::InvalidInput, "looks like");
    }
    fails(ProtectedResource::new(URL, "auth.example"), ErrorKind::InvalidInput, "looks like");
    fails(ProtectedResource::new(URL, "http://auth.example"), ErrorKind::InvalidInput, "HTTPS");
    fails(issuer.resource(URL).require_scopes(["a\"b"]), ErrorKind::InvalidInput, "scope");
    let mistyped = ProtectedResource::new(URL, &format!("{}/typo", issuer.url)).unwrap();
    crate::refused(mistyped.fetch_keys().await, "has no metadata");
}
