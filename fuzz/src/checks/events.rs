//! The SSE guard. The property tests run these checks too.

use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, stream};

use crate::error::ErrorKind;
use crate::events::{Bookmark, Event, Events};

const ROOMY: usize = 1 << 20;

#[derive(Debug, Default, PartialEq)]
struct Reading {
    /// The type and data of each event that is passed on.
    events: Vec<(&'static str, String)>,
    last_id: String,
    retry: Option<Duration>,
    failure: Option<ErrorKind>,
}

/// The first four bytes choose a limit and the sizes of the chunks. The rest is the stream.
pub fn check(input: &[u8]) {
    let Some(([limit, sizes @ ..], body)) = input.split_first_chunk::<4>() else { return };
    for limit in [usize::from(*limit), ROOMY] {
        let whole = read([body], limit);
        assert_eq!(read(split(body, sizes), limit), whole, "chunking changed the events");
        assert!(whole.events.iter().all(|(_, data)| data.chars().count() <= limit));
        assert!(matches!(whole.failure, None | Some(ErrorKind::Limit)));
    }
    let finished = [body, b"\n\n"].concat();
    assert_eq!(read(split(&finished, sizes), ROOMY), model(&finished));
}

/// Chunks of the sizes given, in turn. Some may be empty.
fn split<'a>(mut rest: &'a [u8], sizes: &[u8]) -> Vec<&'a [u8]> {
    let sizes = sizes.iter().map(|size| usize::from(size % 32)).chain([1]).cycle();
    sizes.map_while(|size| rest.split_off(..size.min(rest.len().checked_sub(1)? + 1))).collect()
}

fn read<'a>(chunks: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> Reading {
    let chunks = chunks.into_iter().map(|chunk| Ok(Bytes::copy_from_slice(chunk)));
    let mut events = Events::new(stream::iter(chunks), limit);
    let (mut reading, mut bookmark) = (Reading::default(), Bookmark::default());
    let failure = loop {
        match events.next(&mut bookmark).now_or_never().expect("the parser stalled") {
            Ok(Some(Event::Message(data))) => {
                assert!(data.len() <= limit);
                reading.events.push(("message", String::from_utf8_lossy(&data).into_owned()));
            }
            Ok(Some(Event::Endpoint(url))) => reading.events.push(("endpoint", url)),
            Ok(Some(Event::Other)) => {}
            Ok(None) => break None,
            Err(error) => break Some(error.kind()),
        }
    };
    Reading { last_id: bookmark.last_id, retry: bookmark.retry, failure, ..reading }
}

/// The plainest reading of a whole stream, with no thought for cost.
fn model(body: &[u8]) -> Reading {
    let text = String::from_utf8_lossy(body).replace("\r\n", "\n").replace('\r', "\n");
    let mut reading = Reading::default();
    let (mut kind, mut id, mut data) = ("", "", Vec::new());
    for line in text.lines().map(|line| line.trim_start_matches('\u{feff}')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => kind = value,
            "data" => data.push(value),
            "id" if !value.contains('\0') => id = value,
            "retry" => {
                reading.retry = value.parse().map(Duration::from_millis).ok().or(reading.retry)
            }
            _ if line.is_empty() => {
                let data = std::mem::take(&mut data).join("\n");
                match std::mem::take(&mut kind) {
                    "" | "message" | "error" if !data.is_empty() => {
                        reading.events.push(("message", data));
                    }
                    "endpoint" => reading.events.push(("endpoint", data)),
                    _ => {}
                }
                if !id.is_empty() {
                    reading.last_id = id.to_owned();
                }
            }
            _ => {}
        }
    }
    reading
}
