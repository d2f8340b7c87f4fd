//! Writes stored files: tokens, the hub's catalogue and recordings. Your own token store can use
//! it too.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long another process may keep the old file open on Windows.
const BUSY_TIME: Duration = Duration::from_secs(10);
const BUSY_POLL: Duration = Duration::from_millis(10);
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Makes `bytes` the content of the file at `path`, and returns the file, open at its end.
///
/// A reader, or a power cut, finds the old content or the new, and never a part. After an error
/// the old content is still there. Missing folders are made, and a symbolic link stays a link.
/// On Unix only the owner can read the file; on Windows it takes the permissions of its folder.
///
/// This blocks, on Windows for up to 10 s while another process has the file open.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<File> {
    // A device such as /dev/null must not be replaced by a file.
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        let mut device = File::options().write(true).open(path)?;
        return device.write_all(bytes).map(|()| device);
    }
    let path = follow_links(path)?;
    let folder = path.parent().unwrap_or(&path);
    create_folder(folder)?;

    let draft =
        folder.join(format!("{}{:016x}", draft_prefix(&path), RandomState::new().hash_one(&path)));
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(&draft)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all());
    if let Err(error) = written.and_then(|()| rename(&draft, &path)) {
        let _ = fs::remove_file(&draft);
        return Err(error);
    }
    // Otherwise a power cut could bring back the old file, with a spent refresh token. Windows
    // and some network file systems cannot sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(file)
}

/// How the names of a file's drafts begin. They lie beside it, and stay if their writer is killed.
pub(crate) fn draft_prefix(path: &Path) -> String {
    format!(".{}.mcp-dial-", path.file_name().unwrap_or_default().to_string_lossy())
}

/// Makes a folder and its parents. On Unix only the owner can open those that are new.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Unlike `fs::canonicalize`, this also follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Windows refuses to replace a file that a reader or a virus scanner has open, so this waits.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    let is_busy = |error: &io::Error| {
        cfg!(windows) && matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION))
    };
    let start = Instant::now();
    loop {
        match fs::rename(from, to) {
            Err(error) if is_busy(&error) && start.elapsed() < BUSY_TIME => {
                std::thread::sleep(BUSY_POLL);
            }
            outcome => return outcome,
        }
    }
}
