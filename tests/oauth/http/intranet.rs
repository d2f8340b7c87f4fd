//! Which addresses a server's metadata may lead to, with real names, connections and TLS.
//!
//! The test runs itself again in a network namespace of its own, which has no way out. There, one
//! mock answers at all the addresses below. `e2e/login/run` runs it.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs};

use mcp_dial::oauth::{Credentials, MemoryStore, OAuth, Options};
use mcp_dial::{Client, StreamableHttp};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::grant::machine::robot;
use crate::mock::Mock;
use crate::{call, refused};

const HOSTS: [(&str, &str); 8] = [
    ("mcp.public.test", "203.0.113.1"),
    ("auth.public.test", "203.0.113.2"),
    ("mcp.private.test", "10.7.0.1"),
    ("auth.private.test", "10.7.0.2"),
    ("proxy.private.test", "10.7.0.3"),
    ("mcp.loopback.test", "127.0.0.1"),
    ("auth.loopback.test", "127.0.0.2"),
    ("auth.link-local.test", "169.254.7.7"),
];
const INSIDE: &str = "MCP_DIAL_TEST_NAMESPACE";

#[tokio::test]
#[ignore = "needs `unshare`, `ip` and the right to make namespaces"]
async fn metadata_leads_no_nearer_than_the_server_is() {
    if env::var_os(INSIDE).is_none() {
        return run_in_namespace().await;
    }
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().skip(1).all(|route| route.starts_with("lo\t")), "not isolated");
    let network = Network::start().await;

    for (server, provider, allow_private, refusal) in [
        ("public", "public", false, None),
        ("public", "private", false, Some("a private address")),
        ("public", "loopback", false, Some("this machine")),
        ("public", "private", true, None),
        ("private", "public", false, None),
        ("private", "private", false, None),
        ("private", "loopback", false, Some("this machine")),
        ("loopback", "private", false, None),
        ("loopback", "loopback", false, None),
        ("public", "link-local", false, Some("link-local")),
        ("private", "link-local", false, Some("link-local")),
        ("loopback", "link-local", false, Some("link-local")),
        ("private", "link-local", true, Some("link-local")),
    ] {
        let (server, provider) = (format!("mcp.{server}.test"), format!("auth.{provider}.test"));
        let options = json!({"allowPrivateAddresses": allow_private});
        let options: Options = serde_json::from_value(options).unwrap();
        for server in [&*server, address(&server)] {
            for named in [&*provider, address(&provider)] {
                println!("{server} names {named}");
                network.arrange(server, named);
                let outcome = network.call(robot().options(&options).unwrap()).await;
                match refusal {
                    Some(words) => drop(refused(outcome, words)),
                    None => drop(outcome.unwrap()),
                }
                assert_eq!(network.was_reached(&provider), refusal.is_none());
            }
        }
    }

    // The challenge, and not a document, names the other host.
    let challenge = "Bearer resource_metadata=https://auth.private.test/.well-known/oauth-protected-resource/mcp";
    for (server, is_allowed) in [("mcp.private.test", true), ("mcp.public.test", false)] {
        network.arrange(server, "auth.private.test");
        network.mock.world().challenge = Some(challenge);
        assert_eq!(network.call(robot()).await.is_ok(), is_allowed);
        assert_eq!(network.was_reached("auth.private.test"), is_allowed);
    }
    network.mock.world().challenge = None;

    // A later run refreshes and revokes with only the stored issuer to go by.
    network.arrange("mcp.private.test", "auth.private.test");
    let (store, url) = (MemoryStore::new(), network.mock.url("/mcp"));
    let run = || network.trusting(crate::mock::person().store(store.clone()));
    network.mock.world().accept_token("secret-old", "/mcp", None);
    let expired = Credentials::new("secret-dead").with_refresh_token("secret-old");
    run().import(&url, expired.with_expires_in(Duration::ZERO)).await.unwrap();
    let refusals = network.mock.world().refusals;
    network.call(run()).await.unwrap();
    assert_eq!(network.mock.world().refusals, refusals);
    assert!(run().log_out().await.unwrap().revoked());

    // The address of a proxy is not the server's.
    network.arrange("mcp.public.test", address("auth.private.test"));
    let proxy = reqwest::Proxy::all("http://proxy.private.test:3128").unwrap();
    let proxied = robot().configure_reqwest(move |it| it.proxy(proxy.clone()));
    refused(network.call(proxied).await, "a private address");
    assert!(network.was_reached("proxy.private.test") && !network.was_reached("auth.private.test"));
}

fn address(name: &str) -> &'static str {
    HOSTS.iter().find(|(known, _)| *known == name).unwrap().1
}

async fn run_in_namespace() {
    let hosts = tempfile::NamedTempFile::new().unwrap();
    fs::write(&hosts, HOSTS.map(|(name, address)| format!("{address} {name}\n")).concat()).unwrap();
    let addresses = HOSTS.map(|(_, address)| format!("ip address replace {address}/32 dev lo\n"));
    let script = format!(
        "ip link set lo up\n{}mount --bind \"$1\" /etc/hosts\nshift\nexec \"$@\"",
        addresses.concat()
    );
    let output = tokio::process::Command::new("unshare")
        .args(["--map-root-user", "--net", "--mount", "sh", "-ec", &script, "sh"])
        .args([hosts.path(), &env::current_exe().unwrap()])
        .args([
            "--ignored",
            "--exact",
            "http::intranet::metadata_leads_no_nearer_than_the_server_is",
        ])
        .env_clear()
        .envs([("PATH", env::var("PATH").unwrap() + ":/usr/sbin:/sbin"), (INSIDE, "1".into())])
        .kill_on_drop(true)
        .output();
    let output = output.await.unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

struct Network {
    mock: Mock,
    certificate: reqwest::Certificate,
    /// The addresses that were connected to.
    reached: Arc<Mutex<Vec<IpAddr>>>,
}

impl Network {
    /// Puts TLS in front of the mock at every address, and starts a proxy.
    async fn start() -> Self {
        let names =
            HOSTS.iter().flat_map(|(name, address)| [name.to_string(), address.to_string()]);
        let identity = rcgen::generate_simple_self_signed(Vec::from_iter(names)).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = rustls::ServerConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let (mock, reached) = (Mock::start().await, Arc::<Mutex<Vec<_>>>::default());
        let plain = mock.url("").replace("http://", "");
        let front = TcpListener::bind("0.0.0.0:443").await.unwrap();
        let proxy = TcpListener::bind((address("proxy.private.test"), 3128)).await.unwrap();
        let seen = reached.clone();
        tokio::spawn(async move {
            loop {
                let (socket, _) = tokio::select! {
                    it = front.accept() => it.unwrap(),
                    it = proxy.accept() => it.unwrap(),
                };
                let (local, acceptor, plain) =
                    (socket.local_addr().unwrap(), acceptor.clone(), plain.clone());
                seen.lock().unwrap().push(local.ip());
                tokio::spawn(async move {
                    if local.port() != 443 {
                        return tunnel(socket).await;
                    }
                    let mut inside = TcpStream::connect(plain).await?;
                    copy_bidirectional(&mut acceptor.accept(socket).await?, &mut inside).await
                });
            }
        });
        let certificate = reqwest::Certificate::from_der(identity.cert.der()).unwrap();
        Self { mock, certificate, reached }
    }

    /// Has the server at one host name the provider at another.
    fn arrange(&self, server: &str, provider: &str) {
        let (mut world, issuer) = (self.mock.world(), format!("https://{provider}/a"));
        world.base = format!("https://{server}");
        world.resource_patch = json!({"authorization_servers": [issuer]});
        world.issuer_patch =
            json!({"issuer": issuer, "token_endpoint": "/token", "revocation_endpoint": "/revoke"});
        self.reached.lock().unwrap().clear();
    }

    fn trusting(&self, oauth: OAuth) -> OAuth {
        let certificate = self.certificate.clone();
        oauth.configure_reqwest(move |it| it.tls_certs_only([certificate.clone()]))
    }

    async fn call(&self, oauth: OAuth) -> mcp_dial::Result<String> {
        let certificate = self.certificate.clone();
        let transport = StreamableHttp::new(self.mock.url("/mcp"))?
            .configure_reqwest(move |it| it.tls_certs_only([certificate.clone()]));
        call(&Client::new(transport.authorizer(self.trusting(oauth)))).await
    }

    fn was_reached(&self, name: &str) -> bool {
        self.reached.lock().unwrap().contains(&address(name).parse().unwrap())
    }
}

/// Answers a `CONNECT`.
async fn tunnel(socket: TcpStream) -> std::io::Result<(u64, u64)> {
    let (mut client, mut head) = (BufReader::new(socket), String::new());
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    let mut server = TcpStream::connect(head.split(' ').nth(1).unwrap()).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut client, &mut server).await
}
