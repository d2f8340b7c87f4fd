//! A skill's entry, as `skills/list` and `skills/get` give it: the rules that it must keep, and how
//! a file is verified against it.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::JsonObject;

pub(super) const MAIN_FILE: &str = "SKILL.md";
/// The extension's limits for one skill.
pub(super) const MAX_FILES: usize = 512;
pub(super) const MAX_SIZE: u64 = 16 * 1024 * 1024;

/// A file that a skill's entry lists.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkillFile {
    /// Its path in the skill's directory, such as `references/FORMS.md`.
    pub path: String,
    /// Its resource.
    pub uri: String,
    /// `sha256:` and 64 hexadecimal digits.
    pub digest: String,
    /// Its length in bytes.
    pub size: u64,
}

impl SkillFile {
    pub(super) fn verify(&self, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 != self.size {
            let problem = format!("its size is {} bytes, and not {}", bytes.len(), self.size);
            return Err(Mismatch::Size.error(&self.uri, &problem));
        }
        if digest(bytes) != self.digest {
            return Err(Mismatch::Digest.error(&self.uri, "its digest is not the listed one"));
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct Entry {
    pub uri: String,
    /// The URI of the skill's directory, with no slash at its end.
    pub root: String,
    pub frontmatter: JsonObject,
    /// `None` for a dynamic skill.
    pub files: Option<Vec<SkillFile>>,
}

impl Entry {
    pub fn read(entry: &Value) -> Result<Self> {
        let uri = entry.get("uri").and_then(Value::as_str).unwrap_or_default();
        let refuse = |kind, problem: &str| {
            let message = format!("the skill {:?} is refused: {}", excerpt(uri), excerpt(problem));
            Error::new(kind, message)
        };
        let listed = entry.get("resources").and_then(Value::as_array).into_iter().flatten();
        let size = listed.clone().filter_map(|file| file.get("size")?.as_u64());
        if listed.count() > MAX_FILES || size.fold(0, u64::saturating_add) > MAX_SIZE {
            let problem = format!("it has over {MAX_FILES} files or over {MAX_SIZE} bytes");
            return Err(refuse(ErrorKind::Limit, &problem));
        }
        Self::check(uri, entry).map_err(|problem| refuse(ErrorKind::InvalidResponse, &problem))
    }

    fn check(uri: &str, entry: &Value) -> Result<Self, String> {
        let root = uri.strip_suffix("/SKILL.md").ok_or("its `uri` does not end in /SKILL.md")?;
        let frontmatter = entry.get("frontmatter").and_then(Value::as_object);
        let frontmatter = frontmatter.ok_or("it has no `frontmatter`")?.clone();
        let field = |name: &str| {
            let text =
                frontmatter.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
            text.ok_or_else(|| format!("its front matter has no `{name}`"))
        };
        field("description")?;
        let (name, directory) = (field("name")?, root.rsplit('/').next().and_then(decode_segment));
        if directory.as_deref() != Some(name) {
            return Err("its name is not that of its directory".into());
        }
        let files = match entry.get("resources") {
            Some(Value::Array(files)) => Some(read_files(root, files)?),
            Some(kind) if kind == "dynamic" => None,
            _ => return Err("its `resources` is neither a list nor \"dynamic\"".into()),
        };
        if files.as_ref().is_some_and(|files| !files.iter().any(|file| file.uri == uri)) {
            return Err("its `resources` lacks SKILL.md".into());
        }
        Ok(Self { uri: uri.to_owned(), root: root.to_owned(), frontmatter, files })
    }

    /// The path in the skill's directory that a relative path or a URI stands for. The directory
    /// itself is the empty path.
    pub fn resolve(&self, reference: &str) -> Result<String> {
        let resolved = if reference == self.root {
            Some(String::new())
        } else if reference.contains("://") || reference.starts_with(&format!("{}/", self.root)) {
            path_under(&self.root, reference)
        } else {
            normalize(reference)
        };
        resolved.ok_or_else(|| {
            let (reference, root) = (excerpt(reference), excerpt(&self.root));
            let message = format!("{reference:?} is outside the skill {root}");
            Error::new(ErrorKind::InvalidInput, message)
        })
    }
}

#[derive(Deserialize)]
struct ListedFile {
    uri: String,
    digest: String,
    size: u64,
}

fn read_files(root: &str, listed: &[Value]) -> Result<Vec<SkillFile>, String> {
    let mut paths = HashSet::new();
    let read = |file: &Value| {
        let ListedFile { uri, digest, size } =
            ListedFile::deserialize(file).map_err(|cause| format!("in `resources`: {cause}"))?;
        let problem = |problem| format!("{uri} {problem}");
        let path = path_under(root, &uri).ok_or_else(|| problem("is outside its directory"))?;
        let hex = digest.strip_prefix("sha256:").unwrap_or_default();
        if hex.len() != 64 || !hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
            return Err(problem("has a digest that is not `sha256:` and 64 lowercase hex digits"));
        }
        if !paths.insert(path.clone()) {
            return Err(problem("is listed twice"));
        }
        Ok(SkillFile { path, uri, digest, size })
    };
    listed.iter().map(read).collect()
}

/// The decoded path of a URI below `root`, if it is there and no segment can lead elsewhere.
pub(super) fn path_under(root: &str, uri: &str) -> Option<String> {
    let segments = uri.strip_prefix(root)?.strip_prefix('/')?.split('/').map(decode_segment);
    Some(segments.collect::<Option<Vec<_>>>()?.join("/"))
}

fn decode_segment(segment: &str) -> Option<String> {
    let segment = percent_decode_str(segment).decode_utf8().ok()?;
    is_plain(&segment).then(|| segment.into_owned())
}

fn is_plain(segment: &str) -> bool {
    !matches!(segment, "" | "." | "..")
        && !segment.contains(|c| matches!(c, '/' | '\\') || char::is_control(c))
}

/// Resolves `.` and `..` as a file system does. `None` if the path leaves the directory.
fn normalize(path: &str) -> Option<String> {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()?),
            _ => segments.push(is_plain(segment).then_some(segment)?),
        }
    }
    (!path.starts_with('/')).then(|| segments.join("/"))
}

pub(super) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

/// How a skill's file differs from its entry. It is the [`detail`](Error::detail) of the error.
///
/// The skill may have changed since it was listed: get it again, and ask for approval again if
/// its [`fingerprint`](super::Skill::fingerprint) differs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mismatch {
    /// It has another length.
    Size,
    /// It has another SHA-256 digest.
    Digest,
    /// The front matter of `SKILL.md` is missing, cannot be read, or says something else.
    Frontmatter,
    /// The entry does not list it.
    Unlisted,
}

impl Mismatch {
    pub(super) fn error(self, uri: &str, problem: &str) -> Error {
        let message = format!("{} fails verification: {}", excerpt(uri), excerpt(problem));
        Error::new(ErrorKind::InvalidResponse, message).with_detail(self)
    }
}

/// Compares the YAML at the start of a `SKILL.md` with the front matter of its entry. An error says
/// how the file differs.
pub(super) fn compare_frontmatter(file: &[u8], listed: &JsonObject) -> Result<(), String> {
    let text = str::from_utf8(file).map_err(|_| "it is not UTF-8, so it has no front matter")?;
    let yaml =
        frontmatter_text(text).ok_or("it does not start with front matter between `---` lines")?;
    // YAML 1.2, in which `no` and `on` are strings. The parser bounds aliases and nesting.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let found: JsonObject = serde_saphyr::from_str_with_options(yaml, options)
        .map_err(|cause| format!("its front matter is not a YAML mapping: {cause}"))?;
    match differing_key(&found, listed) {
        Some(key) => Err(format!("`{key}` in its front matter is not what the entry says")),
        None => Ok(()),
    }
}

fn frontmatter_text(text: &str) -> Option<&str> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let (first, rest) = text.trim_start_matches('\u{feff}').split_once('\n')?;
    let length = rest.split_inclusive('\n').take_while(|line| !is_fence(line)).map(str::len).sum();
    rest.get(..length).filter(|_| is_fence(first) && length < rest.len())
}

fn differing_key<'a>(a: &'a JsonObject, b: &'a JsonObject) -> Option<&'a String> {
    let differs = |key: &&String| a.get(*key).zip(b.get(*key)).is_none_or(|(a, b)| !is_same(a, b));
    a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))).find(differs)
}

/// Like `==`, but `1.0` is `1`: a server in JavaScript cannot keep them apart.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => differing_key(a, b).is_none(),
        _ => a == b,
    }
}
