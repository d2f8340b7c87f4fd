use mcp_dial::json;

use crate::fixture::Fixture;
use crate::user::User;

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
    for dash in ["", "-"] {
        let line = format!("call {url} mirror {dash}");
        assert_eq!(user.pipe(r#"{"count": 2}"#, &line).json(), json!({"count": 2}));
        assert_eq!(user.run(&line).json(), json!({}));
    }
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
    user.run(&format!("call {url} greet")).fails(1, "add name=..., for greet(name: string");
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
