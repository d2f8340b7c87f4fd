//! A message that is many times the size limit is refused, at a cost in memory near that limit.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use mcp_dial::{Client, ErrorKind};
use serde_json::Value;

use crate::support::process::{isolated, memory};
use crate::support::scripted::{EVENTS, Headers, JSON, resumed, scripted, text_start};
use crate::support::{Wire, size, unless_it_hangs};

const MIB: usize = 1 << 20;
const GZIP_JSON: Headers = &[JSON[0], ("content-encoding", "gzip")];
const GZIP_EVENTS: Headers = &[EVENTS[0], ("content-encoding", "gzip")];
const ANNOUNCED: Headers = &[JSON[0], ("content-length", "1000000000000")];

macro_rules! floods {
    ($($(#[$cfg:meta])* $name:ident: $wire:ident, $headers:expr, $start:expr, $filler:expr;)*) => {$(
        $(#[$cfg])*
        #[tokio::test]
        async fn $name() {
            isolated(flood(Wire::$wire, $headers, $start, $filler)).await;
        }
    )*};
}

floods! {
    json_body: Streamable, JSON, text_start, "a";
    json_body_of_announced_length: Streamable, ANNOUNCED, text_start, "a";
    #[cfg(feature = "gzip")]
    gzip_bomb_as_json: Streamable, GZIP_JSON, text_start, "a";
    #[cfg(feature = "gzip")]
    gzip_bomb_as_an_event: Streamable, GZIP_EVENTS, |_| "data: ".into(), "a";
    event_of_one_line: Streamable, EVENTS, |_| "data: ".into(), "a";
    event_of_many_lines: Streamable, EVENTS, |_| "data: \n".into(), "data: aaaaaaaaaaaaaaaaaaaaaaaaa\n";
    event_comment: Streamable, EVENTS, |_| ": ".into(), "a";
    event_on_legacy_sse: Sse, EVENTS, |_| "data: ".into(), "a";
    line: Lines, &[], text_start, "a";
    line_with_its_id_last: Lines, &[], |_| r#"{"result":{"text":""#.into(), "a";
}

async fn flood(wire: Wire, headers: Headers, start: fn(&Value) -> Bytes, filler: &'static str) {
    let limit = size(2 * MIB, 64 * MIB);
    let (flood, cap) = (64 * limit, 3 * limit + 16 * MIB);
    let script = move |request: &Value, _: &_| {
        let (mut start, mut filler) = (start(request), filler.repeat(MIB / filler.len()).into());
        if headers == GZIP_JSON || headers == GZIP_EVENTS {
            (start, filler) = gzip(&start, &filler);
        }
        [vec![start], vec![filler; flood / MIB]].concat()
    };
    let builder = size(Client::builder().max_message_size(limit), Client::builder());
    let transport = scripted(wire, headers, script).await;

    let before = memory("VmRSS");
    let error = if wire == Wire::Sse {
        unless_it_hangs(builder.connect(transport)).await.unwrap_err()
    } else {
        unless_it_hangs(resumed(builder, transport).await.call_tool("t", ())).await.unwrap_err()
    };
    let peak = memory("VmHWM").saturating_sub(before);
    eprintln!("{} MiB at the peak: {error}", peak / MIB);
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.to_string().contains(&format!("{limit} bytes (max_message_size)")));
    assert!(peak < cap);
}

/// The start of a gzip stream, and a block of it that can be repeated to give `filler` each time.
fn gzip(start: &[u8], filler: &Bytes) -> (Bytes, Bytes) {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let mut compress = |bytes: &[u8]| {
        encoder.write_all(bytes).unwrap();
        encoder.flush().unwrap();
        Bytes::from(std::mem::take(encoder.get_mut()))
    };
    (compress(&[start, filler].concat()), compress(filler))
}
