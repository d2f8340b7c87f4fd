//! A member or an entry that cannot be read costs only itself.

use std::collections::BTreeMap;

use mcp_dial::protocol::{CallToolResult, Content, RawJson};
use mcp_dial::{Client, ErrorKind, json};
use serde_json::Value;

use crate::peer::*;

const UNREADABLE: &str = "mcp-dial/unreadable";

async fn result_of(client: Client, peer: &Peer, json: &str) -> mcp_dial::Result<CallToolResult> {
    let (call, request) = peer.call(&client).await;
    request.write(format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"result\":{json}}}\n", request.id()));
    done(call).await
}

#[tokio::test]
async fn an_unreadable_entry_or_member_is_set_aside_and_the_rest_is_untouched() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    const SCHEMA: &str = r#"{"z":1,"a":123456789012345678901}"#;
    peer.on("tools/list", |request| {
        let odd = r#"{"name":"b","title":["x"],"annotations":{"readOnlyHint":"maybe"}}"#;
        let tools = format!(r#"[{{"name":"a","inputSchema":{SCHEMA}}},{{"name":null}},{odd},7]"#);
        let id = request.id();
        request
            .write(format!("{{\"id\":{id},\"result\":{{\"tools\":{tools},\"nextCursor\":2}}}}\n"));
    });
    let page = client.list_tools_by_page(None).await.unwrap();
    let [a, b] = &page.tools[..] else { panic!("{page:?}") };
    assert_eq!((a.input_schema.as_str(), page.next_cursor.as_deref()), (SCHEMA, Some("2")));
    assert_eq!(page.extra[UNREADABLE], json!({"tools": [{"name": null}, 7]}));
    assert_eq!((&b.title, &b.extra[UNREADABLE]), (&None, &json!({"title": ["x"]})));
    assert_eq!(b.annotations.as_ref().unwrap().read_only_hint, None);
}

#[tokio::test]
async fn what_has_one_plain_meaning_gets_that_meaning() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    for json in [
        r#"{"content":["ok"],"isError":"disk full"}"#,
        r#"{"content":["ok"],"isError":1.0}"#,
        r#"{"content":["ok"],"isError":{"code":28}}"#,
        r#"{"content":["ok"],"isError":"true"}"#,
        r#"{"content":"ok","isError":1,"_meta":[]}"#,
        r#"{"_meta":{},"_meta":{},"content":[{"type":"text","type":"text","text":"ok"}],"isError":true}"#,
        r#"{"content":[{"type":"text","text":"ok","annotations":{"priority":"high"}}],"isError":true}"#,
    ] {
        let result = result_of(client.clone(), &peer, json).await.unwrap();
        assert_eq!((&*result.text(), result.is_error()), ("ok", true), "{json}");
    }
    peer.always("prompts/get", json!({"messages": [{"role": "user", "content": "Look."}]}));
    assert_eq!(
        client.get_prompt("p", ()).await.unwrap().messages[0].content,
        Content::text("Look.")
    );
    peer.always("ping", json!([]));
    client.ping().await.unwrap();
}

#[tokio::test]
async fn a_mistyped_ornament_or_capability_does_not_stop_the_handshake() {
    let peer = Peer::start(Wire::InProcess, Era::Legacy).await;
    let about = json!({"name": "peer", "version": 2, "icons": [{"src": "a:b", "sizes": "16x16"}]});
    let offers = json!({"tools": [{"name": "a"}], "logging": [], "prompts": true, "resources": 7});
    peer.always(
        "initialize",
        with(initialized(LEGACY), json!({"serverInfo": about, "capabilities": offers})),
    );
    let server = Client::new(peer.transport()).initialize().await.unwrap();
    let offers = server.capabilities;
    assert!(offers.tools.is_some() && offers.logging.is_some() && offers.prompts.is_some());
    assert_eq!((offers.resources, &*server.server_info.version), (None, "2"));
    assert_eq!(server.server_info.icons.unwrap()[0].sizes, None);
}

#[tokio::test]
async fn every_float_keeps_its_last_digit() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let floats = Vec::from_iter((1..2000).map(|n| f64::from(n).sqrt() * 1e-3));
    let result = result_of(client, &peer, &json!({"structuredContent": floats}).to_string()).await;
    assert_eq!(result.unwrap().parse::<Vec<f64>>().unwrap(), floats);
}

#[tokio::test]
async fn a_result_that_is_encoded_again_keeps_every_digit() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    // Only with `arbitrary_precision` does a `Value` hold this, and it then adds the exponent's sign.
    let huge =
        if serde_json::from_str::<serde_json::Value>("1e999").is_ok() { "1e+999" } else { "1e999" };
    for number in ["100000000000000000001", "0.1234567890123456789012", "1.10", huge] {
        let json = r#"{"content":[{"type":"text","text":"a","_meta":{"n":@},"x":@},{"n":[@],"type":"chart"}],"structuredContent":{"n":@},"_meta":{"n":@},"x":{"n":@}}"#;
        let json = json.replace('@', number);
        let result = result_of(client.clone(), &peer, &json).await.unwrap();
        assert_eq!(serde_json::to_string(&result).unwrap(), json);
    }
}

#[tokio::test]
async fn a_type_that_can_hold_a_number_gets_it_whole() {
    const BIG: u128 = 100000000000000000001;
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let json = format!(r#"{{"structuredContent":[{BIG}],"_meta":{{"n":{BIG}}}}}"#);
    let mut result = result_of(client.clone(), &peer, &json).await.unwrap();
    assert_eq!(result.parse::<[u128; 1]>().unwrap(), [BIG]);
    let meta = result.meta.as_mut().unwrap();
    assert_eq!(meta.parse::<BTreeMap<String, u128>>().unwrap()["n"], BIG);
    meta.insert("n".into(), 7.into());
    assert_eq!(serde_json::to_string(meta).unwrap(), r#"{"n":7}"#);

    let (call, request) = peer.call(&client).await;
    let error = format!(r#"{{"code":1,"message":"no","data":{BIG}}}"#);
    request.write(format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"error\":{error}}}\n", request.id()));
    let error = done(call).await.unwrap_err();
    assert_eq!(error.rpc().unwrap().data.as_ref().unwrap().parse::<u128>().unwrap(), BIG);
}

#[test]
fn raw_json_is_indented_and_compared_with_every_digit() {
    let raw = |text: &str| serde_json::from_str::<RawJson>(text).unwrap();
    let value = json!({"a": [], "b": [{"c": "\\\",{ "}, {}], "d": 1.5});
    assert_eq!(format!("{:#}", raw(&value.to_string())), format!("{value:#}"));
    assert_eq!(format!("{:#}", raw("[ 1e999 ]")), "[\n  1e999\n]");
    assert_ne!(raw("100000000000000000001"), raw("100000000000000000002"));
    assert_eq!(raw(r#"{"a": 1, "b": 2}"#), raw(r#"{"b":2,"a":1}"#));
}

#[test]
fn a_result_can_be_stored_inside_a_tagged_enum() {
    #[derive(serde::Deserialize)]
    #[serde(tag = "kind")]
    enum Stored {
        Tool { result: CallToolResult },
    }
    let result = with(text("a"), json!({"structuredContent": {"n": 1}, "_meta": {"m": 2}}));
    let stored = json!({"kind": "Tool", "result": result}).to_string();
    let Stored::Tool { result: read } = serde_json::from_str(&stored).unwrap();
    assert_eq!(json!(read), result);
}

#[tokio::test]
async fn a_block_that_cannot_be_read_keeps_its_place() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    for block in [
        r#"{"type":"image","data":"AAAA"}"#,
        r#"{"type":"text","text":{"rows":3}}"#,
        r#"{"type":"resource","resource":{"uri":"a:b","text":["x"]}}"#,
        r#"{"text":"untyped"}"#,
        "7",
    ] {
        let json = format!(r#"{{"content":["before",{block},"after"]}}"#);
        let result = result_of(client.clone(), &peer, &json).await.unwrap();
        assert!(matches!(&result.content[1], Content::Unreadable(it) if it.as_str() == block));
        assert_eq!(result.text(), "before\n[a block of this result could not be read]\nafter");
        assert!(serde_json::to_string(&result).unwrap().contains(block));
    }
}

#[tokio::test]
async fn a_member_that_decides_the_outcome_is_never_taken_for_absent() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let result = result_of(client.clone(), &peer, r#"{"isError":"disk full"}"#).await.unwrap();
    assert_fails(result.error_for_tool(), ErrorKind::Tool, "disk full");

    peer.always("tools/list", with(tools(&["a"]), json!({"nextCursor": {"page": 2}})));
    assert_fails(client.list_tools().await, ErrorKind::InvalidResponse, "`nextCursor`");
    peer.always("resources/read", json!({"contents": [{"uri": "a:b", "text": {"rows": 3}}]}));
    assert_fails(client.read_resource("a:b").await, ErrorKind::InvalidResponse, "`text`");
    peer.always("prompts/get", json!({"messages": [{"content": text("a")["content"][0]}]}));
    assert_fails(client.get_prompt("p", ()).await, ErrorKind::InvalidResponse, "`role`");
}

#[tokio::test]
async fn a_raw_result_keeps_integers_beyond_64_bits() {
    const RESULT: &str = r#"{"structuredContent":{"n":123456789012345678901}}"#;
    let passing =
        Client::builder().intercept(|request, next| async move { Ok(next.run(request).await?) });
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Legacy, passing).await;
    peer.on("tools/call", |r| r.write(format!("{{\"id\":{},\"result\":{RESULT}}}\n", r.id())));
    assert_eq!(client.call_tool_raw("work", ()).await.unwrap().as_str(), RESULT);
}

#[tokio::test]
async fn a_message_is_refused_for_what_it_decodes_to_and_not_for_its_text() {
    let builder = Client::builder().max_decoded_size(1 << 20);
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Legacy, builder).await;
    let mut heard = client.notifications();
    let rows = Value::from(vec![json!({"a": 0}); 5000]);
    peer.stream().notify("notifications/huge", json!({"rows": rows}));
    peer.stream().notify("notifications/small", json!({}));
    let next = futures::StreamExt::next(&mut heard);
    assert_eq!(soon(next).await.unwrap().unwrap().method(), "notifications/small");

    let as_data =
        result_of(client.clone(), &peer, &json!({"structuredContent": rows}).to_string()).await;
    assert_fails(as_data, ErrorKind::Limit, "max_decoded_size");
    let as_text = result_of(client, &peer, &text(&rows.to_string()).to_string()).await;
    assert_eq!(as_text.unwrap().text(), rows.to_string());
}
