//! The variables that Gemini CLI keeps from its children, since they look like secrets.

use std::env;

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

/// `name` is in upper case.
pub(super) fn passes(name: &str, value: &str) -> bool {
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
