//! The token file.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use mcp_dial::ErrorKind;
use mcp_dial::oauth::{FileStore, OAuth, StoreKey, TokenStore};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::grant::machine::robot;
use crate::mock::{Mock, client_at, person};
use crate::{call, fails, until};

/// In the first release's format, with members that a later one might add. Never edit this: every
/// release must go on reading it.
const VERSION_1: &str = r#"{
  "version": 1,
  "later": {"top": true},
  "credentials": [
    {
      "key": {"issuer": "BASE/a", "resource": "BASE/mcp", "grant": "authorization_code", "later": 1},
      "of_a_later_kind": [1]
    },
    {
      "key": {"issuer": "BASE/a", "resource": "BASE/mcp", "grant": "authorization_code"},
      "client_id": "old-client",
      "registration": {
        "client_secret": "secret-old-client",
        "client_secret_expires_at": 4102444800,
        "token_endpoint_auth_method": "client_secret_post",
        "redirect_uri": "http://127.0.0.1:8765/callback",
        "later": "in the registration"
      },
      "access_token": "secret-old-access",
      "token_type": "Bearer",
      "refresh_token": "secret-old-refresh",
      "scopes": ["read"],
      "obtained_at": 1767225600,
      "expires_in": 3600,
      "later": "in the entry"
    }
  ]
}"#;

/// Written by the command of e78ace8, against the mock. Never edit the files in that folder.
const PLAIN_FILE: &str = include_str!("../e78ace8/tokens.json");

pub fn new_path() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("tokens.json");
    (folder, path)
}

pub fn key_for(resource: &str) -> StoreKey {
    let key = json!({"issuer": "https://auth.example", "resource": resource, "grant": "workload"});
    serde_json::from_value(key).unwrap()
}

pub fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[tokio::test]
async fn a_version_1_file_is_used_and_written_back_whole() {
    let (mock, (_folder, path)) = (Mock::start().await, new_path());
    fs::write(&path, VERSION_1.replace("BASE", &mock.url(""))).unwrap();
    let mut expected = read(&path);
    mock.world().accept_token("secret-old-refresh", "/mcp", None);
    mock.world().lifetime = Some(3600);

    let client = mock.client(&person().store(FileStore::new(&path)));
    assert_eq!(call(&client).await.unwrap(), "secret-access-1");
    assert_eq!(mock.logins(), 0);
    assert_eq!(mock.world().token_requests[0]["client_id"], "old-client");
    assert_eq!(mock.world().token_requests[0]["client_secret"], "secret-old-client");

    let (written, entry) = (read(&path), &mut expected["credentials"][1]);
    entry["access_token"] = json!("secret-access-1");
    entry["refresh_token"] = json!("secret-refresh-1");
    entry["obtained_at"] = written["credentials"][1]["obtained_at"].clone();
    assert_eq!(written, expected);
}

#[tokio::test]
async fn a_file_that_is_not_understood_is_named_and_left_alone() {
    let (mock, (_folder, path)) = (Mock::start().await, new_path());
    let good = VERSION_1.replace("BASE", &mock.url(""));
    let key = key_for(&mock.url("/mcp"));
    for (text, words) in [
        (good[..400].to_owned(), "no valid JSON at line"),
        ("\"secret-text\"".to_owned(), "no format version"),
        (r#"{"version": 1, "credentials": "secret-text"}"#.to_owned(), "`credentials`"),
        (good.replace("\"version\": 1", "\"version\": 2"), "format version 2"),
        (good.replace("3600", "\"secret-text\""), "incomplete"),
        (" ".repeat(17 << 20), "over the limit"),
    ] {
        fs::write(&path, &text).unwrap();
        let store = FileStore::new(&path);
        let result = call(&mock.client(&person().store(store.clone()))).await;
        assert!(fails(result, ErrorKind::Io, words).to_string().contains(path.to_str().unwrap()));
        assert!(words == "incomplete" || store.remove(&key).await.is_err());
        assert!(fs::read_to_string(&path).unwrap() == text);
    }
    assert_eq!(mock.logins(), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_file_and_a_link_to_it_stays() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (mock, (folder, link)) = (Mock::start().await, new_path());
    let path = folder.path().join("new/tokens.json");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    call(&mock.client(&person().store(FileStore::new(&path)))).await.unwrap();
    assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));

    symlink(&path, &link).unwrap();
    mock.expire_access_tokens();
    call(&mock.client(&person().store(FileStore::new(&link)))).await.unwrap();
    assert_eq!(read(&path)["credentials"][0]["refresh_token"], "secret-refresh-2");
}

#[tokio::test]
async fn a_logout_deletes_the_drafts_of_killed_writers_and_nothing_else() {
    let (folder, path) = new_path();
    let leave = |name: &str, text: &str, age: u64| {
        let draft = folder.path().join(name);
        fs::write(&draft, text).unwrap();
        let file = fs::File::options().write(true).open(&draft).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        draft
    };
    let drafts = [
        leave(".tokens.json.mcp-dial-0123456789abcdef", PLAIN_FILE, 0),
        leave(".tmpAb12Cd", &PLAIN_FILE[..500], 3600),
    ];
    let others = [
        leave(".other.json.mcp-dial-0123456789abcdef", PLAIN_FILE, 3600),
        leave(".tmpFresh1", PLAIN_FILE, 0),
        leave(".tmpOthers", &"another program's ".repeat(10), 3600),
        leave("backup.json", PLAIN_FILE, 3600),
    ];
    person().store(FileStore::new(&path)).log_out().await.unwrap();
    assert!(drafts.iter().all(|it| !it.exists()) && others.iter().all(|it| it.exists()));
}

/// Opens the file in `store`, which must hold what [`PLAIN_FILE`] does, and writes it back.
pub async fn check_file_of_e78ace8(store: impl TokenStore) {
    let released: Value = serde_json::from_str(PLAIN_FILE).unwrap();
    for _before_and_after in 0..2 {
        let mut entries = Vec::new();
        for key in store.keys().await.unwrap() {
            let credentials = store.load(&key).await.unwrap().unwrap();
            store.save(&key, &credentials).await.unwrap();
            let mut entry = json!(credentials);
            entry["key"] = json!(key);
            entries.push(entry);
        }
        assert_eq!(json!(entries), released["credentials"]);
    }
}

#[tokio::test]
async fn a_file_of_e78ace8_opens_whole() {
    let (_folder, path) = new_path();
    fs::write(&path, PLAIN_FILE).unwrap();
    check_file_of_e78ace8(FileStore::new(&path)).await;
    assert_eq!(fs::read_to_string(&path).unwrap(), PLAIN_FILE);
}

#[tokio::test]
async fn writers_of_different_keys_lose_nothing() {
    let (_folder, path) = new_path();
    let mut entry = serde_json::from_str::<Value>(VERSION_1).unwrap()["credentials"][1].take();
    entry.as_object_mut().unwrap().remove("key");
    let credentials = serde_json::from_value(entry).unwrap();
    let saves = (0..20).map(async |number| {
        let key = key_for(&format!("https://mcp.example/{number}"));
        FileStore::new(&path).save(&key, &credentials).await.unwrap();
    });
    futures::future::join_all(saves).await;
    let keys = FileStore::new(&path).keys().await.unwrap();
    assert_eq!(std::collections::HashSet::<_>::from_iter(keys).len(), 20);
}

#[tokio::test]
async fn a_dpop_key_outlives_the_process_and_follows_new_nonces() {
    let (mock, (_folder, path)) = (Mock::start().await, new_path());
    mock.world().nonce = Some("first");
    let new_client = || mock.client(&person().store(FileStore::new(&path)));
    assert_eq!(call(&new_client()).await.unwrap(), "secret-access-1");

    mock.expire_access_tokens();
    let client = new_client();
    assert_eq!(call(&client).await.unwrap(), "secret-access-2");
    mock.world().nonce = Some("second");
    assert_eq!(call(&client).await.unwrap(), "secret-access-2");
    assert_eq!((mock.logins(), mock.refreshes()), (1, 1));
}

#[tokio::test]
async fn a_new_run_logs_out_of_every_server_and_leaves_other_identities_alone() {
    let (mock, (_folder, path)) = (Mock::start().await, new_path());
    let stored = |oauth: OAuth| oauth.store(FileStore::new(&path));
    call(&mock.client(&stored(robot()))).await.unwrap();
    let robots = read(&path);
    for server in ["/mcp", "/other"] {
        call(&client_at(&mock.url(server), &stored(person()))).await.unwrap();
    }

    stored(robot().issuer(mock.url("/b"))).log_out().await.unwrap();
    stored(person()).log_out().await.unwrap();
    assert_eq!(read(&path), robots);
}

/// The test runs itself twice more. Both copies hold the same refresh token, which works once.
#[tokio::test]
async fn two_processes_share_each_rotation() {
    if let (Ok(url), Ok(path)) = (env::var("ROTATION_URL"), env::var("ROTATION_FILE")) {
        let oauth = OAuth::web("https://host.example/callback").unwrap();
        let token = call(&client_at(&url, &oauth.store(FileStore::new(path)))).await.unwrap();
        return println!("<{token}>");
    }

    let (mock, (_folder, path)) = (Mock::start().await, new_path());
    call(&mock.client(&person().store(FileStore::new(&path)))).await.unwrap();
    let process = || {
        Command::new(env::current_exe().unwrap())
            .args(["--exact", "store::file::two_processes_share_each_rotation", "--nocapture"])
            .env("ROTATION_URL", mock.url("/mcp"))
            .env("ROTATION_FILE", &path)
            .kill_on_drop(true)
            .output()
    };
    for round in 1..=3 {
        mock.expire_access_tokens();
        let (hold, refusals) = (mock.hold.write().await, mock.world().refusals);
        let overlap = async {
            // One has been refused and is refreshing. The other has been refused too.
            until(async || mock.refreshes() >= round && mock.world().refusals >= refusals + 2)
                .await;
            // Without the lock, this is when the other would spend the token again.
            tokio::time::sleep(Duration::from_millis(300)).await;
            drop(hold);
        };
        let (first, second, ()) = tokio::join!(process(), process(), overlap);
        for output in [first.unwrap(), second.unwrap()] {
            let token = format!("<secret-access-{}>", round + 1);
            assert!(String::from_utf8_lossy(&output.stdout).contains(&token), "{output:?}");
        }
        assert_eq!(mock.refreshes(), round);
    }
    assert_eq!(read(&path)["credentials"][0]["refresh_token"], "secret-refresh-4");
}
