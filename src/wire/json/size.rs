//! Estimates the memory that a message takes once it is decoded.

use super::strings::closing_quote;
use crate::error::{Error, ErrorKind, Result};

/// A map's first node, which has room for eleven members.
const OBJECT: usize = 640;
/// A list's first block, which has room for four entries.
const LIST: usize = 144;
/// A value, with its key or with the slack of its list.
const VALUE: usize = 64;

/// Refuses JSON that would decode to over `limit` bytes.
pub(crate) fn check_decoded_size(json: &[u8], limit: usize) -> Result<()> {
    // Each estimate is tighter and dearer than the one before. `{"":}` is the densest JSON.
    if json.len().saturating_mul(OBJECT / 4) <= limit
        || counting_text(json) <= limit
        || decoded_size(json) <= limit
    {
        return Ok(());
    }
    let message = format!("a message would decode to over {limit} bytes (max_decoded_size)");
    Err(Error::new(ErrorKind::Limit, message))
}

fn cost(byte: u8) -> usize {
    match byte {
        b'{' => OBJECT,
        b'[' => LIST,
        b',' => VALUE,
        _ => 0,
    }
}

fn counting_text(json: &[u8]) -> usize {
    let cost_in = |part, byte| memchr::memchr_iter(byte, part).count() * cost(byte);
    // A part stays in the processor's cache for all three counts.
    let costs = json.chunks(16 * 1024).flat_map(|part| b"{[,".map(|byte| cost_in(part, byte)));
    costs.fold(json.len(), usize::saturating_add)
}

/// About how much memory `json` takes as a `Value`. Tiny objects take a hundred times their text.
pub(crate) fn decoded_size(json: impl AsRef<[u8]>) -> usize {
    let json = json.as_ref();
    let (mut size, mut at) = (json.len(), 0);
    while let Some(&byte) = json.get(at) {
        match (byte, json.get(at + 1)) {
            (b'"', _) => at = closing_quote(json, at).unwrap_or(json.len()),
            (b'[', Some(b']')) | (b'{', Some(b'}')) => {}
            _ => size = size.saturating_add(cost(byte)),
        }
        at += 1;
    }
    size
}
