//! The keyring store, on keyring-core's mock. `e2e/login` runs it on a real Secret Service.

use std::fs;
use std::path::Path;
use std::sync::Once;

use keyring_core::Entry;
use mcp_dial::oauth::{Credentials, FileStore, KeyringStore, TokenStore};
use serde_json::json;

use crate::call;
use crate::mock::{Mock, person};
use crate::store::file::{check_file_of_e78ace8, key_for, new_path, read};

/// `CRED_MAX_CREDENTIAL_BLOB_SIZE`. A password takes two bytes for each character.
const WINDOWS_LIMIT: usize = 2560;

fn store(path: &Path) -> KeyringStore {
    static MOCK: Once = Once::new();
    MOCK.call_once(|| keyring_core::set_default_store(keyring_core::mock::Store::new().unwrap()));
    KeyringStore::new("test", path)
}

fn key_entry(path: &Path) -> Entry {
    Entry::new("test", read(path)["account"].as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn large_tokens_from_many_writers_need_one_small_secret() {
    let (_folder, path) = new_path();
    let credentials = Credentials::new("secret-".repeat(2000));
    let keys =
        Vec::from_iter((0..10).map(|number| key_for(&format!("https://mcp.example/{number}"))));
    let saves = keys.iter().map(async |key| store(&path).save(key, &credentials).await.unwrap());
    futures::future::join_all(saves).await;
    for key in &keys {
        assert_eq!(json!(store(&path).load(key).await.unwrap()), json!(credentials));
    }
    assert!(2 * key_entry(&path).get_password().unwrap().len() <= WINDOWS_LIMIT);
    assert!(!fs::read_to_string(&path).unwrap().contains("secret-"));
}

#[tokio::test]
async fn a_plain_file_is_taken_over_and_encrypted_at_its_next_change() {
    let (mock, (_folder, path)) = (Mock::start().await, new_path());
    call(&mock.client(&person().store(FileStore::new(&path)))).await.unwrap();
    mock.expire_access_tokens();
    for _run in 0..2 {
        assert_eq!(
            call(&mock.client(&person().store(store(&path)))).await.unwrap(),
            "secret-access-2"
        );
    }
    assert!(!fs::read_to_string(&path).unwrap().contains("secret-"));
    assert!(FileStore::new(&path).keys().await.unwrap_err().to_string().contains("KeyringStore"));
}

#[tokio::test]
async fn a_file_of_e78ace8_opens_whole() {
    let (_folder, path) = new_path();
    fs::write(&path, include_str!("../e78ace8/encrypted.json")).unwrap();
    let store = store(&path);
    key_entry(&path).set_password(include_str!("../e78ace8/encrypted.key").trim()).unwrap();
    check_file_of_e78ace8(store).await;
}

#[tokio::test]
async fn a_file_that_cannot_be_decrypted_is_named_and_left_alone() {
    let ((_folder, path), key) = (new_path(), key_for("https://mcp.example"));
    store(&path).save(&key, &Credentials::new("secret-a")).await.unwrap();
    let good = read(&path);
    for (member, value, words) in [
        ("version", json!(2), "format version 2"),
        ("account", json!("lost"), "has no key for this file"),
        ("nonce", json!("AAAAAAAAAAAAAAAA"), "does not decrypt"),
        ("nonce", json!(null), "damaged"),
        ("ciphertext", json!("?"), "damaged"),
    ] {
        let mut bad = good.clone();
        bad[member] = value;
        fs::write(&path, bad.to_string()).unwrap();
        let error = store(&path).remove(&key).await.unwrap_err().to_string();
        assert!(error.contains(words) && error.contains(path.to_str().unwrap()), "{error}");
        assert_eq!(read(&path), bad);
    }
}
