//! Asks the user's login shell for its `PATH`, which a program started from the desktop lacks.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{copy, sink};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::error::{Error, ErrorKind, Result};
use crate::transport::Inbox;
use crate::transport::stdio::process::{LoginPath, Program};
use crate::wire::{Line, LineReader, Secrets};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_PATH: usize = 128 * 1024;

/// Sets the answer apart from whatever the shell's start-up files print.
const MARK: &str = "mcp-dial-path=";

static IS_WANTED: AtomicBool = AtomicBool::new(false);
static PATH: OnceCell<Result<OsString>> = OnceCell::const_new();

pub(crate) fn use_login_path() {
    IS_WANTED.store(true, Relaxed);
}

pub(crate) async fn login_path(inbox: &Inbox) -> LoginPath<'static> {
    if !IS_WANTED.load(Relaxed) {
        return None;
    }
    // The shell has a time limit of its own.
    let _pause = inbox.pause();
    Some(Box::pin(PATH.get_or_init(find)).await)
}

async fn find() -> Result<OsString> {
    let shell = env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into());
    let late = |_| Error::new(ErrorKind::Timeout, format!("no answer within {TIME_LIMIT:?}"));
    let path = timeout(TIME_LIMIT, ask(&shell)).await.map_err(late).and_then(|answer| answer);
    path.map(with_our_own).map_err(|cause| {
        let what = format!("the login shell {} gave no PATH", shell.display());
        let error = Error::caused_by(ErrorKind::Connect, what, cause);
        tracing::warn!(%error, "children get this program's own PATH");
        error
    })
}

async fn ask(shell: &OsStr) -> Result<OsString> {
    // Version managers such as nvm set `PATH` only in an interactive shell. csh takes `-l` only alone.
    let flags: &[_] =
        if shell.as_bytes().ends_with(b"csh") { &["-i", "-c"] } else { &["-l", "-i", "-c"] };
    // Every shell can run this line, whatever its own syntax for variables is.
    let print = format!(r#"/bin/sh -c 'printf "\n%s\n" "{MARK}$PATH"'"#);
    let args = flags.iter().map(OsString::from).chain([print.into()]).collect();
    let program = Program { name: shell.into(), args, inherit_env: true, ..Program::default() };
    let (_tree, (input, output, mut errors)) =
        program.spawn(None, Duration::from_secs(1), &mut Secrets::default())?;
    drop(input);

    // This stops at the answer, since an agent that the shell starts may keep the pipes open.
    let answer = async {
        let mut lines = LineReader::new(output, LONGEST_PATH);
        while let Ok(Some(line)) = lines.next().await {
            if let Line::Whole(line) = line
                && let Some(path) = line.strip_prefix(MARK.as_bytes())
            {
                return Ok(OsStr::from_bytes(path).to_owned());
            }
        }
        Err(Error::new(ErrorKind::Connect, "it ended without an answer"))
    };
    let drain = async {
        let _ = copy(&mut errors, &mut sink()).await;
        std::future::pending().await
    };
    tokio::select! {
        answer = answer => answer,
        never = drain => never,
    }
}

/// Appends the folders that only our own `PATH` has, so that no program goes missing.
fn with_our_own(path: OsString) -> OsString {
    let theirs = Vec::from_iter(env::split_paths(&path));
    let ours = env::var_os("PATH").unwrap_or_default();
    let ours = Vec::from_iter(env::split_paths(&ours).filter(|folder| !theirs.contains(folder)));
    // An empty entry would mean the working directory.
    let folders = theirs.iter().chain(&ours).filter(|folder| !folder.as_os_str().is_empty());
    env::join_paths(folders).unwrap_or(path)
}
