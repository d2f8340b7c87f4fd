mod login;
mod team;

use std::sync::LazyLock;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use mcp_dial::json;

use crate::fixture::{Fixture, RUNTIME};
use crate::provider::Mock;
use crate::user::{BINARY, Running, User, has};

#[test]
fn one_server_keeps_its_names_in_both_directions() {
    let (user, fixture) = (User::new(), Fixture::start());
    let mut serve = user.start(&format!("serve --http 0 --record wire -- {}", fixture.program()));
    let url = serve.stdout.expect("\n");
    assert_eq!(user.run(&format!("call {url} greet name=Ada")).ok(), "Hello, Ada!\n");
    assert_eq!(user.run(&format!("read {url} notes://todo")).ok(), "milk\r\neggs");
    has(&user.run(&format!("info {url}")).ok(), "fixture 1.0");
    has(&user.read("wire"), "Hello, Ada!");
    user.run("serve -- sh -c 'echo broken >&2'").fails(3, "broken");
}

#[test]
fn a_config_file_is_followed() {
    let (user, fixture) = (User::new(), Fixture::start());
    let name_it = |name: &str| {
        user.write("mcp.json", json!({"mcpServers": {name: {"url": fixture.url}}}).to_string())
    };
    name_it("one");
    let mut serve = user.start("serve --http 0 --config mcp.json");
    let url = serve.stdout.expect("\n");
    let greet = |server: &str| user.run(&format!("call {url} {server}__greet name=Ada"));
    assert_eq!(greet("one").ok(), "Hello, Ada!\n");
    user.write("mcp.json", "{");
    serve.stderr.expect("the servers stay as they were");
    greet("one").ok();
    name_it("two");
    serve.stderr.expect("two: ready");
    greet("two").ok();
    greet("one").fails(2, "no tool named");
}

#[test]
fn beyond_loopback_it_needs_a_token() {
    let (user, fixture) = (User::new(), Fixture::start());
    let server = &fixture.url;
    user.run(&format!("serve --http 0.0.0.0:0 {server}")).fails(2, "--no-auth");
    user.run(&format!("serve --http 0.0.0.0:0 --token '' {server}")).fails(2, "empty");
    // These pass the check, and then fail for their server before anything listens.
    for waiver in ["--no-auth", "--token sesame"] {
        user.run(&format!("serve --http 0.0.0.0:0 {waiver} -- false")).fails(3, "ended");
    }
    let mut command = user.command(&format!("serve --http 0 {server}"));
    let mut serve = Running::start(command.env("MCP_DIAL_TOKEN", "sesame"));
    let url = serve.stdout.expect("\n");
    user.run(&format!("tools {url}")).fails(4, "--header");
    user.run(&format!("tools {url} -H 'Authorization: Bearer wrong'")).fails(4, "401");
    user.run(&format!("tools {url} -H 'Authorization: Bearer sesame'")).ok();
}

#[test]
fn a_file_that_lists_its_own_gateway_comes_to_an_end() {
    let user = User::new();
    let entry = json!({"command": BINARY, "args": ["serve", "loop", "--config", "mcp.json"]});
    user.write("mcp.json", json!({"mcpServers": {"loop": entry}}).to_string());
    user.run("serve loop --config mcp.json").fails(3, "starting itself");
}

#[test]
fn on_stdio_one_child_starts_and_learns_the_callers_capabilities() {
    let declared =
        json!({"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html"]}}});
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": declared,
    });
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": declared});
    let greet = json!({"name": "greet", "arguments": {"name": "Ada"}});
    let mut modern_greet = greet.clone();
    modern_greet["_meta"] = meta.clone();
    for requests in [
        [("initialize", hello), ("tools/call", greet)],
        [("server/discover", json!({"_meta": meta})), ("tools/call", modern_greet)],
    ] {
        let (user, fixture) = (User::new(), Fixture::start());
        user.write("child.sh", format!("echo start >>starts; tee -a wire | {}", fixture.program()));
        let mut serve = user.start("serve --protocol 2025-11-25 -- sh child.sh");
        for (id, (method, params)) in requests.iter().enumerate() {
            serve.send(&format!(
                "{}\n",
                json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
            ));
            serve.stdout.expect(if id == 0 { "fixture" } else { "Hello, Ada!" });
        }
        serve.end().ok();
        assert_eq!(user.read("starts"), "start\n");
        let wire = user.read("wire");
        let handshake: serde_json::Value = wire.lines().next().unwrap().parse().unwrap();
        assert_eq!(handshake["params"]["capabilities"], declared);
    }
}

#[test]
fn on_http_a_caller_gets_a_child_of_its_own_unless_that_is_shared() {
    for (flags, starts) in [("", 3), ("--share '*'", 1)] {
        let (user, fixture) = (User::new(), Fixture::start());
        user.write(
            "child.sh",
            format!("echo $MCP_DIAL_STATE_KEY >>starts; exec {}", fixture.program()),
        );
        let mut command = user.command(&format!("serve --http 0 {flags} -- sh child.sh"));
        let mut serve = Running::start(command.env("MCP_DIAL_STATE_KEY", "not-for-children"));
        let url = serve.stdout.expect("\n");
        for _ in 0..2 {
            user.run(&format!("call --protocol 2025-11-25 {url} greet name=Ada")).ok();
        }
        assert_eq!(user.read("starts"), "\n".repeat(starts));
    }
}

#[test]
fn replicas_take_each_others_input_rounds_only_with_a_common_key() {
    let (user, fixture) = (User::new(), Fixture::start());
    let post = |url: &str, mut params: serde_json::Value| {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"url": {}}},
        });
        let request =
            mcp_dial::reqwest::Client::builder().no_proxy().build().unwrap().post(url.trim());
        let request = request
            .header("content-type", "application/json")
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/call")
            .header("mcp-name", "pay")
            .body(
                json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
                    .to_string(),
            );
        RUNTIME.block_on(async { request.send().await.unwrap().text().await.unwrap() })
    };
    for (flags, expected) in [("--state-key common", "paid: accept"), ("", "request_state_key")] {
        let mut replicas =
            [(); 2].map(|()| user.start(&format!("serve --http 0 {flags} {}", fixture.url)));
        let [one, other] = replicas.each_mut().map(|it| it.stdout.expect("\n"));
        let asked: serde_json::Value = post(&one, json!({"name": "pay"})).parse().unwrap();
        let key = asked["result"]["inputRequests"].as_object().unwrap().keys().next().unwrap();
        let (state, answers) =
            (&asked["result"]["requestState"], json!({key: {"action": "accept"}}));
        has(
            &post(&other, json!({"name": "pay", "requestState": state, "inputResponses": answers})),
            expected,
        );
    }
}

#[test]
fn the_issuer_is_checked_at_the_start() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let serve =
        |flags: &str| user.run(&format!("serve --issuer {} {flags} -- false", mock.url("/a")));
    let public = "--http 0.0.0.0:0 --public-url https://tools.example/mcp";
    serve("").fails(2, "--http");
    serve("--http 0").fails(2, "--public-url");
    serve("--http 0 --public-url http://tools.example/mcp").fails(2, "HTTPS");
    serve(&format!("{public} --token sesame")).fails(2, "cannot be used with");
    serve(public).fails(2, "publishes no keys");

    // It needs no token, and goes on while the issuer is down. Its server fails before it listens.
    mock.world().issuer_patch = json!({"jwks_uri": "/keys"});
    mock.world().canned.insert("/keys", || StatusCode::BAD_GATEWAY.into_response());
    serve(public).fails(3, "until the issuer answers");
}

#[test]
fn with_an_issuer_a_token_needs_the_audience_and_the_scope() {
    static KEY: LazyLock<EncodingKey> = LazyLock::new(|| {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref())
    });
    let (user, fixture, mock) = (User::new(), Fixture::start(), RUNTIME.block_on(Mock::start()));
    let (issuer, public) = (mock.url("/a"), mock.url("/gateway"));
    mock.world().issuer_patch = json!({"jwks_uri": mock.url("/keys")});
    mock.world().canned.insert("/keys", || {
        let key = Jwk::from_encoding_key(&KEY, Algorithm::ES256).unwrap();
        Json(json!({"keys": [key]})).into_response()
    });
    let flags =
        format!("--issuer {issuer} --public-url {public} --audience tools --require-scope use");
    let mut serve = user.start(&format!("serve --http 0 {flags} {}", fixture.url));
    let url = serve.stdout.expect("\n");
    let call = |audience: &str, scope: &str| {
        let expiry = jsonwebtoken::get_current_timestamp() + 600;
        let claims =
            json!({"iss": issuer, "sub": "ada", "aud": audience, "scope": scope, "exp": expiry});
        let token = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &KEY).unwrap();
        user.run(&format!("call {url} greet name=Ada -H 'Authorization: Bearer {token}'"))
    };
    assert_eq!(call(&public, "use").ok(), "Hello, Ada!\n");
    assert_eq!(call("tools", "read use").ok(), "Hello, Ada!\n");
    call("other", "use").fails(4, "401");
    call("tools", "read").fails(4, "403");
}
