//! From the text of a file to entries. It works on the syntax tree, which knows each value's line
//! and keeps a number as it was written.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use http::{HeaderName, HeaderValue};
use jsonc_parser::ast::{Object, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use url::Url;

use super::variables::Variables;
use super::{Config, Entry, HttpEntry, HttpTransport, StdioEntry, env_file};
use crate::error::{Error, ErrorKind, Result, excerpt};

const MAX_FILE_SIZE: u64 = 16 << 20;

const JSON_WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn text_of(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let name = path.display();
    if let Err(cause) =
        File::open(path).and_then(|f| f.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes))
    {
        return Err(Error::caused_by(ErrorKind::Io, name, &cause).with_detail(cause));
    }
    if bytes.len() as u64 > MAX_FILE_SIZE {
        let message = format!("{name}: the file is over the limit of {MAX_FILE_SIZE} bytes");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    String::from_utf8(bytes).map_err(|_| invalid(format!("{name}: save the file as UTF-8")))
}

pub(super) fn config(file: &str, text: &str, mut variables: Variables<'_>) -> Result<Config> {
    let text = text.trim_start_matches('\u{feff}');
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &JSON_WITH_COMMENTS)
        .map_err(|error| {
            let (line, column) = (error.line_display(), error.column_display());
            invalid(format!("{file}:{line}:{column}: {}", error.kind()))
        })?;
    let line_ends: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let report = |subject: &str, Mistake { offset, problem }| {
        let line = line_ends.partition_point(|&end| end < offset) + 1;
        invalid(format!("{file}:{line}: {subject}{problem}"))
    };

    let mut config = Config::default();
    let Some(root) = &parsed.value else { return Ok(config) };
    let sections = sections(root).map_err(|mistake| report("", mistake))?;
    for server in sections.into_iter().flat_map(|section| &section.properties) {
        let name = server.name.as_str();
        let entry = entry(&server.value, &mut variables).unwrap_or_else(|mistake| {
            Entry::Invalid(report(&format!("server {name:?}: "), mistake))
        });
        if config.servers.insert(name.to_owned(), entry).is_some() {
            tracing::warn!(file, server = name, "a server is listed twice; the later entry counts");
        }
    }
    Ok(config)
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// What is wrong, and at which byte. It never quotes a value that may be a secret.
struct Mistake {
    offset: usize,
    problem: String,
}

impl Mistake {
    fn at(place: &impl Ranged, problem: impl Into<String>) -> Self {
        Self { offset: place.start(), problem: problem.into() }
    }
}

/// A value, with the name that a message calls it by.
struct Field<'a> {
    name: String,
    value: &'a Value<'a>,
}

impl<'a> Field<'a> {
    /// As in the hosts' own parsers, the last of two equal keys counts. `null` is absent.
    fn of(object: &'a Object<'a>, name: &str) -> Option<Self> {
        let value = &object.properties.iter().rfind(|member| member.name.as_str() == name)?.value;
        value.as_null_keyword().is_none().then(|| Self { name: name.to_owned(), value })
    }

    fn mistake(&self, problem: impl std::fmt::Display) -> Mistake {
        Mistake::at(self.value, format!("`{}`: {problem}", excerpt(&self.name)))
    }

    fn object(&self) -> Result<&'a Object<'a>, Mistake> {
        self.value.as_object().ok_or_else(|| self.mistake("expected an object"))
    }

    fn flag(&self) -> Result<bool, Mistake> {
        let flag = self.value.as_boolean_lit().map(|flag| flag.value);
        flag.ok_or_else(|| self.mistake("expected true or false"))
    }

    fn text(&self, variables: &mut Variables<'_>) -> Result<String, Mistake> {
        self.argument(variables, &BTreeMap::new())
    }

    fn argument(
        &self,
        variables: &mut Variables<'_>,
        child_env: &BTreeMap<String, String>,
    ) -> Result<String, Mistake> {
        match self.value {
            Value::StringLit(text) => {
                variables.expand(&text.value, child_env).map_err(|problem| self.mistake(problem))
            }
            Value::NumberLit(number) => Ok(number.value.to_owned()),
            Value::BooleanLit(flag) => Ok(flag.value.to_string()),
            _ => Err(self.mistake("expected a string")),
        }
    }

    fn path(&self, variables: &mut Variables<'_>) -> Result<Option<PathBuf>, Mistake> {
        let path = self.text(variables)?;
        Ok((!path.is_empty()).then(|| variables.in_workspace(path)))
    }

    fn elements(&self) -> Result<impl Iterator<Item = Field<'a>>, Mistake> {
        let array = self.value.as_array().ok_or_else(|| self.mistake("expected an array"))?;
        let elements = array.elements.iter().enumerate();
        Ok(elements.map(|(index, value)| Field { name: format!("{}[{index}]", self.name), value }))
    }

    fn members(&self) -> Result<impl Iterator<Item = (&'a str, Field<'a>)>, Mistake> {
        let members = self.object()?.properties.iter();
        Ok(members.filter(|member| member.value.as_null_keyword().is_none()).map(|member| {
            let key = member.name.as_str();
            (key, Field { name: format!("{}.{key}", self.name), value: &member.value })
        }))
    }
}

/// The objects that map names to servers.
fn sections<'a>(root: &'a Value<'a>) -> Result<Vec<&'a Object<'a>>, Mistake> {
    let missing = || Mistake::at(root, "expected an object with `mcpServers` or `servers`");
    let root = root.as_object().ok_or_else(missing)?;
    let settings = Field::of(root, "mcp").and_then(|mcp| mcp.value.as_object());
    let sections = [
        settings.and_then(|mcp| Field::of(mcp, "servers")),
        Field::of(root, "mcp.servers"),
        Field::of(root, "servers"),
        Field::of(root, "mcpServers"),
    ];
    if sections.iter().all(Option::is_none) && !root.properties.is_empty() {
        return Err(missing());
    }
    sections.iter().flatten().map(Field::object).collect()
}

fn entry(value: &Value<'_>, variables: &mut Variables<'_>) -> Result<Entry, Mistake> {
    let server = value.as_object().ok_or_else(|| Mistake::at(value, "expected an object"))?;
    let field = |name| Field::of(server, name);
    if field("disabled").map_or(Ok(false), |disabled| disabled.flag())? {
        return Ok(Entry::Disabled);
    }
    let (command, url) = (field("command"), field("url"));
    let Some(kind) = field("type") else {
        return match (command, url) {
            (Some(command), None) => stdio(server, &command, variables),
            (None, Some(url)) => http(server, &url, HttpTransport::Detect, variables),
            (None, None) => Err(Mistake::at(server, "expected `command` or `url`")),
            _ => Err(Mistake::at(server, "has both `command` and `url`: remove one or set `type`")),
        };
    };
    let missing = |name| Mistake::at(server, format!("`{name}` is missing"));
    let spelling = kind.text(variables)?;
    let url = url.ok_or_else(|| missing("url"));
    match spelling.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
        "stdio" | "local" => stdio(server, &command.ok_or_else(|| missing("command"))?, variables),
        "http" | "streamablehttp" => http(server, &url?, HttpTransport::Detect, variables),
        "sse" => http(server, &url?, HttpTransport::Sse, variables),
        _ => {
            Err(kind.mistake(format!("expected stdio, http or sse, not {:?}", excerpt(&spelling))))
        }
    }
}

fn stdio(
    server: &Object<'_>,
    command: &Field<'_>,
    variables: &mut Variables<'_>,
) -> Result<Entry, Mistake> {
    let field = |name| Field::of(server, name);
    if let Some(sandbox) = field("sandboxEnabled")
        && sandbox.flag()?
    {
        return Err(sandbox.mistake("this program has no sandbox to run the server in"));
    }
    let program = command.text(variables)?;
    if program.trim().is_empty() {
        return Err(command.mistake("is empty"));
    }
    let mut entry = StdioEntry::new(program);
    if let Some(file) = field("envFile")
        && let Some(path) = file.path(variables)?
    {
        let text = text_of(&path).map_err(|error| file.mistake(error))?;
        entry.env = env_file::parse(&text).map_err(|line| {
            file.mistake(format!("{}:{line}: expected NAME=value on one line", path.display()))
        })?;
    }
    if let Some(env) = field("env") {
        for (name, value) in env.members()? {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(env.mistake("a variable's name is empty, or holds `=` or NUL"));
            }
            entry.env.insert(name.to_owned(), value.text(variables)?);
        }
    }
    if let Some(args) = field("args") {
        for arg in args.elements()? {
            entry.args.push(arg.argument(variables, &entry.env)?);
        }
    }
    if let Some(cwd) = field("cwd") {
        entry.cwd = cwd.path(variables)?;
    }
    Ok(Entry::Stdio(entry))
}

fn http(
    server: &Object<'_>,
    url: &Field<'_>,
    transport: HttpTransport,
    variables: &mut Variables<'_>,
) -> Result<Entry, Mistake> {
    let url = match Url::parse(&url.text(variables)?) {
        Ok(parsed) if matches!(parsed.scheme(), "http" | "https") => parsed,
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            return Err(url.mistake("expected a URL that starts with http:// or https://"));
        }
        Err(cause) => return Err(url.mistake(cause)),
    };
    let mut entry = HttpEntry { transport, ..HttpEntry::new(url) };
    if let Some(headers) = Field::of(server, "headers") {
        for (name, value) in headers.members()? {
            if HeaderName::try_from(name).is_err() {
                return Err(Mistake::at(value.value, "`headers`: a name is not a header name"));
            }
            let text = value.text(variables)?.trim().to_owned();
            if HeaderValue::try_from(&text).is_err() {
                return Err(value.mistake("holds a line break or another control character"));
            }
            entry.headers.insert(name.to_owned(), text);
        }
    }
    Ok(Entry::Http(entry))
}
