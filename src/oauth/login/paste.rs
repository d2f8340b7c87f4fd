//! The login of a terminal with no browser beside it, as over SSH.

use std::io::{self, Write};

use async_trait::async_trait;
use tokio::sync::{Mutex, oneshot};

use super::{Login, LoginRequest};
use crate::error::BoxError;
use crate::oauth::grant::{Callback, unserved_redirect};

/// The read of stdin that is under way. It cannot be cancelled, so after a login that timed out
/// the next one takes it over. The lock also keeps two logins from asking at once.
static READ: Mutex<Option<oneshot::Receiver<io::Result<String>>>> = Mutex::const_new(None);

/// Prints the login page's URL to stderr, and reads from stdin the address that the browser ends
/// up at. The browser can be on any machine, since nothing listens for it.
///
/// Do not use it in a program that reads stdin for something else at the same time.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Paste;

impl Paste {
    /// Uses the redirect URI `http://127.0.0.1:8765/callback`, unless
    /// [`OAuth::redirect_uri`](crate::oauth::OAuth::redirect_uri) is set.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Login for Paste {
    async fn log_in(&self, request: &LoginRequest<'_>) -> Result<String, BoxError> {
        let mut read = READ.lock().await;
        let redirect_uri = unserved_redirect(request.redirect_uri());
        let page = request.authorization_url(&redirect_uri).await?;
        let state = Callback::parse(page.as_str()).state().cloned();
        say(&format!(
            "Log in with a browser on any machine at:\n\n    {page}\n\n\
             The browser will end at a page that does not load. Paste that page's address here:"
        ));
        loop {
            let line = read.get_or_insert_with(read_line).await;
            *read = None;
            let line = line??;
            if line.is_empty() {
                return Err("the input ended before an address was pasted".into());
            }
            let address = line.trim().trim_matches(['"', '\'', '<', '>']);
            let answer = Callback::parse(address);
            if answer.state() == state.as_ref()
                && answer.get("code").or(answer.get("error")).is_some()
            {
                return Ok(address.to_owned());
            }
            if !address.is_empty() {
                say(&format!(
                    "That is not this login's answer. Paste the whole address, from {redirect_uri} on:"
                ));
            }
        }
    }
}

pub(crate) fn say(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Uses a thread of its own, since tokio would wait for a blocking task before it shuts down.
fn read_line() -> oneshot::Receiver<io::Result<String>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        let mut line = String::new();
        let _ = sender.send(io::stdin().read_line(&mut line).map(|_| line));
    });
    receiver
}
