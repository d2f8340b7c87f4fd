//! Keeps what was sent in confidence out of every output, even where a server repeats it.

mod rule;

use std::process::Command;
use std::sync::Arc;

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use url::Url;

use super::headers::SESSION_ID;
use crate::protocol::RpcError;

pub(crate) const BLANK: &str = "[redacted]";

/// Shorter values match by chance.
const SHORTEST: usize = 6;

/// Held as header values, since most are that already and so cost nothing to keep.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Option<Arc<Vec<HeaderValue>>>);

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Adds the secrets among the headers that are the caller's and not the protocol's.
    pub fn add_headers(&mut self, headers: &HeaderMap) {
        for (name, value) in headers.iter().filter(|(_, value)| value.is_sensitive()) {
            let text = || String::from_utf8_lossy(value.as_bytes());
            if name == AUTHORIZATION || name == SESSION_ID {
                self.push(value);
            } else if name == COOKIE {
                text().split(';').for_each(|cookie| self.add_cookie(cookie));
            } else {
                self.add_named(name.as_str(), &text());
            }
        }
    }

    /// Adds the value of `name=value`.
    pub fn add_cookie(&mut self, cookie: &str) {
        self.add(
            cookie.split_once('=').map_or(cookie, |(_, value)| value).trim_matches([' ', '"']),
        );
    }

    pub fn add_url(&mut self, url: &Url) {
        rule::in_url(url, &mut |secret| self.add(secret));
    }

    /// Adds the secrets among a child's arguments and variables. With `inherits`, it may have all
    /// of this process's variables too.
    pub fn add_command(&mut self, command: &Command, inherits: bool) {
        let mut flag = String::new();
        for argument in command.get_args().map(|argument| argument.to_string_lossy()) {
            let is_flag = argument.starts_with('-') && !argument.contains('=');
            self.add_named(if argument.starts_with("--") { "" } else { &flag }, &argument);
            flag = if is_flag { argument.into() } else { String::new() };
        }
        let given =
            command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        for (name, value) in inherits.then(std::env::vars_os).into_iter().flatten().chain(given) {
            self.add_named(&name.to_string_lossy(), &value.to_string_lossy());
        }
    }

    /// Adds the secrets in a value with this name, if it has any.
    pub fn add_named(&mut self, name: &str, value: &str) {
        rule::in_value(name, value, &mut |secret| self.add(secret));
    }

    /// Adds what is known to be a secret.
    pub fn add(&mut self, text: &str) {
        let lines = text.lines().filter(|line| line.len() >= SHORTEST);
        lines.filter_map(|line| HeaderValue::from_str(line).ok()).for_each(|line| self.push(&line));
    }

    pub fn extend(&mut self, more: &Self) {
        more.values().iter().for_each(|value| self.push(value));
    }

    /// Forgets all but the `count` that were added last.
    pub fn keep_newest(&mut self, count: usize) {
        if let Some(values) = self.0.as_mut().filter(|values| values.len() > count) {
            let excess = values.len() - count;
            Arc::make_mut(values).drain(..excess);
        }
    }

    pub fn redact(&self, text: &str) -> String {
        let values = self.values().iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        // A token may be repeated without its scheme.
        redact(
            text,
            values.flat_map(|value| [value, value.split_once(' ').map_or(value, |it| it.1)]),
        )
    }

    /// Redacts within strings only, so that the text stays JSON.
    pub fn redact_json(&self, json: &str) -> String {
        if self.redact(json) == json {
            return json.to_owned();
        }
        let mut is_escaped = false;
        let is_quote = |c| {
            let was_escaped = std::mem::replace(&mut is_escaped, false);
            is_escaped = c == '\\' && !was_escaped;
            c == '"' && !was_escaped
        };
        // Every other piece between quotes is the inside of a string.
        let pieces = json.split(is_quote).enumerate();
        let pieces =
            pieces.map(|(n, piece)| if n % 2 == 1 { self.redact(piece) } else { piece.into() });
        Vec::from_iter(pieces).join("\"")
    }

    /// Leaves alone the URLs of an elicitation, which the user must be able to visit.
    pub fn redact_error(&self, mut error: RpcError) -> RpcError {
        if !self.is_empty() {
            error.message = self.redact(&error.message);
            let spared = (error.code == RpcError::URL_ELICITATION_REQUIRED)
                .then_some(["url", "elicitationId"].as_slice());
            if let Some(data) = &mut error.data
                && self.redact(data.as_str()) != data.as_str()
            {
                let mut value = data.parse().unwrap_or_default();
                self.redact_value(&mut value, spared.unwrap_or_default());
                *data = value.into();
            }
        }
        error
    }

    fn redact_value(&self, value: &mut Value, spared: &[&str]) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.redact_value(it, spared)),
            Value::Object(members) => {
                for (key, mut member) in std::mem::take(members) {
                    if !spared.contains(&key.as_str()) {
                        self.redact_value(&mut member, spared);
                    }
                    members.insert(self.redact(&key), member);
                }
            }
            Value::Number(number) if self.redact(&number.to_string()) == BLANK => {
                *value = BLANK.into();
            }
            _ => {}
        }
    }

    fn values(&self) -> &[HeaderValue] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    fn push(&mut self, value: &HeaderValue) {
        if !self.values().contains(value) {
            Arc::make_mut(self.0.get_or_insert_default()).push(value.clone());
        }
    }
}

/// Blanks out secrets, whether they are written as they are, with JSON escapes or percent-encoded.
pub(crate) fn redact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let mut secrets = Vec::from_iter(secrets.into_iter().filter(|it| it.len() >= SHORTEST));
    // One secret may be a part of another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text.to_owned(), |text, secret| {
        let text = text.replace(secret, BLANK);
        if text.contains(['\\', '%']) { blank_escaped(&text, secret) } else { text }
    })
}

fn blank_escaped(text: &str, secret: &str) -> String {
    let plain = |text: &str| Vec::from_iter(unescaped(text).map(|(_, byte)| byte));
    let (haystack, needle) = (plain(text), plain(secret));
    if needle.len() < SHORTEST {
        return text.to_owned();
    }
    let mut starts = memchr::memmem::find_iter(&haystack, &needle).peekable();
    let (mut blanked, mut hidden_until) = (Vec::new(), 0);
    for (index, (written, _)) in unescaped(text).enumerate() {
        if starts.next_if_eq(&index).is_some() {
            blanked.extend(BLANK.as_bytes());
            hidden_until = index + needle.len();
        } else if index >= hidden_until {
            blanked.extend(written);
        }
    }
    String::from_utf8_lossy(&blanked).into_owned()
}

/// Each byte that `text` stands for, after the bytes that spell it. A run of backslashes counts
/// as one, since JSON inside JSON doubles them.
fn unescaped(text: &str) -> impl Iterator<Item = (&[u8], u8)> {
    let hex = |digits: [u8; 2]| u8::from_str_radix(str::from_utf8(&digits).ok()?, 16).ok();
    let mut rest = text.as_bytes();
    std::iter::from_fn(move || {
        let backslashes = rest.iter().take_while(|byte| **byte == b'\\').count();
        let (length, byte) = match *rest.get(backslashes..)? {
            [b'u', b'0', b'0', high, low, ..] if backslashes > 0 => {
                hex([high, low]).map_or((1, b'u'), |byte| (5, byte))
            }
            [b'%', high, low, ..] => hex([high, low]).map_or((1, b'%'), |byte| (3, byte)),
            [byte, ..] => (1, byte),
            [] => (0, *rest.first()?),
        };
        Some((rest.split_off(..backslashes + length)?, byte))
    })
}
