//! The format: JSON Lines, with a header and then one line for each message.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::protocol::RawJson;

const FORMAT: &str = "mcp-dial-recording";
/// Version 2 added the server's name to each line.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    format: String,
    version: u32,
}

impl Default for Header {
    fn default() -> Self {
        Self { format: FORMAT.into(), version: VERSION }
    }
}

/// One message, under `sent` or `received`. One that is not valid JSON is held as a string.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub server: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<RawJson>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub received: Option<RawJson>,
}

pub(super) fn read(path: &Path) -> Result<Vec<Line>> {
    let what = format!("cannot read the recording {}", path.display());
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::InvalidInput, format!("{what}: {cause}"))
    };
    let text = std::fs::read_to_string(path).map_err(|cause| io_error(&what, cause))?;
    let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    match Header::deserialize(&mut json) {
        Ok(Header { format, version: 1..=VERSION }) if format == FORMAT => {}
        Ok(Header { format, version }) if format == FORMAT => {
            return Err(invalid(&format!(
                "it has version {version}, which needs a newer mcp-dial"
            )));
        }
        _ => {
            let header = serde_json::json!(Header::default());
            return Err(invalid(&format!("its first line must be the header {header}")));
        }
    }
    json.into_iter().collect::<Result<_, _>>().map_err(|cause| invalid(&cause))
}

pub(super) fn io_error(what: &str, cause: std::io::Error) -> Error {
    Error::caused_by(ErrorKind::Io, what, cause).with_may_have_run(false)
}
