//! The variables that a child inherits.

use std::env;
use std::ffi::{OsStr, OsString};

/// What a program needs in order to run at all.
#[rustfmt::skip]
const BASICS: &[&str] = if cfg!(windows) {
    &[
        "ALLUSERSPROFILE", "APPDATA", "COMMONPROGRAMFILES", "COMMONPROGRAMFILES(X86)",
        "COMMONPROGRAMW6432", "COMPUTERNAME", "COMSPEC", "HOME", "HOMEDRIVE", "HOMEPATH",
        "LOCALAPPDATA", "NUMBER_OF_PROCESSORS", "OS", "PATH", "PATHEXT", "PROCESSOR_ARCHITECTURE",
        "PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "PUBLIC",
        "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERDOMAIN", "USERNAME", "USERPROFILE",
        "WINDIR",
    ]
} else {
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"]
};

/// Where the trusted certificates are. Behind a company's proxy, npx and uvx need them to fetch.
#[rustfmt::skip]
const CERTIFICATES: &[&str] = &[
    "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE",
];

/// Programs differ in which spelling they read.
#[rustfmt::skip]
const PROXIES: &[&str] = &[
    "ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY",
    "all_proxy", "http_proxy", "https_proxy", "no_proxy",
];

/// The variables that a child inherits by default, beside those that the caller has `given`.
pub(super) fn inherited(given: &[(OsString, OsString)]) -> impl Iterator<Item = (&str, OsString)> {
    // An inherited `https_proxy` would win over a given `HTTPS_PROXY` in most programs.
    let is_given = |proxy: &str| given.iter().any(|(name, _)| name.eq_ignore_ascii_case(proxy));
    let proxies = PROXIES.iter().filter(move |proxy| !is_given(proxy));
    let names = BASICS.iter().chain(CERTIFICATES).chain(proxies);
    names.filter_map(|name| Some((*name, env::var_os(name)?)))
}

/// Compares the names of variables as the platform does.
pub(super) fn is_named(name: &OsStr, wanted: &str) -> bool {
    if cfg!(windows) { name.eq_ignore_ascii_case(wanted) } else { name == wanted }
}
