//! Line framing and envelopes, through a client on a byte stream.

use futures::future::join_all;
use mcp_dial::{Client, Io, json};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex, split};

use super::{json, text};
use crate::support::scripted::resumed;

/// One of the ways to write a message that mean the same.
#[derive(Debug, Clone)]
struct Style {
    order: Vec<usize>,
    space: &'static str,
    noise_before: &'static str,
    line_end: &'static str,
    in_a_batch: bool,
    id_as_text: bool,
}

prop_compose! {
    fn style()(
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
        space in select(&["", " ", "\t"]),
        noise_before in select(&["", "\n", "\u{feff}", "ready\n", "{\"id\":1,\"level\":30}\n", "[\n"]),
        line_end in select(&["\n", "\r\n"]),
        in_a_batch: bool,
        id_as_text: bool,
    ) -> Style {
        Style { order, space, noise_before, line_end, in_a_batch, id_as_text }
    }
}

impl Style {
    fn line(&self, members: [(&str, &[u8]); 2]) -> Vec<u8> {
        let Self { space, noise_before, line_end, .. } = self;
        let all = [("jsonrpc", &b"\"2.0\""[..]), ("extra", b"{\"id\":0}"), members[0], members[1]];
        let member = |index: &usize| {
            let (key, value) = all[*index];
            [format!("{space}\"{key}\"{space}:{space}").as_bytes(), value].concat()
        };
        let members = self.order.iter().map(member).collect::<Vec<_>>().join(&b',');
        let (open, close) = if self.in_a_batch { ("[{", "}]") } else { ("{", "}") };
        let (before, after) = (format!("{noise_before}{open}"), format!("{close}{line_end}"));
        [before.as_bytes(), &members, after.as_bytes()].concat()
    }
}

/// A request's parameters, and the JSON that the server is to answer with and the client to see.
#[derive(Debug)]
struct Exchange {
    sent: Value,
    written: Vec<u8>,
    expected: Value,
    style: Style,
}

/// Makes all calls at once. Through a pipe that holds `capacity` bytes, the server answers them
/// last to first, each after a notification. Time is paused, so a lost answer fails at once.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn check(exchanges: &[Exchange], capacity: usize) {
    let (ours, theirs) = duplex(capacity);
    let ((reader, writer), mut server) = (split(ours), BufReader::new(theirs));
    let (report, heard) = std::sync::mpsc::channel();
    let builder = Client::builder().on_notification(move |notification| {
        let _ = report.send(notification.params().unwrap().parse::<Value>().unwrap()["v"].take());
    });
    let client = resumed(builder, Io::new(reader, writer)).await;

    let serve = async {
        let mut requests = Vec::new();
        for _ in exchanges {
            let mut line = String::new();
            server.read_line(&mut line).await.unwrap();
            requests.push(serde_json::from_str::<Value>(&line).unwrap());
        }
        requests.sort_by_key(|request| request["params"]["turn"].as_u64());
        for (request, Exchange { sent, written, style, .. }) in requests.iter().zip(exchanges).rev()
        {
            assert_eq!(request["params"]["v"], *sent);
            let id = request["id"].to_string();
            let id = if style.id_as_text { format!("\"{id}\"") } else { id };
            let payload = [b"{\"v\":", written.as_slice(), b"}"].concat();
            let notification = style.line([("method", b"\"note\""), ("params", &payload)]);
            let response = style.line([("id", id.as_bytes()), ("result", &payload)]);
            server.write_all(&[notification, response].concat()).await.unwrap();
        }
    };
    let calls = exchanges.iter().enumerate().map(|(turn, exchange)| {
        client.request::<Value>("echo", json!({"turn": turn, "v": exchange.sent}))
    });
    let (results, ()) = tokio::join!(join_all(calls), serve);

    let expected: Vec<_> = exchanges.iter().map(|exchange| exchange.expected.clone()).collect();
    let results: Vec<_> = results.into_iter().map(|result| result.unwrap()["v"].take()).collect();
    assert_eq!(results, expected);
    assert!(heard.try_iter().eq(expected.into_iter().rev()), "notifications differ");
}

prop_compose! {
    fn sound()(value in json(), style in style()) -> Exchange {
        let written = value.to_string().into_bytes();
        Exchange { sent: value.clone(), written, expected: value, style }
    }
}

prop_compose! {
    fn broken()(
        text in text(),
        flaw in select(vec![&b"\xff"[..], b"\xe2\x82", br"\ud83d", br"\ude00"]),
        style in style(),
    ) -> Exchange {
        let quoted = json!(text).to_string();
        let written = [b"\"", flaw, &quoted.as_bytes()[1..]].concat();
        Exchange { sent: Value::Null, written, expected: json!(format!("\u{fffd}{text}")), style }
    }
}

proptest! {
    #![proptest_config(super::config(200))]

    #[test]
    fn each_message_arrives_however_it_is_written_and_split(
        exchanges in vec(sound(), 1..5),
        capacity in prop_oneof![1..20usize, 20..2000usize],
    ) {
        check(&exchanges, capacity);
    }

    #[test]
    fn broken_unicode_costs_only_the_broken_character(exchange in broken(), capacity in 1..200usize) {
        check(&[exchange], capacity);
    }
}
