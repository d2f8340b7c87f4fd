use std::fs::{self, File};
use std::os::windows::fs::OpenOptionsExt;
use std::time::Duration;

use mcp_dial::oauth::{Credentials, FileStore, StoreKey, TokenStore};
use mcp_dial::{json, serde_json};

const FILE_SHARE_READ: u32 = 1;

fn credentials(refresh_token: &str) -> Credentials {
    let token = json!({"access_token": "a", "token_type": "Bearer", "refresh_token": refresh_token, "obtained_at": 1});
    serde_json::from_value(token).unwrap()
}

#[tokio::test]
async fn a_rotated_token_is_saved_though_another_program_has_the_file_open() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("tokens.json");
    let key = json!({"issuer": "https://a.test", "resource": "https://b.test", "grant": "authorization_code"});
    let (store, key) = (FileStore::new(&path), serde_json::from_value::<StoreKey>(key).unwrap());
    store.save(&key, &credentials("first")).await.unwrap();

    // As a virus scanner or an editor opens it: nobody may replace it meanwhile.
    let reader = File::options().read(true).share_mode(FILE_SHARE_READ).open(&path).unwrap();
    let read = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(fs::read_to_string(&path).unwrap().contains("first"));
        drop(reader);
    };
    let rotated = credentials("rotated");
    let (saved, ()) = tokio::join!(store.save(&key, &rotated), read);
    saved.unwrap();
    assert!(fs::read_to_string(&path).unwrap().contains("rotated"));
    // The file, and the folder of its locks.
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
}
