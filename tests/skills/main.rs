//! The Skills extension, against a server over HTTP that can be wrong in each way.
#![cfg(feature = "skills")]

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mcp_dial::skills::{Mismatch, Skill, Skills};
use mcp_dial::{Client, Error, ErrorKind, json};
use serde_json::Value;
use sha2::{Digest, Sha256};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

const ROOT: &str = "skill://acme/refunds";
const URI: &str = "skill://acme/refunds/SKILL.md";
const MAIN: &str = "---\nname: refunds\ndescription: Pays back\n---\n\nBe kind.\n";

type Files<'a> = &'a [(&'a str, &'a [u8])];

struct Peer {
    server: MockServer,
    client: Client,
}

impl Peer {
    /// `answer` gets the method and the parameters. `null` for `settings` declares nothing.
    async fn new(
        settings: Value,
        answer: impl Fn(&str, &Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        let respond = move |request: &Request| {
            let body: Value = request.body_json().unwrap();
            let mut result = match body["method"].as_str().unwrap() {
                "server/discover" => {
                    let extensions = json!({"io.modelcontextprotocol/skills": settings});
                    let capabilities = json!({"resources": {}, "extensions": extensions});
                    json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities})
                }
                method => answer(method, &body["params"]),
            };
            result["resultType"] = "complete".into();
            result["ttlMs"] = 600_000.into();
            let response = json!({"jsonrpc": "2.0", "id": body["id"], "result": result});
            ResponseTemplate::new(200).set_body_json(response)
        };
        let server = MockServer::builder().start().await;
        Mock::given(wiremock::matchers::any()).respond_with(respond).mount(&server).await;
        Self { client: Client::streamable_http(server.uri()).unwrap(), server }
    }

    /// A server that has one entry, and serves `files` whatever the entry says.
    async fn serving(entry: Value, files: Files<'_>) -> Self {
        let contents = |(path, bytes): &(&str, &[u8])| {
            let uri = format!("{ROOT}/{path}");
            match str::from_utf8(bytes) {
                Ok(text) => json!({"uri": uri, "text": text}),
                Err(_) => json!({"uri": uri, "blob": BASE64_STANDARD.encode(bytes)}),
            }
        };
        let files: Vec<_> = files.iter().map(contents).collect();
        Self::new(json!({}), move |method, params| match method {
            "skills/list" => json!({"skills": [entry]}),
            "skills/get" => json!({"skill": entry}),
            _ => json!({"contents": files.iter().filter(|it| it["uri"] == params["uri"]).collect::<Vec<_>>()}),
        })
        .await
    }

    fn skills(&self) -> Skills {
        Skills::new(self.client.clone())
    }

    async fn skill(&self) -> Skill {
        self.skills().get(URI).await.unwrap()
    }

    async fn count(&self, method: &str) -> usize {
        let requests = self.server.received_requests().await.unwrap();
        requests.iter().filter(|it| it.body_json::<Value>().unwrap()["method"] == method).count()
    }
}

fn entry(files: Files) -> Value {
    let listed = files.iter().map(|(path, bytes)| {
        let digest = format!("sha256:{:x}", Sha256::digest(bytes));
        json!({"uri": format!("{ROOT}/{path}"), "digest": digest, "size": bytes.len()})
    });
    let frontmatter = json!({"name": "refunds", "description": "Pays back"});
    json!({"uri": URI, "frontmatter": frontmatter, "resources": listed.collect::<Value>()})
}

fn plain_entry() -> Value {
    entry(&[("SKILL.md", MAIN.as_bytes()), ("a.md", b"one")])
}

fn with(mut entry: Value, pointer: &str, value: Value) -> Value {
    *entry.pointer_mut(pointer).unwrap() = value;
    entry
}

fn mismatch(error: Error) -> Mismatch {
    assert_eq!(error.kind(), ErrorKind::InvalidResponse);
    *error.detail().unwrap_or_else(|| panic!("{error}"))
}

/// Loads a `SKILL.md` whose size and digest are right.
async fn load(main: &[u8], frontmatter: &Value) -> Result<String, Error> {
    let files: Files = &[("SKILL.md", main)];
    let peer = Peer::serving(with(entry(files), "/frontmatter", frontmatter.clone()), files).await;
    peer.skill().await.load().await
}

#[tokio::test]
async fn files_are_read_on_demand_and_once() {
    let files: Files = &[
        ("SKILL.md", MAIN.as_bytes()),
        ("t/logo.png", b"\x89\xff"),
        ("t/eu/my%20form.md", "größe".as_bytes()),
    ];
    let peer = Peer::serving(entry(files), files).await;
    let skill = peer.skills().list().await.unwrap().skills.remove(0);
    assert_eq!([skill.uri(), skill.name(), skill.description()], [URI, "refunds", "Pays back"]);
    assert_eq!(skill.read_dir("").await.unwrap(), ["SKILL.md", "t/"]);
    assert_eq!(skill.read_dir("t/").await.unwrap(), ["eu/", "logo.png"]);
    assert_eq!(peer.count("resources/read").await, 0);

    assert_eq!(skill.load().await.unwrap(), MAIN);
    assert_eq!(peer.count("resources/read").await, 1);
    assert_eq!(skill.read("t/logo.png").await.unwrap(), files[1].1);
    for path in ["t/eu/my form.md", "./t/x/../eu/my form.md", &format!("{ROOT}/t/eu/my%20form.md")]
    {
        assert_eq!(skill.clone().read(path).await.unwrap(), "größe");
    }
    assert_eq!(peer.count("resources/read").await, 3);
}

#[tokio::test]
async fn each_check_fails_alone() {
    let files: Files = &[("SKILL.md", MAIN.as_bytes()), ("a.md", b"one"), ("new.md", b"new")];
    let other_digest = json!(format!("sha256:{}", "0".repeat(64)));
    for (pointer, value, path, expected) in [
        ("/resources/0/size", json!(1), "SKILL.md", Mismatch::Size),
        ("/resources/1/size", json!(4), "a.md", Mismatch::Size),
        ("/resources/0/digest", other_digest.clone(), "SKILL.md", Mismatch::Digest),
        ("/resources/1/digest", other_digest, "a.md", Mismatch::Digest),
        ("/frontmatter/description", json!("Other"), "./SKILL.md", Mismatch::Frontmatter),
    ] {
        let peer = Peer::serving(with(plain_entry(), pointer, value), files).await;
        let skill = peer.skill().await;
        // What failed is not kept.
        for _ in 0..2 {
            assert_eq!(mismatch(skill.read(path).await.unwrap_err()), expected, "{pointer}");
        }
        assert_eq!(peer.count("resources/read").await, 2);
    }

    let peer = Peer::serving(plain_entry(), files).await;
    let skill = peer.skill().await;
    assert_eq!(mismatch(skill.read("new.md").await.unwrap_err()), Mismatch::Unlisted);
    assert_eq!(mismatch(skill.read_dir("new").await.unwrap_err()), Mismatch::Unlisted);
    for outside in
        ["../other/SKILL.md", "/a.md", "skill://acme/refunds2/a.md", "file:///a.md", "a\\b"]
    {
        assert_eq!(
            skill.read(outside).await.unwrap_err().kind(),
            ErrorKind::InvalidInput,
            "{outside}"
        );
    }
    assert_eq!(peer.count("resources/read").await, 0);
}

#[tokio::test]
async fn front_matter_is_compared_by_its_meaning() {
    let listed = json!({"name": "refunds", "description": "Pays back", "metadata": {"v": 1, "ok": "no", "on": "2026-01-31"}});
    let clean = "---\nname: refunds\ndescription: Pays back\nmetadata:\n  v: 1\n  ok: no\n  on: 2026-01-31\n---\nBody\n---\n";
    for same in [
        clean.to_owned(),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace("---\n", "--- \n"),
        clean.replace("\nBody\n---\n", ""),
        clean.replace("Pays back", ">-\n  Pays\n  back\n# A comment"),
        clean.replace("refunds", "'refunds'").replace("v: 1", "v: 1.0"),
    ] {
        assert_eq!(load(same.as_bytes(), &listed).await.unwrap(), same);
    }
    let aliases = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    for (other, cause) in [
        (clean.replace("v: 1", "v: '1'"), "`metadata`"),
        (clean.replace("metadata:", "allowed-tools: Bash\nmetadata:"), "`allowed-tools`"),
        (clean.replace("description: Pays back\n", ""), "`description`"),
        (clean.replace("name: refunds", "name: other\nname: refunds"), "not a YAML mapping"),
        (clean.replace("Pays back", "[Pays"), "not a YAML mapping"),
        (format!("---\na0: &a0 x\n{}---\n", aliases.collect::<String>()), "not a YAML mapping"),
        (clean.replace("\n---\nBody\n---\n", "\n"), "does not start with front matter"),
        (format!("\n{clean}"), "does not start with front matter"),
    ] {
        let error = load(other.as_bytes(), &listed).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(mismatch(error), Mismatch::Frontmatter);
    }
    let utf16: Vec<_> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(load(&utf16, &listed).await.unwrap_err().to_string().contains("not UTF-8"));
}

#[tokio::test]
async fn an_entry_that_breaks_the_rules_is_refused_and_the_others_stay() {
    let file = |path: &str| json!(format!("{ROOT}/{path}"));
    let names: Vec<_> = (0..512).map(|n| n.to_string()).collect();
    let many = |count| {
        let others = names[..count].iter().map(|name| (name.as_str(), b"".as_slice()));
        entry(&others.chain([("SKILL.md", MAIN.as_bytes())]).collect::<Vec<_>>())
    };
    let room = 16 * 1024 * 1024 - MAIN.len();
    let changed = |pointer, value| with(plain_entry(), pointer, value);
    let bad = [
        (json!(7), "does not end in /SKILL.md"),
        (changed("/frontmatter/name", json!("other")), "not that of its directory"),
        (changed("/frontmatter/description", json!(null)), "no `description`"),
        (changed("/resources", json!(null)), "neither a list nor"),
        (changed("/resources", json!("static")), "neither a list nor"),
        (changed("/resources/0/uri", file("b.md")), "lacks SKILL.md"),
        (changed("/resources/1/uri", file("SKILL%2Emd")), "listed twice"),
        (changed("/resources/1/uri", file("../x/a.md")), "outside its directory"),
        (changed("/resources/1/uri", file("%2e%2e/a.md")), "outside its directory"),
        (changed("/resources/1/uri", json!("skill://acme/refunds2/a.md")), "outside its directory"),
        (changed("/resources/1/digest", json!("md5:00")), "64 lowercase hex digits"),
        (changed("/resources/1/size", json!(-1)), "in `resources`"),
        (changed("/resources/1/size", json!(room + 1)), "over 16777216 bytes"),
        (changed("/resources/1/size", json!(u64::MAX)), "over 16777216 bytes"),
        (many(512), "over 512 files"),
    ];
    let at_the_limits = [many(511), changed("/resources/1/size", json!(room))];
    let all: Vec<_> = bad.iter().map(|(entry, _)| entry.clone()).chain(at_the_limits).collect();
    let peer = Peer::new(json!({}), move |_, _| json!({"skills": all})).await;
    let listing = peer.skills().list().await.unwrap();
    assert_eq!((listing.skills.len(), listing.refused.len()), (2, bad.len()));
    for (error, (_, cause)) in listing.refused.iter().zip(bad) {
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn get_refuses_another_skill_than_the_one_asked_for() {
    let peer = Peer::serving(plain_entry(), &[]).await;
    let error = peer.skills().get("skill://other/SKILL.md").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidResponse);
}

#[tokio::test]
async fn a_listing_follows_pages_and_stops_at_a_loop() {
    let paged = |last: Value| {
        Peer::new(json!({}), move |_, params| {
            let next = if params["cursor"].is_null() { json!("2") } else { last.clone() };
            json!({"skills": [plain_entry()], "nextCursor": next})
        })
    };
    assert_eq!(paged(json!(null)).await.skills().list().await.unwrap().skills.len(), 2);
    let error = paged(json!("2")).await.skills().list().await.unwrap_err();
    assert!(error.to_string().contains("repeated a cursor"), "{error}");
}

#[tokio::test]
async fn the_fingerprint_changes_with_any_file_and_with_nothing_else() {
    let fingerprint = async |entry| Peer::serving(entry, &[]).await.skill().await.fingerprint();
    let main = ("SKILL.md", MAIN.as_bytes());
    let first = fingerprint(plain_entry()).await;
    // Hosts store it, so it must never change.
    assert_eq!(
        first.as_deref(),
        Some("sha256:35aad0863fa2f33aebe9d2af619a1d57e11b43f7afa33ffa622f26b7c4164833")
    );
    assert_eq!(fingerprint(entry(&[("a.md", b"one"), main])).await, first);
    for changed in
        [entry(&[main]), entry(&[main, ("a.md", b"two")]), entry(&[main, ("b.md", b"one")])]
    {
        assert_ne!(fingerprint(changed).await, first);
    }
    assert_eq!(fingerprint(with(plain_entry(), "/resources", json!("dynamic"))).await, None);
}

#[tokio::test]
async fn a_dynamic_skill_is_read_anew_within_its_directory_and_the_size_limit() {
    let dynamic = with(plain_entry(), "/resources", json!("dynamic"));
    let half = vec![b'x'; 8 * 1024 * 1024];
    let files: Files = &[("SKILL.md", MAIN.as_bytes()), ("a%20b", &half), ("c", &half)];
    let peer = Peer::serving(dynamic.clone(), files).await;
    let skill = peer.skill().await;
    assert_eq!([skill.load().await.unwrap(), skill.load().await.unwrap()], [MAIN, MAIN]);
    assert_eq!(peer.count("resources/read").await, 2);
    assert_eq!(skill.read("../a").await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(skill.read("a b").await.unwrap().len(), half.len());
    assert_eq!(skill.read("c").await.unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(skill.read_dir("").await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(peer.count("resources/directory/read").await, 0);

    let peer =
        Peer::serving(with(dynamic, "/frontmatter/description", json!("Other")), &files[..1]).await;
    assert_eq!(mismatch(peer.skill().await.load().await.unwrap_err()), Mismatch::Frontmatter);
}

#[tokio::test]
async fn only_a_dynamic_skill_asks_for_a_directory() {
    for (resources, expected) in [
        (json!("dynamic"), ["new.md", "t/"]),
        (plain_entry()["resources"].take(), ["SKILL.md", "a.md"]),
    ] {
        let entry = with(plain_entry(), "/resources", resources);
        let peer = Peer::new(json!({"directoryRead": true}), move |method, params| match method {
            "skills/get" => json!({"skill": entry}),
            _ if params["uri"] != ROOT => json!({}),
            _ => json!({"resources": [
                {"uri": format!("{ROOT}/t"), "name": "t", "mimeType": "inode/directory"},
                {"uri": format!("{ROOT}/new.md"), "name": "new.md"},
                {"uri": "skill://other/x.md", "name": "x.md"},
            ]}),
        });
        assert_eq!(peer.await.skill().await.read_dir("").await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_server_without_the_extension_is_not_asked() {
    let without = Peer::new(json!(null), |_, _| json!({})).await;
    assert_eq!(without.skills().list().await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(without.skills().get(URI).await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(without.count("skills/list").await + without.count("skills/get").await, 0);
}

#[cfg(feature = "hub")]
#[tokio::test]
async fn a_hub_gives_the_skills_of_the_servers_that_declare_them() {
    let without = Peer::new(json!(null), |_, _| json!({})).await;
    let with = Peer::serving(plain_entry(), &[]).await;
    let hub = mcp_dial::Hub::default();
    hub.add_client("without", without.client.clone());
    hub.add_client("with", with.client.clone());
    hub.settled().await;
    assert_eq!(Skills::of_hub(&hub).keys().collect::<Vec<_>>(), ["with"]);
}
