//! A server's content: text is shown, and binary data is saved on request.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use mcp_dial::protocol::{Content, JsonObject, ResourceContents};

use crate::failure::{Failure, Kind, Result};

/// Turns blocks of content into text, and saves those that are files if there is a folder.
pub struct Blocks<'a> {
    folder: Option<&'a Path>,
    saved: Vec<String>,
}

impl<'a> Blocks<'a> {
    pub fn new(folder: Option<&'a Path>) -> Self {
        Self { folder, saved: Vec::new() }
    }

    /// The block's text, or the path of its file, or a placeholder. `name` is for a file that has
    /// none of its own.
    pub fn text_of(&mut self, content: &Content, name: &str) -> Result<String> {
        Ok(match content {
            Content::Text(block) => block.text.clone(),
            Content::Image(media) | Content::Audio(media) => {
                // A tool's name has no extension, whatever its dots.
                self.binary(&media.data, &media.mime_type, &name.replace('.', "_"))?
            }
            Content::Resource(embedded) => self.text_of_resource(&embedded.resource)?,
            Content::ResourceLink(link) => format!("[link: {}]", link.uri),
            Content::Unreadable(block) => format!("[this block could not be read: {block}]"),
            other => serde_json::to_string(other).unwrap_or_default(),
        })
    }

    pub fn text_of_resource(&mut self, contents: &ResourceContents) -> Result<String> {
        let path = contents.uri.split(['?', '#']).next().unwrap_or_default();
        let name = path.rsplit(['/', '\\', ':']).find(|part| !part.is_empty()).unwrap_or_default();
        let kind = contents.mime_type.as_deref();
        match (&contents.text, self.folder) {
            (Some(text), Some(folder)) => {
                self.save(text.as_bytes(), kind.unwrap_or("text/plain"), name, folder)
            }
            (Some(text), None) => Ok(text.clone()),
            (None, _) => {
                let blob = contents.blob.as_deref().unwrap_or_default();
                self.binary(blob, kind.unwrap_or("application/octet-stream"), name)
            }
        }
    }

    /// Names the saved files in a result, for `--json`.
    pub fn list_saved(self, result: &mut JsonObject) {
        if self.folder.is_some() {
            result.insert("savedFiles".into(), self.saved.into());
        }
    }

    fn binary(&mut self, base64: &str, kind: &str, name: &str) -> Result<String> {
        let digits = base64.bytes().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
        let Some(folder) = self.folder else {
            let size = digits.count() * 3 / 4;
            return Ok(format!("[{kind}, {size} bytes; --save FOLDER keeps it]"));
        };
        let bytes = STANDARD_NO_PAD.decode(Vec::from_iter(digits)).map_err(|cause| {
            Failure::new(Kind::Protocol, format!("the server's {kind} is not in base64: {cause}"))
        })?;
        self.save(&bytes, kind, name, folder)
    }

    /// Whatever name the server gives, the file is in the folder, is not hidden, and is new.
    fn save(&mut self, bytes: &[u8], kind: &str, name: &str, folder: &Path) -> Result<String> {
        let (stem, extension) =
            name.trim_matches('.').rsplit_once('.').unwrap_or((name, extension(kind)));
        let path = write_new(bytes, folder, &safe(stem, "content"), &safe(extension, "bin"))
            .map_err(|cause| Failure::io(format!("cannot save in {}", folder.display()), cause))?;
        self.saved.push(path.display().to_string());
        Ok(path.display().to_string())
    }
}

fn write_new(bytes: &[u8], folder: &Path, stem: &str, extension: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let (mut path, mut number) = (folder.join(format!("{stem}.{extension}")), 1);
    loop {
        match File::create_new(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return file?.write_all(bytes).map(|()| path),
        }
        path = folder.join(format!("{stem}-{number}.{extension}"));
    }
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
    let safe: String = part.trim_start_matches(['.', '-']).chars().take(50).map(allowed).collect();
    if safe.is_empty() { otherwise.into() } else { safe }
}
