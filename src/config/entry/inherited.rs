//! The variables that a child inherits from its host, and those that are withheld from it.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::sync::Arc;

use crate::transport::Stdio;

/// This program's own variables, which include the token of a gateway.
const OWN_PREFIX: &str = "MCP_DIAL_";

/// Which of the host's variables reach a child.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Inherits {
    /// Those that [`Stdio`] passes on by default.
    #[default]
    ShortList,
    /// Those without the proxies and the folder of certificates, as in Codex.
    ShortListWithoutProxies,
    All,
    /// All but those that Gemini CLI takes for secrets.
    Redacted,
}

impl Inherits {
    fn is_short(self) -> bool {
        matches!(self, Self::ShortList | Self::ShortListWithoutProxies)
    }

    fn withholds(self, name: &str, value: &str) -> bool {
        let name = name.to_ascii_uppercase();
        name.starts_with(OWN_PREFIX)
            || match self {
                Self::ShortList | Self::All => false,
                Self::ShortListWithoutProxies => name.ends_with("_PROXY") || name == "SSL_CERT_DIR",
                Self::Redacted => !gemini_passes(&name, value),
            }
    }
}

/// What one child gets from its host. The entry's own `env` wins over all of it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Inherited {
    inherits: Inherits,
    /// What the host sets for all children.
    shared: Arc<BTreeMap<String, String>>,
    /// What the host sets for this one.
    pub added: BTreeMap<String, String>,
    /// The names that the entry sets to `null`.
    pub removed: BTreeSet<String>,
}

impl Inherited {
    /// `loaded` is what the host read from its files, and `adds` what it sets for every child.
    pub fn new(
        inherits: Inherits,
        loaded: &BTreeMap<String, String>,
        adds: &[(&str, &str)],
    ) -> Self {
        let mut shared = loaded.clone();
        shared.retain(|name, value| !inherits.is_short() && !inherits.withholds(name, value));
        shared.extend(adds.iter().map(|&(name, value)| (name.into(), value.into())));
        Self { inherits, shared: Arc::new(shared), ..Self::default() }
    }

    pub fn apply(&self, stdio: Stdio) -> Stdio {
        let set = self.shared.iter().chain(&self.added);
        let stdio = stdio.envs(set.filter(|(name, _)| !self.removed.contains(*name)));
        let is_withheld = |(name, value): &(OsString, OsString)| {
            let name = name.to_string_lossy();
            self.removed.contains(&*name)
                || self.inherits.withholds(&name, &value.to_string_lossy())
        };
        let withheld = env::vars_os().filter(is_withheld).map(|(name, _)| name);
        stdio.inherit_env(!self.inherits.is_short()).withhold_env(withheld.collect())
    }
}

#[rustfmt::skip]
const ALWAYS_PASSED: &[&str] = &[
    "COLORTERM", "COMSPEC", "HOME", "LANG", "LOGNAME", "PATH", "PATHEXT", "SHELL", "SYSTEMDRIVE",
    "SYSTEMROOT", "TEMP", "TERM", "TMP", "TMPDIR", "USER", "USERPROFILE", "WINDIR",
];

#[rustfmt::skip]
const SECRET_NAMES: &[&str] = &[
    "AWS_DEFAULT_REGION", "AZURE_CLIENT_ID", "AZURE_TENANT_ID", "CLIENT_ID", "CONNECTION_STRING",
    "DATABASE_URL", "DB_URI", "FIREBASE_PROJECT_ID", "GOOGLE_CLOUD_ACCOUNT", "GOOGLE_CLOUD_PROJECT",
    "SLACK_WEBHOOK_URL", "TWILIO_ACCOUNT_SID",
];

#[rustfmt::skip]
const SECRET_WORDS: &[&str] = &[
    "AUTH", "CERT", "CREDENTIAL", "CREDS", "KEY", "PASSWD", "PASSWORD", "PRIVATE", "SECRET", "TOKEN",
];

/// How well-known keys start, and how many characters follow at least.
#[rustfmt::skip]
const KEY_STARTS: &[(&str, usize)] = &[
    ("-----BEGIN ", 0), ("AIZASY", 33), ("AKIA", 16), ("EYJ", 10), ("GHO_", 36), ("GHP_", 36),
    ("GHR_", 36), ("GHS_", 36), ("GHU_", 36), ("GITHUB_PAT_", 36), ("K_LIVE_", 24), ("K_TEST_", 24),
    ("XOXA-", 1), ("XOXB-", 1), ("XOXP-", 1), ("XOXR-", 1),
];

/// Whether Gemini CLI passes a variable on. It withholds those that look like secrets, by the
/// lists above. `name` is in upper case.
fn gemini_passes(name: &str, value: &str) -> bool {
    if name.starts_with("GEMINI_CLI_") {
        return true;
    }
    let is_plain = || {
        // In a GitHub workflow, only the listed names pass.
        env::var_os("GITHUB_SHA").is_none()
            && !SECRET_NAMES.contains(&name)
            && !SECRET_WORDS.iter().any(|word| name.contains(word))
    };
    !holds_secret(&value.to_ascii_uppercase())
        && (ALWAYS_PASSED.contains(&name) || name.starts_with("GIT_CONFIG_") || is_plain())
}

fn holds_secret(value: &str) -> bool {
    let is_key_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let has_key = |&(start, length): &(&str, usize)| {
        let mut tails = value.split(start).skip(1).filter_map(|tail| tail.as_bytes().get(..length));
        tails.any(|tail| tail.iter().all(is_key_part))
    };
    let has_password =
        |rest: &str| rest.split_once('@').is_some_and(|(user, _)| user.contains(':'));
    KEY_STARTS.iter().any(has_key) || value.split("://").skip(1).any(has_password)
}
