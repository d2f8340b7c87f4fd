//! A server's content: text is shown, and binary data is saved on request.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use mcp_dial::protocol::{Content, ResourceContents};

use crate::failure::{Failure, Kind, Result};

/// What one block of content comes to.
pub enum Shown {
    Text(String),
    /// Binary data that was not saved.
    LeftOut(String),
    Saved(PathBuf),
}

/// `name` is for a file that has none of its own. With no `folder`, nothing is saved.
pub fn block(content: &Content, name: &str, folder: Option<&Path>) -> Result<Shown> {
    Ok(match content {
        Content::Text(block) => Shown::Text(block.text.clone()),
        Content::Image(it) | Content::Audio(it) => binary(&it.data, &it.mime_type, name, folder)?,
        Content::Resource(embedded) => resource(&embedded.resource, folder)?,
        Content::ResourceLink(link) => Shown::Text(format!("[link: {}]", link.uri)),
        other => Shown::Text(serde_json::to_string(other).unwrap_or_default()),
    })
}

pub fn resource(contents: &ResourceContents, folder: Option<&Path>) -> Result<Shown> {
    let path = contents.uri.split(['?', '#']).next().unwrap_or_default();
    let name = path.rsplit(['/', '\\', ':']).find(|part| !part.is_empty()).unwrap_or_default();
    let kind = contents.mime_type.as_deref();
    match (&contents.text, folder) {
        (Some(text), Some(folder)) => save(text.as_bytes(), kind.unwrap_or("text/plain"), name, folder),
        (Some(text), None) => Ok(Shown::Text(text.clone())),
        (None, _) => {
            let blob = contents.blob.as_deref().unwrap_or_default();
            binary(blob, kind.unwrap_or("application/octet-stream"), name, folder)
        }
    }
}

fn binary(base64: &str, kind: &str, name: &str, folder: Option<&Path>) -> Result<Shown> {
    let digits = base64.bytes().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
    let Some(folder) = folder else {
        let size = digits.count() * 3 / 4;
        return Ok(Shown::LeftOut(format!("[{kind}, {size} bytes; --save FOLDER keeps it]")));
    };
    let bytes = STANDARD_NO_PAD.decode(Vec::from_iter(digits)).map_err(|cause| {
        Failure::new(Kind::Protocol, format!("the server's {kind} is not in base64: {cause}"))
    })?;
    save(&bytes, kind, name, folder)
}

/// The server has a say in the name, so it cannot leave the folder, be hidden or replace a file.
fn save(bytes: &[u8], kind: &str, name: &str, folder: &Path) -> Result<Shown> {
    let (stem, extension) = match name.trim_matches('.').rsplit_once('.') {
        Some((stem, extension)) => (stem, extension),
        None => (name, extension(kind)),
    };
    let (stem, extension) = (safe(stem, "content"), safe(extension, "bin"));
    let write = || {
        fs::create_dir_all(folder)?;
        let mut path = folder.join(format!("{stem}.{extension}"));
        for number in 2.. {
            match File::create_new(&path) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                file => return file?.write_all(bytes).map(|()| path),
            }
            path = folder.join(format!("{stem}-{number}.{extension}"));
        }
        Err(io::ErrorKind::AlreadyExists.into())
    };
    let failed = |cause| Failure::io(format!("cannot save in {}", folder.display()), cause);
    write().map(Shown::Saved).map_err(failed)
}

fn extension(kind: &str) -> &str {
    match kind.split(['/', '+', ';']).nth(1).unwrap_or_default().trim_start_matches("x-") {
        "plain" => "txt",
        "markdown" => "md",
        "mpeg" if kind.starts_with("audio") => "mp3",
        "octet-stream" => "bin",
        subtype => subtype,
    }
}

fn safe(part: &str, otherwise: &str) -> String {
    let allowed = |c: char| if c.is_alphanumeric() || matches!(c, '-' | '.') { c } else { '_' };
    let safe: String = part.trim_start_matches(['.', '-']).chars().take(30).map(allowed).collect();
    if safe.is_empty() { otherwise.into() } else { safe }
}
