//! The fields of a form, the check of its answer, and pages that are asked for again.

use std::sync::{Arc, Mutex};

use mcp_dial::protocol::{ElicitRequest, ElicitResult, FieldKind};
use mcp_dial::{Client, ErrorKind, json};
use serde_json::Value;

use crate::peer::*;

fn form() -> ElicitRequest {
    let titled = json!([{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]);
    let properties = json!({
        "age": {"type": "integer", "minimum": 18, "maximum": 120, "title": "Your age"},
        "colours": {"type": "array", "items": {"anyOf": titled}, "maxItems": 1},
        "mail": {"type": "string", "format": "email", "maxLength": 12},
        "news": {"type": "boolean", "default": true},
        "price": {"type": "number"},
        "size": {"type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"]},
    });
    ElicitRequest::form(
        "?",
        json!({"type": "object", "properties": properties, "required": ["age"]}),
    )
}

/// What the server gets when the handler accepts with `content`.
async fn sent(content: Value) -> mcp_dial::Result<Value> {
    let accept = move |_, _| std::future::ready(Ok(ElicitResult::accept(content.clone())));
    let builder = Client::builder().on_elicitation(accept);
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
    peer.on("tools/call", |request| match &request.params()["inputResponses"]["q"]["content"] {
        Value::Null => request.put(json!({"method": "elicitation/create", "params": form()})),
        content => request.reply(json!({"structuredContent": content})),
    });
    soon(client.call_tool("work", ())).await?.parse()
}

#[test]
fn a_field_says_what_it_takes_and_reads_what_a_person_types() {
    let [age, colours, mail, news, price, size] = &form().fields()[..] else { panic!() };
    assert_eq!(
        (age.title.as_deref(), age.required, mail.required),
        (Some("Your age"), true, false)
    );
    assert!(matches!(age.kind, FieldKind::Number { integer: true, minimum: Some(18.0), .. }));
    assert!(matches!(mail.kind, FieldKind::Text { max_length: Some(12), .. }));
    assert!(matches!(&size.kind, FieldKind::OneOf { choices, .. } if choices[1].title == "Large"));
    assert_eq!((&news.kind, &news.default), (&FieldKind::Boolean, &Some(json!(true).into())));

    assert_eq!(age.parse(" 30 "), Ok(json!(30)));
    assert_eq!(news.parse("No"), Ok(json!(false)));
    assert_eq!(price.parse("19.90"), Ok(json!(19.9)));
    assert_eq!(price.parse("12345678901234567.89").unwrap_err(), "It has too many digits.");
    for typed in ["g", "Green", "2"] {
        assert_eq!(colours.parse(typed), Ok(json!(["g"])));
    }
}

#[tokio::test]
async fn a_field_that_is_left_out_gets_its_default_and_a_cleared_one_does_not() {
    assert_eq!(sent(json!({"age": 30})).await.unwrap(), json!({"age": 30, "news": true}));
    assert_eq!(sent(json!({"age": 30, "news": null})).await.unwrap(), json!({"age": 30}));
}

#[tokio::test]
async fn a_wrong_answer_is_not_sent() {
    assert_fails(sent(json!({})).await, ErrorKind::Handler, "`age` is wrong. It is required");
    for (name, value) in [
        ("age", json!(null)),
        ("age", json!("30")),
        ("age", json!(30.5)),
        ("age", json!(17)),
        ("colours", json!(["r", "g"])),
        ("colours", json!(["Red"])),
        ("mail", json!("nobody")),
        ("mail", json!("ada@example.com")),
        ("news", json!("yes")),
        ("size", json!("m")),
    ] {
        let content = with(json!({"age": 30}), json!({name: value}));
        assert_fails(sent(content).await, ErrorKind::Handler, &format!("`{name}` is wrong"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_handler_is_asked_about_every_different_url() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let builder =
        Client::builder().max_input_round_trips(1).on_elicitation(move |request, context| {
            log.lock().unwrap().push((request.url.unwrap(), context.is_likely_repeat()));
            std::future::ready(Ok(ElicitResult::accept(())))
        });
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
    let (call, mut request) = peer.call(&client).await;
    let url = |amount| format!("https://shop.invalid/pay?amount={amount}");
    for amount in [5, 5, 5000, 5000] {
        let visit = ElicitRequest::url("Pay", url(amount));
        request = request.ask(json!({"method": "elicitation/create", "params": visit})).await.1;
    }
    request.reply(text("paid"));
    done(call).await.unwrap();
    assert_eq!(*asked.lock().unwrap(), [(url(5), false), (url(5000), true)]);
}
