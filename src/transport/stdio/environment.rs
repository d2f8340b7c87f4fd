//! The variables that a child inherits.

use std::env;
use std::ffi::{OsStr, OsString};

use percent_encoding::percent_decode_str;

use crate::wire::Secrets;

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

/// Whether this is one of the variables that a child inherits by default.
pub(super) fn is_inherited(name: &OsStr) -> bool {
    BASICS.iter().chain(CERTIFICATES).chain(PROXIES).any(|known| is_named(name, known))
}

/// Compares the names of variables as the platform does.
pub(super) fn is_named(name: &OsStr, wanted: &str) -> bool {
    if cfg!(windows) { name.eq_ignore_ascii_case(wanted) } else { name == wanted }
}

/// Adds the passwords of the proxies that `command` is given or may inherit.
pub(super) fn add_proxy_passwords(command: &std::process::Command, secrets: &mut Secrets) {
    let is_proxy = |name| PROXIES.iter().any(|proxy| is_named(name, proxy));
    let given = command.get_envs().filter(|(name, _)| is_proxy(*name));
    let given = given.filter_map(|(_, value)| value.map(OsString::from));
    for url in given.chain(PROXIES.iter().filter_map(env::var_os)) {
        // Split by hand, since these often lack a scheme, or have a password that is not escaped.
        let url = url.to_string_lossy();
        let address = url.split_once("://").map_or(&*url, |(_, address)| address);
        if let Some((login, _)) = address.rsplit_once('@')
            && let Some((_, password)) = login.split_once(':')
        {
            // A password that is too short to be blanked out alone still is within the login.
            secrets.add(login);
            secrets.add(password);
            secrets.add(&percent_decode_str(password).decode_utf8_lossy());
        }
    }
}
