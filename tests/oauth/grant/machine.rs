//! The grants that need no person, and how a client proves who it is.

use std::time::Duration;

use axum::Json;
use axum::response::IntoResponse;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use mcp_dial::ErrorKind;
use mcp_dial::oauth::{
    FileStore, IdentityProvider, JwtRequest, MemoryStore, OAuth, RegisteredClient, SecretMethod,
};
use serde_json::{Value, json};

use crate::mock::{Mock, oauth_error, person};
use crate::{call, call_many, fails, refused};

pub fn robot() -> OAuth {
    OAuth::client_credentials(RegisteredClient::with_secret("ro:bot", "secret-a&b"))
}

#[tokio::test]
async fn a_secret_goes_the_way_the_server_asks_and_buys_one_token_for_all_calls() {
    let mock = Mock::start().await;
    call(&mock.client(&robot())).await.unwrap();
    // ro%3Abot:secret-a%26b
    assert_eq!(
        mock.world().token_requests[0]["authorization"],
        "Basic cm8lM0Fib3Q6c2VjcmV0LWElMjZi"
    );

    mock.world().issuer_patch =
        json!({"token_endpoint_auth_methods_supported": ["client_secret_post"]});
    let client = mock.client(&robot());
    call(&client).await.unwrap();
    assert_eq!(mock.world().token_requests[1]["client_secret"], "secret-a&b");

    mock.expire_access_tokens();
    for token in call_many(&client).await {
        assert_eq!(token.unwrap(), "secret-access-3");
    }
}

#[tokio::test]
async fn a_secret_is_always_sent_and_the_caller_may_choose_how() {
    for (offered, chosen, field) in [
        ("none", None, "authorization"),
        ("client_secret_basic", Some(SecretMethod::Post), "client_secret"),
        ("client_secret_post", Some(SecretMethod::Basic), "authorization"),
    ] {
        let mock = Mock::start().await;
        mock.world().issuer_patch = json!({"token_endpoint_auth_methods_supported": [offered]});
        let client = RegisteredClient::with_secret("robot", "secret-robot");
        let client = chosen.into_iter().fold(client, RegisteredClient::secret_method);
        call(&mock.client(&OAuth::client_credentials(client))).await.unwrap();
        assert!(mock.world().token_requests[0].contains_key(field), "{offered}");
    }
}

#[tokio::test]
async fn a_public_client_has_no_client_credentials() {
    let mock = Mock::start().await;
    let oauth = OAuth::client_credentials(RegisteredClient::public("robot"));
    fails(call(&mock.client(&oauth)).await, ErrorKind::InvalidInput, "a secret or a private key");
    assert!(mock.world().token_requests.is_empty());
}

#[tokio::test]
async fn a_refusal_is_reported_once_with_the_secret_blanked_out() {
    let mock = Mock::start().await;
    mock.world().canned.insert("/token", || oauth_error("invalid_client", "not secret-a&b\u{1b}"));
    refused(call(&mock.client(&robot())).await, "invalid_client (not [redacted] )");
    assert_eq!(mock.world().paths.iter().filter(|path| *path == "/token").count(), 1);
}

#[tokio::test]
async fn a_token_that_no_header_can_carry_is_refused() {
    let mock = Mock::start().await;
    let answer = || Json(json!({"access_token": "secret-\r\nx: y"})).into_response();
    mock.world().canned.insert("/token", answer);
    refused(call(&mock.client(&robot())).await, "header");
}

#[tokio::test]
async fn a_private_key_signs_an_assertion_for_the_issuer() {
    let mock = Mock::start().await;
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let with =
        |algorithm| RegisteredClient::with_private_key("robot", &key.serialize_pem(), algorithm);
    fails(with("RS256"), ErrorKind::InvalidInput, "private key");
    fails(with("ES384"), ErrorKind::InvalidInput, "private key");
    fails(with("HS256"), ErrorKind::InvalidInput, "algorithm");
    let oauth = OAuth::client_credentials(with("ES256").unwrap().key_id("key-1"));
    call(&mock.client(&oauth)).await.unwrap();

    let mut validation = Validation::new(Algorithm::ES256);
    validation.set_audience(&[mock.url("/a")]);
    let assertion = mock.world().token_requests[0]["client_assertion"].clone();
    let public = DecodingKey::from_ec_der(key.public_key_raw());
    let jwt = jsonwebtoken::decode::<Value>(assertion, &public, &validation).unwrap();
    assert_eq!(jwt.header.kid.as_deref(), Some("key-1"));
    assert_eq!([&jwt.claims["iss"], &jwt.claims["sub"]], ["robot", "robot"]);
}

#[tokio::test]
async fn an_assertion_can_name_the_endpoint_that_it_is_sent_to() {
    let mock = Mock::start().await;
    mock.world().issuer_patch = json!({"revocation_endpoint": "/revoke"});
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let client = RegisteredClient::with_private_key("robot", &key.serialize_pem(), "ES256");
    let oauth = OAuth::client_credentials(client.unwrap().endpoint_as_audience(true));
    call(&mock.client(&oauth)).await.unwrap();
    oauth.log_out().await.unwrap();

    let world = mock.world();
    for (form, path) in [(&world.token_requests[0], "/token"), (&world.revocations[0], "/revoke")] {
        let jwt = jsonwebtoken::dangerous::insecure_decode::<Value>(&form["client_assertion"]);
        assert_eq!(jwt.unwrap().claims["aud"], format!("{}{path}", world.base));
    }
}

#[tokio::test]
async fn a_workload_shows_its_jwt() {
    let mock = Mock::start().await;
    let oauth = OAuth::workload(|request| async move {
        Ok(format!("jwt for {} at {}\n", request.resource(), request.issuer()))
    });
    call(&mock.client(&oauth)).await.unwrap();
    let expected = format!("jwt for {} at {}", mock.url("/mcp"), mock.url("/a"));
    assert_eq!(mock.world().token_requests[0]["assertion"], expected);

    let broken = OAuth::workload(|_| async { Err("no such file".into()) });
    refused(call(&mock.client(&broken)).await, "no such file");
}

#[tokio::test]
async fn a_jwt_that_is_late_may_be_tried_again() {
    let mock = Mock::start().await;
    let oauth = OAuth::workload(|_| std::future::pending()).request_timeout(Duration::from_secs(1));
    let error = fails(call(&mock.client(&oauth)).await, ErrorKind::Connect, "identity token");
    assert!(error.is_retryable());
}

#[tokio::test]
async fn an_id_token_goes_only_to_its_provider() {
    let (mock, sso) = (Mock::start().await, Mock::start().await);
    let id_token = |_: JwtRequest| async { Ok("secret-id".to_owned()) };
    let provider =
        IdentityProvider::new(&sso.url("/token"), RegisteredClient::public("app"), id_token);
    let oauth = OAuth::enterprise(RegisteredClient::public("robot"), provider.unwrap());
    call(&mock.client(&oauth)).await.unwrap();

    let exchange = sso.world().token_requests[0].clone();
    assert_eq!([&exchange["subject_token"], &exchange["audience"]], ["secret-id", &mock.url("/a")]);
    let grant = mock.world().token_requests[0].clone();
    assert!(sso.world().access_tokens.contains_key(&grant["assertion"]));
    assert!(!grant.values().any(|value| value == "secret-id"));
}

#[tokio::test]
async fn a_secret_goes_to_one_issuer_only() {
    let mock = Mock::start().await;
    refused(call(&mock.client(&robot().issuer(mock.url("/b")))).await, "are for the issuer");

    let client = mock.client(&robot());
    call(&client).await.unwrap();
    mock.expire_access_tokens();
    mock.world().tenant = "/b";
    refused(call(&client).await, "are for the issuer");
    assert_eq!(mock.world().token_requests.len(), 1);
}

#[tokio::test]
async fn a_later_run_shows_its_credentials_to_the_stored_issuer_only() {
    let secret = || RegisteredClient::with_secret("mine", "secret-mine");
    let workload = OAuth::workload(|_| async { Ok("secret-jwt".to_owned()) });
    for (first, later) in [
        (robot(), robot()),
        (workload.clone(), workload),
        (person().client(secret()), person().client(secret())),
        (person().client(secret()), OAuth::client_credentials(secret())),
    ] {
        let (mock, other, store) = (Mock::start().await, Mock::start().await, MemoryStore::new());
        call(&mock.client(&first.store(store.clone()))).await.unwrap();
        let run = || later.clone().store(store.clone());
        mock.expire_access_tokens();
        mock.world().tenant = "/b";
        for server in [&mock, &other] {
            refused(call(&server.client(&run())).await, "are for the issuer");
            refused(run().log_in(&server.url("/mcp")).await, "set it as `issuer`");
        }
        let sent = |mock: &Mock| mock.world().token_requests.len();
        assert_eq!((sent(&mock), sent(&other)), (1, 0));
        call(&mock.client(&run().issuer(mock.url("/b")))).await.unwrap();
    }
}

#[tokio::test]
async fn a_public_client_is_tied_to_an_issuer_for_each_server() {
    let (mock, other, store) = (Mock::start().await, Mock::start().await, MemoryStore::new());
    let run = || person().client(RegisteredClient::public("mcp")).store(store.clone());
    call(&mock.client(&run())).await.unwrap();
    call(&other.client(&run())).await.unwrap();
    mock.expire_access_tokens();
    mock.world().tenant = "/b";
    refused(call(&mock.client(&run())).await, "are for the issuer");
}

#[tokio::test]
async fn dpop_is_used_where_it_is_preferred_and_offered() {
    let mock = Mock::start().await;
    let oauth = || robot().prefer_dpop(true);
    call(&mock.client(&oauth())).await.unwrap();

    mock.world().issuer_patch = json!({"dpop_signing_alg_values_supported": ["ES256"]});
    call(&mock.client(&robot())).await.unwrap();

    // The first refusal asks for a bearer token. After that only a bound one gets in.
    let client = mock.client(&oauth());
    let hold = mock.hold.write().await;
    let (token, ()) = tokio::join!(call(&client), async {
        crate::until(async || mock.world().refusals == 3).await;
        mock.world().nonce = Some("first");
        drop(hold);
    });
    assert_eq!(token.unwrap(), "secret-access-3");
}

#[tokio::test]
async fn a_stored_token_serves_its_own_identity_only() {
    let (mock, folder) = (Mock::start().await, tempfile::tempdir().unwrap());
    let path = folder.path().join("tokens.json");
    let token = async |oauth: OAuth| call(&mock.client(&oauth.store(FileStore::new(&path)))).await;
    let identities = || {
        [
            robot(),
            robot().client(RegisteredClient::with_secret("other", "secret-other")),
            person().client(RegisteredClient::public("ro:bot")),
            person().client_metadata_url("https://host.example/client.json").unwrap(),
            person(),
        ]
    };
    for _run in 0..2 {
        for (number, oauth) in (1..).zip(identities()) {
            assert_eq!(token(oauth).await.unwrap(), format!("secret-access-{number}"));
        }
    }
    assert!(!std::fs::read_to_string(&path).unwrap().contains("secret-a&b"));
}

#[cfg(feature = "rustls")]
#[tokio::test]
async fn an_https_issuer_needs_a_trusted_certificate() {
    use tokio::net::{TcpListener, TcpStream};
    use tokio_rustls::{TlsAcceptor, rustls};

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let certificate = reqwest::Certificate::from_der(identity.cert.der()).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
    let acceptor = TlsAcceptor::from(std::sync::Arc::new(config));

    let (mock, front) = (Mock::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (secure, plain) = (format!("https://{}", front.local_addr().unwrap()), mock.url(""));
    tokio::spawn(async move {
        while let Ok((socket, _)) = front.accept().await {
            if let Ok(mut outside) = acceptor.accept(socket).await {
                let mut inside = TcpStream::connect(&plain["http://".len()..]).await.unwrap();
                let _ = tokio::io::copy_bidirectional(&mut outside, &mut inside).await;
            }
        }
    });
    mock.world().issuer_patch = json!({"token_endpoint": format!("{secure}/token")});

    fails(call(&mock.client(&robot())).await, ErrorKind::Connect, &secure);
    let trusting = robot()
        .configure_reqwest(move |it| it.tls_certs_only([certificate.clone()]))
        .configure_reqwest(|it| it.user_agent("a second callback"));
    assert_eq!(call(&mock.client(&trusting)).await.unwrap(), "secret-access-1");
}
