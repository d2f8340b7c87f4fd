//! Turns the lines of a byte stream into messages. All tolerance for wrong framing is here.

use bytes::{Buf, Bytes};

use crate::error::{Error, ErrorKind, Result};

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

pub(super) enum Frame {
    Whole(Bytes),
    /// The start of a message that passed the limit.
    TooLong(Bytes),
}

pub(super) struct Framing {
    limit: usize,
    has_seen_json: bool,
    /// The lines so far of an object that was printed with indentation.
    indented: Option<Vec<u8>>,
}

impl Framing {
    pub fn new(limit: usize) -> Self {
        Self { limit, has_seen_json: false, indented: None }
    }

    /// The message that `line` is or completes, if any.
    pub fn take(&mut self, mut line: Bytes) -> Result<Option<Frame>> {
        while let Some(length) = escape_sequence(&line) {
            line.advance(length);
        }
        self.has_seen_json |= line.starts_with(b"{");
        if !self.has_seen_json && line.starts_with(b"Content-Length:") {
            let message = "the server frames its output with Content-Length, as language servers \
                           do; MCP needs one message on each line";
            return Err(Error::new(ErrorKind::InvalidResponse, message));
        }
        Ok(match (line.trim_ascii_end(), self.indented.take()) {
            (b"{", _) => {
                self.indented = Some(b"{".into());
                None
            }
            ([b' ' | b'\t', ..] | b"}", Some(mut object)) => {
                object.extend_from_slice(&line);
                if object.len() > self.limit {
                    Some(Frame::TooLong(object.into()))
                } else if line.starts_with(b"}") {
                    Some(Frame::Whole(object.into()))
                } else {
                    self.indented = Some(object);
                    None
                }
            }
            _ => Some(Frame::Whole(line)),
        })
    }
}

/// The JSON object with which `line` ends, if any.
pub(super) fn final_object(line: &Bytes) -> Option<Bytes> {
    let text = Some(line.trim_ascii_end()).filter(|text| text.ends_with(b"}"))?;
    let (mut depth, mut is_in_string) = (0_usize, false);
    let is_escaped =
        |at| text.iter().take(at).rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    let (start, _) = text.iter().enumerate().rfind(|&(at, byte)| {
        match byte {
            b'"' if !is_escaped(at) => is_in_string = !is_in_string,
            b'}' if !is_in_string => depth += 1,
            b'{' if !is_in_string => depth -= 1,
            _ => {}
        }
        depth == 0
    })?;
    Some(line.slice(start..text.len()))
}

/// The length of the terminal control sequence that `line` starts with. Login shells print them
/// with no line end.
fn escape_sequence(line: &[u8]) -> Option<usize> {
    let end = match line {
        [ESCAPE, b'[', rest @ ..] => rest.iter().position(|byte| (b'@'..=b'~').contains(byte))? + 1,
        // The text of a title ends at a bell, or at an `ESC \` that is then skipped in its turn.
        [ESCAPE, b']', rest @ ..] => {
            let end = memchr::memchr2(BELL, ESCAPE, rest)?;
            end + usize::from(rest.get(end) == Some(&BELL))
        }
        [ESCAPE, b'(' | b')', _, ..] => 1,
        [ESCAPE, _, ..] => 0,
        _ => return None,
    };
    Some(2 + end)
}
