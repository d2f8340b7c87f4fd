//! Reads a progress notification in one parse. A server may send them by the thousand.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::protocol::{Progress, RequestId, method};

/// So that a large message is not searched, and one that is read here needs no check of its size.
const LONGEST: usize = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Notification<'a> {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
    method: &'a str,
    params: Params,
}

/// A report with any other member is rare, and is read as other notifications are.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Params {
    progress_token: RequestId,
    progress: f64,
    total: Option<f64>,
    message: Option<String>,
}

pub(crate) fn is_likely(frame: &[u8]) -> bool {
    static METHOD: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(method::PROGRESS));
    frame.len() <= LONGEST && frame.starts_with(b"{") && METHOD.find(frame).is_some()
}

/// `None` unless it is one, and well-formed.
pub(crate) fn read(frame: &[u8]) -> Option<Progress> {
    let read: Notification = serde_json::from_str(simdutf8::basic::from_utf8(frame).ok()?).ok()?;
    let Params { progress_token, progress, total, message } = read.params;
    (read.method == method::PROGRESS).then(|| Progress {
        total,
        message,
        ..Progress::new(progress_token, progress)
    })
}
