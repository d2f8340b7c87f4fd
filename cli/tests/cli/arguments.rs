use mcp_dial::json;
use mcp_dial::server::json_result;

use crate::fixture::Fixture;
use crate::user::{BINARY, Running, User, has};

#[test]
fn the_schema_gives_each_value_its_type() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    let words = "text=007 count=7 ratio=1.5 flag=yes maybe=null note=null ids=1 ids=[2,3] tags=1 \
                 colour=7 'tree={\"left\": {}}'";
    assert_eq!(
        user.run(&format!("call {url} mirror {words}")).json(),
        json!({
            "text": "007", "count": 7, "ratio": 1.5, "flag": true, "maybe": null, "note": "null",
            "ids": [1, 2, 3], "tags": ["1"], "colour": 7, "tree": {"left": {}},
        })
    );
    let words = r#"'{"text": "old", "count": 1}' text=a=b:=c note:=null tags=no tags="#;
    assert_eq!(
        user.run(&format!("call mirror {words} {url}")).json(),
        json!({"text": "a=b:=c", "count": 1, "note": null, "tags": ["no", ""]})
    );
}

#[test]
fn files_and_stdin() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    user.write("text", "\u{feff}one\r\ntwo\n");
    user.write("count", "12\r\n");
    user.write("bytes", [0, 1, 255]);
    user.write("all.json", "\u{feff}{\r\n\"flag\": true\r\n}");
    let line = format!("call {url} mirror @all.json text=@text count=@count file=@bytes ids:=@-");
    assert_eq!(
        user.pipe("[4]", &line).json(),
        json!({"flag": true, "text": "one\r\ntwo\n", "count": 12, "file": "AAH/", "ids": [4]})
    );
    let line = format!("call {url} mirror -");
    assert_eq!(user.pipe(r#"{"count": 2}"#, &line).json(), json!({"count": 2}));
    assert_eq!(user.run(&line).json(), json!({}));
    user.run(&format!("call {url} mirror text=@bytes")).fails(2, "not text in UTF-8");
    // A tool with no arguments does not wait for a stdin that stays open.
    assert!(user.start(&format!("call {url} picture")).wait().ok().starts_with("A cat."));
}

#[test]
fn a_mistake_says_what_to_write() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    for (words, saying) in [
        ("gret name=a", "did you mean `greet`?"),
        ("greet nmae=a", "did you mean `name`?"),
        ("greet Ada", "write key=value"),
        ("greet name:=Ada", "for text, write name=..."),
        ("greet name=@ada", r#"write name:='"@ada"'"#),
        ("greet name=a name=b", "given twice"),
        ("greet '{name: 1}'", "not valid JSON"),
        ("greet [1]", "not a JSON object"),
        ("mirror count=1.5", "not of type integer"),
        ("mirror tags=[a,b]", "not of type string[]"),
        ("mirror text=@/dev/zero", "over 64 MiB"),
        ("", "name a tool"),
    ] {
        assert_eq!(user.run(&format!("call {url} {words}")).fails(2, saying).stdout, "");
    }
    user.run(&format!("call {url} greet {{}}")).fails(1, "add name=..., for greet(name: string");
}

#[test]
fn a_number_keeps_its_digits_from_the_command_line_to_the_output() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    let words = r#"count=100000000000000000001 ratio:=0.12345678901234567890123 '{"ids":[100000000000000000003]}'"#;
    let sent = r#"{"count":100000000000000000001,"ids":[100000000000000000003],"ratio":0.12345678901234567890123}"#;
    assert_eq!(user.run(&format!("call {url} mirror {words}")).ok().trim(), sent);
    let result = user.run(&format!("call {url} mirror {words} --json")).ok();
    assert!(result.contains(&format!(r#""structuredContent":{sent}"#)), "{result}");
}

#[test]
fn stdin_is_read_only_for_a_dash() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    let refused = user.start(&format!("call {url} mirror")).wait().fails(2, "add - to read");
    assert!(refused.stdout.is_empty() && refused.stderr.contains("{}"), "{refused:?}");
    let call = format!("'{BINARY}' call {url} mirror");
    let script =
        format!("seq 2 | while read n; do {call}; {call} {{}}; {call} </dev/null; echo $n; done");
    let ended = Running::start(user.program("sh").args(["-c", &script])).end();
    assert_eq!(ended.ok(), "{}\n{}\n1\n{}\n{}\n2\n");
}

/// The URL of a server whose tool `order` returns its arguments.
fn shop() -> String {
    let Fixture { url, server, .. } = Fixture::start();
    let schema = json!({
        "type": "object",
        "properties": {
            "price": {"type": ["number", "string"]},
            "a.b": {"type": "integer"},
            "order": {"$ref": "#/$defs/order"},
            "pay": {"oneOf": [
                {"properties": {"by": {"const": "card"}, "number": {"type": "string"}}, "required": ["by", "number"]},
                {"properties": {"by": {"const": "bank"}, "iban": {"type": "string"}}, "required": ["by", "iban"]},
            ]},
        },
        "$defs": {"order": {"required": ["customer"], "properties": {
            "customer": {"type": "string"},
            "ids": {"type": "array", "items": {"type": "integer"}},
            "notes": {"type": "object"},
        }}},
    });
    let mirror = async |call: mcp_dial::server::ToolCall| Ok(json_result(call.arguments()));
    server.add_tool_fn("order", "Orders.", schema, mirror).unwrap();
    url
}

#[test]
fn a_dot_sets_a_member_and_a_long_number_is_text_where_text_is_taken() {
    let (user, url) = (User::new(), shop());
    let order = |words: &str| user.run(&format!("call {url} order {words}"));
    let words = r#"order.ids=1 order.ids=2 order.notes.x.y=z 'order={"customer": "007"}' a.b=1"#;
    let sent = json!({"customer": "007", "ids": [1, 2], "notes": {"x": {"y": "z"}}});
    assert_eq!(order(words).json(), json!({"order": sent, "a.b": 1}));
    order("order.custmer=x").fails(2, "did you mean `customer`?");
    order("order:=1 order.customer=x").fails(2, "is no object");
    assert_eq!(order("price=12345678901234567.89").json()["price"], "12345678901234567.89");
    assert_eq!(order("price=12.5").json()["price"], 12.5);
}

#[test]
fn the_shell_leaves_json_its_quotes() {
    let (user, url) = (User::new(), shop());
    let run = |line: &str| user.pipe(line, &format!("shell {url}")).json();
    assert_eq!(
        run(r#"mirror tags:=["1", "2"] text:="1""#),
        json!({"tags": ["1", "2"], "text": "1"})
    );
    assert_eq!(
        run(r#"order order={"customer":"it's"} a.b=1"#)["order"],
        json!({"customer": "it's"})
    );
    assert_eq!(run(r#"mirror text='a b={"c":1} d'"#)["text"], r#"a b={"c":1} d"#);
}

#[test]
fn each_object_of_a_union_is_shown_with_what_it_requires() {
    let shown = User::new().run(&format!("tools {} order", shop())).ok();
    has(&shown, "    either\n      by: \"card\"\n      number: string\n");
    has(&shown, "    or\n      by: \"bank\"\n      iban: string\n");
    has(&shown, "      customer: string\n      ids?: integer[]\n");
}
