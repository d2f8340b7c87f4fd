//! The arguments of a call, from `key=value`, `key:=json`, `key=@file`, JSON objects and stdin.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_dial::protocol::{ExactObject, RawJson};
use serde_json::Value;

use crate::console::Console;
use crate::failure::{Failure, Result, similar};
use crate::schema::Schema;

/// The client's limit on a message.
const MAX_FILE_SIZE: u64 = 64 << 20;

/// Arguments that have been read, and wait for a schema to give them their types.
#[derive(Default)]
pub struct Arguments {
    /// From JSON objects, which are sent as they are.
    object: BTreeMap<String, RawJson>,
    pairs: Vec<(String, Given)>,
}

enum Given {
    Json(RawJson),
    Word(String),
    File(Vec<u8>),
}

impl Arguments {
    /// Needs no server, so a mistake is reported before one is started.
    pub async fn read(words: &[String]) -> Result<Self> {
        let mut arguments = Self::default();
        for word in words {
            let file = if word == "-" { Some("-") } else { word.strip_prefix('@') };
            if let Some(path) = file {
                let (bytes, source) = (read_file(path).await?, name_of(path));
                if !bytes.trim_ascii().is_empty() {
                    arguments.object.extend(object(utf8(&bytes, source)?, source)?);
                }
            } else if word.trim_start().starts_with(['{', '[']) {
                arguments.object.extend(object(word, "the argument")?);
            } else {
                arguments.pairs.push(pair(word).await?);
            }
        }
        Ok(arguments)
    }

    pub fn typed(self, schema: Schema<'_>, console: &Console) -> Result<ExactObject> {
        let Self { mut object, mut pairs } = self;
        let mut seen = BTreeSet::new();
        // A whole object comes before its members, which it would otherwise replace.
        pairs.sort_by_key(|(key, _)| key.matches('.').count());
        for (key, given) in pairs {
            let (path, member) = path_of(schema, &key, console)?;
            let value = typed(&key, given, member)?;
            set(&mut object, &path, value, !seen.insert(key.clone()))?;
        }
        Ok(object.into_iter().collect())
    }
}

/// The members that a key such as `order.customer` leads through, and the schema at its end. A dot
/// is part of a name if the schema declares that name, or has no object there.
fn path_of<'a, 'k>(
    mut object: Schema<'a>,
    mut key: &'k str,
    console: &Console,
) -> Result<(Vec<&'k str>, Schema<'a>)> {
    let mut path = Vec::new();
    while let Some((head, rest)) = key.split_once('.').filter(|_| object.parameter(key).is_none()) {
        let undeclared = || object.other_members().unwrap_or(Schema::anything());
        let inner = object.parameter(head).or_else(|| (!path.is_empty()).then(undeclared));
        let Some(inner) = inner.filter(|inner| inner.may_be_object()) else { break };
        path.push(head);
        (object, key) = (inner, rest);
    }
    path.push(key);
    Ok((path, member(object, key, console)?))
}

/// Sets the member at `path`. A key that is repeated adds to its list.
fn set(
    object: &mut BTreeMap<String, RawJson>,
    path: &[&str],
    value: RawJson,
    is_repeated: bool,
) -> Result<()> {
    let Some((&key, rest)) = path.split_first() else { return Ok(()) };
    let wrong = |problem| Failure::usage(format!("`{key}` {problem}"));
    let value = match object.get(key) {
        earlier if !rest.is_empty() => {
            let inner = earlier.map(RawJson::parse).transpose();
            let mut inner =
                inner.map_err(|_| wrong("is given, and is no object"))?.unwrap_or_default();
            set(&mut inner, rest, value, is_repeated)?;
            RawJson::new(&inner).map_err(Failure::usage)?
        }
        Some(earlier) if is_repeated => {
            joined(earlier, &value).ok_or_else(|| wrong("is given twice, and is no list"))?
        }
        _ => value,
    };
    object.insert(key.to_owned(), value);
    Ok(())
}

/// The items of two lists as one list.
fn joined(first: &RawJson, second: &RawJson) -> Option<RawJson> {
    RawJson::new(&[first.parse::<Vec<RawJson>>().ok()?, second.parse().ok()?].concat()).ok()
}

async fn pair(word: &str) -> Result<(String, Given)> {
    let Some((key, value)) = word.split_once('=').filter(|(key, _)| !matches!(*key, "" | ":"))
    else {
        return Err(Failure::usage(format!("`{word}` is not an argument"))
            .hint("write key=value, in quotes if the value has spaces"));
    };
    let file = match value.strip_prefix('@') {
        Some(path) => Some(read_file(path).await.map_err(|failure| {
            let key = key.trim_end_matches(':');
            failure.hint(format!(r#"for text that starts with @, write {key}:='"{value}"'"#))
        })?),
        None => None,
    };
    let Some(key) = key.strip_suffix(':') else {
        return Ok((key.to_owned(), file.map_or_else(|| Given::Word(value.into()), Given::File)));
    };
    let source = format!("the value of `{key}`");
    let text = file.as_ref().map_or(Ok(value), |bytes| utf8(bytes, &source))?;
    let json =
        parse(text, &source).map_err(|error| error.hint(format!("for text, write {key}=...")))?;
    Ok((key.to_owned(), Given::Json(json)))
}

/// Most servers ignore a member that they do not know, so a mistyped one would go unnoticed.
fn member<'a>(object: Schema<'a>, key: &str, console: &Console) -> Result<Schema<'a>> {
    if let Some(schema) = object.parameter(key).or(object.other_members()) {
        return Ok(schema);
    }
    let names = Vec::from_iter(object.parameters().into_iter().map(|parameter| parameter.name));
    let is_closed = object.get("additionalProperties").is_some();
    if is_closed || similar(key, names.iter().copied()).is_some() {
        let advice = match &*names {
            [] => "there are none".into(),
            names => format!("there are: {}", names.join(", ")),
        };
        return Err(Failure::unknown("argument", key, names, advice));
    }
    if object.get("properties").is_some() {
        console.warn(format!("the server declares no argument `{key}`"));
    }
    Ok(Schema::anything())
}

fn typed(key: &str, given: Given, schema: Schema<'_>) -> Result<RawJson> {
    let takes_base64 =
        schema.text("contentEncoding") == Some("base64") || schema.text("format") == Some("byte");
    let text = match &given {
        Given::Json(value) => return Ok(value.clone()),
        Given::File(bytes) if takes_base64 => return Ok(Value::from(STANDARD.encode(bytes)).into()),
        Given::File(bytes) => utf8(bytes, &format!("the file for `{key}`"))?,
        Given::Word(word) => word,
    };
    // Text that starts like a JSON array and is none is a mistake, and not one item.
    let as_item = || {
        let is_item = schema.allows("array") && !text.trim_start().starts_with('[');
        RawJson::new(&[schema.items().read(text).filter(|_| is_item)?]).ok()
    };
    schema.read(text).or_else(as_item).ok_or_else(|| {
        Failure::usage(format!("the value of `{key}` is not of type {}", schema.type_name()))
            .hint(format!("{key}:=JSON sends any value"))
    })
}

fn object(text: &str, source: &str) -> Result<BTreeMap<String, RawJson>> {
    let not_an_object = |_| Failure::usage(format!("{source} is not a JSON object"));
    parse(text, source)?.parse().map_err(not_an_object)
}

fn parse(text: &str, source: &str) -> Result<RawJson> {
    serde_json::from_str(text)
        .map_err(|cause| Failure::usage(format!("{source} is not valid JSON: {cause}")))
}

fn utf8<'a>(bytes: &'a [u8], source: &str) -> Result<&'a str> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Failure::usage(format!("{source} is not text in UTF-8")))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

fn name_of(path: &str) -> &str {
    if path == "-" { "stdin" } else { path }
}

async fn read_file(path: &str) -> Result<Vec<u8>> {
    let owned = path.to_owned();
    let read = tokio::task::spawn_blocking(move || {
        let file: Box<dyn Read> =
            if owned == "-" { Box::new(io::stdin()) } else { Box::new(File::open(owned)?) };
        let mut bytes = Vec::new();
        if file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_SIZE {
            return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE_SIZE >> 20)));
        }
        Ok(bytes)
    });
    (read.await.unwrap_or_else(|panic| Err(panic.into())))
        .map_err(|cause| Failure::usage(format!("cannot read {}: {cause}", name_of(path))))
}
