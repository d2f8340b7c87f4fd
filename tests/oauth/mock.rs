//! A strict authorization server and a protected MCP server on one port. Every secret that they
//! issue starts with `secret-`.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{DecodingKey, Validation};
use mcp_dial::oauth::{Login, LoginRequest, OAuth};
use mcp_dial::{BoxError, Client, StreamableHttp};
use serde_json::{Value, json};
use tokio::sync::{RwLock, broadcast};
use url::Url;

pub const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

pub type Fields = HashMap<String, String>;

#[derive(Default)]
pub struct World {
    pub base: String,
    /// The path of the issuer that the resource names.
    pub tenant: &'static str,
    /// The well-known path of the issuer's metadata, without the tenant.
    pub issuer_document: &'static str,
    pub lifetime: Option<u64>,
    pub deny_login: bool,
    pub refuse_every_token: bool,
    pub required_scope: Option<String>,
    /// Replaces the `WWW-Authenticate` of every refusal.
    pub challenge: Option<&'static str>,
    /// Replaces it for a request with no token.
    pub first_challenge: Option<&'static str>,
    /// Turns DPoP on. The resource hands out this nonce.
    pub nonce: Option<&'static str>,
    /// Members that replace those of the two metadata documents.
    pub resource_patch: Value,
    pub issuer_patch: Value,
    /// Members that replace those of a registration, and of a token response.
    pub registration_patch: Value,
    pub token_patch: Value,
    /// Lets requests with no token in.
    pub is_open: bool,
    /// Answers for the next requests to the token endpoint, one each.
    pub token_faults: VecDeque<fn() -> Response>,
    /// Answers that replace the usual ones, by path or by method and path.
    pub canned: HashMap<&'static str, fn() -> Response>,

    pub paths: Vec<String>,
    /// The `MCP-Protocol-Version` of each request for metadata.
    pub metadata_versions: Vec<Option<HeaderValue>>,
    pub registrations: Vec<Value>,
    pub logins: Vec<Fields>,
    /// With the `Authorization` header as a field.
    pub token_requests: Vec<Fields>,
    pub access_tokens: HashMap<String, Grant>,
    pub refresh_tokens: HashMap<String, Grant>,
    pub device_requests: Vec<Fields>,
    pub revocations: Vec<Fields>,
    pub refusals: usize,
    /// The `Cookie` of the last request that was let in. Each answer sets one that names its token.
    pub cookie: Option<String>,
    pub handshakes: usize,
    issued: usize,
}

#[derive(Clone)]
pub struct Grant {
    resource: String,
    scope: String,
    key: Option<Value>,
}

#[derive(Clone)]
pub struct Mock {
    world: Arc<Mutex<World>>,
    /// While it is held for writing, tokens are issued but the answers wait.
    pub hold: Arc<RwLock<()>>,
    events: broadcast::Sender<String>,
}

impl Mock {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        let issuer_document = "/.well-known/oauth-authorization-server";
        let world =
            Arc::new(Mutex::new(World { base, tenant: "/a", issuer_document, ..World::default() }));
        let mock = Self { world, hold: Arc::default(), events: broadcast::channel(16).0 };
        let app = Router::new().fallback(serve).with_state(mock.clone());
        tokio::spawn(axum::serve(listener, app).into_future());
        mock
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.world().base)
    }

    pub fn client(&self, oauth: &OAuth) -> Client {
        client_at(&self.url("/mcp"), oauth)
    }

    pub fn logins(&self) -> usize {
        self.world().logins.len()
    }

    pub fn refreshes(&self) -> usize {
        self.world().token_requests.iter().filter(|it| it["grant_type"] == "refresh_token").count()
    }

    pub fn requests_to(&self, path: &str) -> usize {
        self.world().paths.iter().filter(|it| *it == path).count()
    }

    pub fn end_event_streams(&self) {
        let _ = self.events.send(String::new());
    }

    pub fn expire_access_tokens(&self) {
        self.world().access_tokens.clear();
    }
}

pub fn client_at(url: &str, oauth: &OAuth) -> Client {
    Client::new(StreamableHttp::new(url).unwrap().authorizer(oauth.clone()))
}

/// Goes through the login page, and may tamper with the URL that it is sent back to.
pub struct Person(pub fn(String) -> String);

pub fn person() -> OAuth {
    OAuth::interactive(Person(|callback| callback))
}

#[async_trait::async_trait]
impl Login for Person {
    async fn log_in(&self, request: &LoginRequest<'_>) -> Result<String, BoxError> {
        Ok(self.0(visit(&request.authorization_url("http://127.0.0.1:8765/callback").await?).await))
    }
}

pub fn browser() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy();
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

/// Where the login page sends the browser.
pub async fn visit(page: &Url) -> String {
    let response = browser().get(page.clone()).send().await.unwrap();
    response.headers()["location"].to_str().unwrap().to_owned()
}

pub fn fields(query: &str) -> Fields {
    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

pub fn oauth_error(code: &str, description: &str) -> Response {
    let body = json!({"error": code, "error_description": description});
    (StatusCode::BAD_REQUEST, Json(body)).into_response()
}

fn hash(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes()))
}

/// The key and the claims of a DPoP proof whose signature holds.
fn proof(headers: &HeaderMap) -> Option<(Value, Value)> {
    let jwt = headers.get("dpop")?.to_str().unwrap();
    let header = jsonwebtoken::decode_header(jwt).unwrap();
    let (jwk, mut validation) = (header.jwk.unwrap(), Validation::new(header.alg));
    validation.required_spec_claims.clear();
    let token = jsonwebtoken::decode(jwt, &DecodingKey::from_jwk(&jwk).unwrap(), &validation);
    Some((json!(jwk), token.unwrap().claims))
}

fn patched(mut document: Value, patch: &Value) -> Response {
    document.as_object_mut().unwrap().extend(patch.as_object().cloned().unwrap_or_default());
    Json(document).into_response()
}

async fn serve(
    State(mock): State<Mock>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let path = uri.path();
    let response = {
        let mut world = mock.world();
        world.paths.push(path.to_owned());
        if path.contains("well-known") {
            world.metadata_versions.push(headers.get("mcp-protocol-version").cloned());
        }
        let issuer = format!("{}{}", world.base, world.tenant);
        if let Some(canned) =
            world.canned.get(path).or(world.canned.get(&*format!("{method} {path}")))
        {
            canned()
        } else if let Some(rest) = path.strip_prefix("/.well-known/oauth-protected-resource") {
            let resource = format!("{}{rest}", world.base);
            let document = json!({
                "resource": resource, "authorization_servers": [issuer], "scopes_supported": ["read"],
            });
            patched(document, &world.resource_patch)
        } else if path.strip_prefix(world.issuer_document) == Some(world.tenant) {
            let document = json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{}/authorize", world.base),
                "token_endpoint": format!("{}/token", world.base),
                "registration_endpoint": format!("{}/register", world.base),
                "code_challenge_methods_supported": ["S256"],
                "authorization_response_iss_parameter_supported": true,
            });
            patched(document, &world.issuer_patch)
        } else {
            match (method.as_str(), path) {
                ("POST", "/register") => {
                    world.registrations.push(serde_json::from_str(&body).unwrap());
                    let id = format!("client-{}", world.registrations.len());
                    patched(
                        json!({"client_id": id, "client_secret": "secret-client"}),
                        &world.registration_patch,
                    )
                }
                ("POST", "/device") => {
                    world.device_requests.push(fields(&body));
                    let code = json!({
                        "device_code": "secret-device", "user_code": "AB\u{1b}CD", "interval": "1",
                        "verification_url": format!("{}/enter", world.base), "expires_in": 600,
                    });
                    Json(code).into_response()
                }
                ("POST", "/revoke") => {
                    let form = fields(&body);
                    world.access_tokens.remove(&form["token"]);
                    world.refresh_tokens.remove(&form["token"]);
                    world.revocations.push(form);
                    StatusCode::OK.into_response()
                }
                ("GET", "/authorize") => world.authorize(fields(uri.query().unwrap()), &issuer),
                ("POST", "/token") => world.token(fields(&body), &headers),
                ("POST", "/mcp") if body.contains("notifications/") => {
                    StatusCode::ACCEPTED.into_response()
                }
                ("POST" | "DELETE", "/mcp" | "/other" | "/mcp/below") => {
                    match world.admit(path, &headers) {
                        Ok(token) => {
                            let cookie = headers.get("cookie").map(|it| it.to_str().unwrap());
                            world.cookie = cookie.map(str::to_owned);
                            world.handshakes += usize::from(body.contains(r#""initialize""#));
                            let cookie = format!("after={}", token.replace("secret-", ""));
                            let headers = [("mcp-session-id", "1"), ("set-cookie", &cookie)];
                            (headers, Json(answer(&body, &token))).into_response()
                        }
                        Err(refusal) => *refusal,
                    }
                }
                ("GET", "/sse") | ("POST", "/messages") => match world.admit("/sse", &headers) {
                    Ok(_) if method == Method::GET => event_stream(mock.events.subscribe()),
                    Ok(token) => {
                        mock.events.send(format!("data: {}\n\n", answer(&body, &token))).unwrap();
                        StatusCode::ACCEPTED.into_response()
                    }
                    Err(refusal) => *refusal,
                },
                _ => StatusCode::NOT_FOUND.into_response(),
            }
        }
    };
    if path == "/token" {
        drop(mock.hold.read().await);
    }
    response
}

fn event_stream(events: broadcast::Receiver<String>) -> Response {
    use futures::{StreamExt, stream};
    let rest = stream::unfold(events, async |mut events| Some((events.recv().await.ok()?, events)));
    let all = stream::iter(["event: endpoint\ndata: /messages\n\n".to_owned()])
        .chain(rest.take_while(|event| std::future::ready(!event.is_empty())));
    let body = axum::body::Body::from_stream(all.map(Ok::<_, std::io::Error>));
    ([("content-type", "text/event-stream")], body).into_response()
}

fn answer(request: &str, token: &str) -> Value {
    let request: Value = serde_json::from_str(request).unwrap_or_default();
    let result = match request["method"].as_str().unwrap_or_default() {
        "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {}}),
        "initialize" => {
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "mock", "version": "1"}})
        }
        "tools/list" => json!({"tools": [{"name": "whoami"}], "ttlMs": 3_600_000}),
        _ => json!({"content": [{"type": "text", "text": token}]}),
    };
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

impl World {
    fn authorize(&mut self, login: Fields, issuer: &str) -> Response {
        let mut back = Url::parse(&login["redirect_uri"]).unwrap();
        let code = format!("secret-code-{}", self.logins.len());
        let outcome = if self.deny_login { ("error", "access_denied") } else { ("code", &*code) };
        back.query_pairs_mut().extend_pairs([outcome, ("state", &login["state"]), ("iss", issuer)]);
        self.logins.push(login);
        Redirect::to(back.as_str()).into_response()
    }

    fn token(&mut self, mut form: Fields, headers: &HeaderMap) -> Response {
        let (key, claims) = proof(headers).unzip();
        if claims.is_some_and(|claims| claims["nonce"] != "issuer-nonce") {
            return ([("dpop-nonce", "issuer-nonce")], oauth_error("use_dpop_nonce", ""))
                .into_response();
        }
        if let Some(header) = headers.get("authorization") {
            form.insert("authorization".into(), header.to_str().unwrap().into());
        }
        self.token_requests.push(form.clone());
        if let Some(fault) = self.token_faults.pop_front() {
            return fault();
        }

        let default = format!("{}/mcp", self.base);
        let resource_of = |asked: &Fields| asked.get("resource").unwrap_or(&default).clone();
        let grant_for = |asked: &Fields| {
            let scope = asked.get("scope").cloned().unwrap_or_default();
            Grant { resource: resource_of(asked), scope, key: key.clone() }
        };
        let grant = match form["grant_type"].as_str() {
            "authorization_code" => {
                let login =
                    &self.logins[form["code"]["secret-code-".len()..].parse::<usize>().unwrap()];
                let genuine = login["code_challenge"] == hash(&form["code_verifier"])
                    && login["redirect_uri"] == form["redirect_uri"];
                genuine.then(|| grant_for(login))
            }
            "refresh_token" => self.refresh_tokens.remove(&form["refresh_token"]),
            DEVICE_GRANT => self.device_requests.last().map(grant_for),
            _ => Some(grant_for(&form)),
        };
        let Some(grant) = grant.filter(|it| it.key == key && it.resource == resource_of(&form))
        else {
            return oauth_error("invalid_grant", &format!("{form:?}"));
        };

        self.issued += 1;
        let access = format!("secret-access-{}", self.issued);
        let kind = if key.is_some() { "DPoP" } else { "bearer" };
        let mut body =
            json!({"access_token": access, "token_type": kind, "expires_in": self.lifetime});
        if matches!(
            form["grant_type"].as_str(),
            "authorization_code" | "refresh_token" | DEVICE_GRANT
        ) {
            let refresh = format!("secret-refresh-{}", self.issued);
            body["refresh_token"] = json!(refresh);
            self.refresh_tokens.insert(refresh, grant.clone());
        }
        self.access_tokens.insert(access, grant);
        patched(body, &self.token_patch)
    }

    /// Takes `token` as an access token and as a refresh token, for the resource at `path`.
    pub fn accept_token(&mut self, token: &str, path: &str, key: Option<Value>) {
        let grant = Grant { resource: format!("{}{path}", self.base), scope: "read".into(), key };
        self.access_tokens.insert(token.into(), grant.clone());
        self.refresh_tokens.insert(token.into(), grant);
    }

    fn admit(&mut self, path: &str, headers: &HeaderMap) -> Result<String, Box<Response>> {
        let scheme = if self.nonce.is_some() { "DPoP" } else { "Bearer" };
        let shown = headers.get("authorization").map_or("", |header| header.to_str().unwrap());
        let token = shown.strip_prefix(scheme).unwrap_or_default().trim();
        if self.is_open && shown.is_empty() {
            return Ok("anonymous".into());
        }
        let (key, claims) = proof(headers).unzip();
        let resource = format!("{}{path}", self.base);
        let grant = self.access_tokens.get(token).filter(|_| !self.refuse_every_token);

        let (status, error) = match grant
            .filter(|it| [&resource, &self.base].contains(&&it.resource) && it.key == key)
        {
            None => {
                (StatusCode::UNAUTHORIZED, "invalid_token\", error_description=\"expiré".into())
            }
            Some(_)
                if claims
                    .as_ref()
                    .is_some_and(|it| it["ath"] != hash(token) || it["htu"] != resource) =>
            {
                (StatusCode::UNAUTHORIZED, "invalid_dpop_proof".into())
            }
            Some(_) if claims.is_some_and(|it| it["nonce"].as_str() != self.nonce) => {
                (StatusCode::UNAUTHORIZED, "use_dpop_nonce".into())
            }
            Some(grant) => match &self.required_scope {
                Some(scope) if !grant.scope.split(' ').any(|granted| granted == scope) => {
                    (StatusCode::FORBIDDEN, format!("insufficient_scope\", scope=\"{scope}"))
                }
                _ => return Ok(token.to_owned()),
            },
        };
        self.refusals += 1;
        let metadata = format!("{}/.well-known/oauth-protected-resource{path}", self.base);
        let challenge =
            format!("Basic realm=x, {scheme} error=\"{error}\", resource_metadata=\"{metadata}\"");
        let first = self.first_challenge.filter(|_| shown.is_empty());
        let challenge = first.or(self.challenge).unwrap_or(&challenge);
        let mut response =
            Response::builder().status(status).header("www-authenticate", challenge.as_bytes());
        if let Some(nonce) = self.nonce {
            response = response.header("dpop-nonce", nonce);
        }
        Err(Box::new(response.body(format!("refused {shown}").into()).unwrap()))
    }
}
