//! The saved lists of lazy servers. It is a cache: whatever goes wrong with it costs only a start.

mod file;
mod key;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use file::{Record, Records};
pub(crate) use key::Key;
use tokio::runtime::Handle;

use super::listing::Listing;
use crate::util::lock;

/// Servers that start together are saved in one write.
const SAVE_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct Catalogue {
    path: PathBuf,
    /// The file's records, as of the last read or write.
    saved: Mutex<Records>,
    /// By the hash of each key.
    unsaved: Mutex<HashMap<String, (Key, Listing)>>,
    is_save_planned: AtomicBool,
    writing: Mutex<()>,
}

impl Catalogue {
    pub fn open(path: &Path) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let saved = file::read(&path).unwrap_or_else(|error| {
            tracing::warn!(path = %path.display(), %error, "cannot read the catalogue");
            Records::new()
        });
        Self {
            path,
            saved: Mutex::new(saved),
            unsaved: Mutex::default(),
            is_save_planned: AtomicBool::new(false),
            writing: Mutex::new(()),
        }
    }

    pub fn get(&self, server: &Arc<str>, key: &Key) -> Option<Listing> {
        let unsaved = lock(&self.unsaved).get(&key.hash).map(|(_, listing)| listing.clone());
        unsaved.or_else(|| lock(&self.saved).get(&key.hash)?.listing(server).ok())
    }

    /// Keeps a listing for the next save. It does not cause one, as that rewrites the whole file.
    pub fn put(&self, key: &Key, listing: Listing) {
        lock(&self.unsaved).insert(key.hash.clone(), (key.clone(), listing));
    }

    pub fn save_soon(self: &Arc<Self>) {
        if self.is_save_planned.swap(true, SeqCst) {
            return;
        }
        let weak = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(SAVE_DELAY).await;
            let Some(catalogue) = weak.upgrade() else { return };
            catalogue.is_save_planned.store(false, SeqCst);
            catalogue.save().await;
        });
    }

    pub async fn save(self: Arc<Self>) {
        match Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(move || self.save_now()).await),
            Err(_) => self.save_now(),
        }
    }

    fn save_now(&self) {
        if let Err(error) = self.write() {
            tracing::warn!(path = %self.path.display(), %error, "cannot save the catalogue");
        }
    }

    fn write(&self) -> io::Result<()> {
        let _one_at_a_time = lock(&self.writing);
        let unsaved = std::mem::take(&mut *lock(&self.unsaved));
        if unsaved.is_empty() {
            return Ok(());
        }
        // Read again, since another program may share the file.
        let mut records = file::read(&self.path)?;
        for (hash, (key, listing)) in unsaved {
            let record = Record::new(&listing)?;
            if key.has_secret_in(record.lists.as_str()) {
                tracing::warn!("a server's lists repeat one of its secrets, and are not saved");
                records.remove(&hash);
            } else {
                records.insert(hash, record);
            }
        }
        file::write(&self.path, &records)?;
        *lock(&self.saved) = records;
        Ok(())
    }
}

impl Drop for Catalogue {
    fn drop(&mut self) {
        self.save_now();
    }
}
