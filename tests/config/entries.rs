use std::collections::BTreeMap;
use std::fs;
use std::path::MAIN_SEPARATOR_STR;

use mcp_dial::ErrorKind;
use mcp_dial::config::{Config, Entry, Host, HttpEntry, HttpTransport, Loader, StdioEntry};
use serde_json::{Value, json};

pub fn stdio(entry: &Entry) -> &StdioEntry {
    let Entry::Stdio(stdio) = entry else { panic!("not stdio: {entry:?}") };
    stdio
}

pub fn http(entry: &Entry) -> &HttpEntry {
    let Entry::Http(http) = entry else { panic!("not HTTP: {entry:?}") };
    http
}

pub fn mistake(entry: &Entry) -> String {
    let Entry::Invalid(error) = entry else { panic!("not invalid: {entry:?}") };
    error.to_string()
}

pub fn map<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// Reads one entry, with a few variables set.
pub fn read(entry: Value) -> Entry {
    let variables = map([("TOKEN", "s3cret-value"), ("EMPTY", ""), ("TRICKY", "${TOKEN} $(id)")]);
    let text = json!({"mcpServers": {"it": entry}}).to_string();
    let mut config = Config::parse_with(&text, |name| variables.get(name).cloned()).unwrap();
    config.servers.remove("it").unwrap()
}

#[test]
fn finds_the_servers_wherever_a_host_keeps_them() {
    let servers = json!({"notes": {"command": "node", "args": ["notes.js"], "autoApprove": []}});
    for file in [
        json!({"mcpServers": servers, "globalShortcut": ""}),
        json!({"servers": servers, "inputs": []}),
        json!({"editor.tabSize": 2, "mcp": {"servers": servers}}),
        json!({"mcp.servers": servers}),
    ] {
        let config = Config::parse(&file.to_string()).unwrap();
        let notes = stdio(&config.servers["notes"]);
        assert_eq!((&*notes.command, &notes.args[..]), ("node", &["notes.js".to_owned()][..]));
    }
    for empty in ["", "// none yet", "{}", r#"{"mcpServers": {}}"#] {
        assert!(Config::parse(empty).unwrap().servers.is_empty());
    }
}

#[test]
fn reads_a_file_as_editors_leave_it() {
    let text = "\u{feff}{\r\n // mine\r\n \"servers\": { /* one */ \"a\": {\r\n \
        \"command\": \"C:\\\\Program Files\\\\a.exe\", \"args\": [\"--port\", 80,], \"cwd\": null,\r\n \
        \"env\": {\"V\": 1.10, \"ID\": 12345678901234567890123, \"ON\": true, \"OFF\": null,},\r\n},},}";
    let config = Config::parse(text).unwrap();
    let entry = stdio(&config.servers["a"]);
    assert_eq!(entry.command, r"C:\Program Files\a.exe");
    assert_eq!(entry.args, ["--port", "80"]);
    assert_eq!(entry.env, map([("V", "1.10"), ("ID", "12345678901234567890123"), ("ON", "true")]));
    assert_eq!(entry.cwd, None);
}

#[test]
fn takes_the_type_in_any_spelling_or_infers_it() {
    let url = "http://127.0.0.1/mcp";
    for kind in
        ["http", "HTTP", "streamable-http", "streamableHttp", "streamable_http", "Streamable HTTP "]
    {
        assert_eq!(http(&read(json!({"type": kind, "url": url}))).transport, HttpTransport::Detect);
    }
    assert_eq!(http(&read(json!({"type": "sse", "url": url}))).transport, HttpTransport::Sse);
    assert_eq!(http(&read(json!({"url": url}))).url.as_str(), url);
    assert_eq!(stdio(&read(json!({"type": "stdio", "command": "a", "url": url}))).command, "a");
}

#[test]
fn fills_in_variables_once() {
    let path = std::env::var("PATH").unwrap();
    for (written, expected) in [
        ("${TOKEN}", "s3cret-value"),
        ("é${env:TOKEN}-${TOKEN}é", "és3cret-value-s3cret-value\u{e9}"),
        ("${PATH}", &path),
        ("${TOKEN:-no}", "s3cret-value"),
        ("${EMPTY:-no}", ""),
        ("${MCP_DIAL_UNSET:-http://a:1/b}", "http://a:1/b"),
        ("${env:MCP_DIAL_UNSET:-}", ""),
        ("${MCP_DIAL_UNSET:-${TOKEN}}!", "s3cret-value!"),
        (r#"${MCP_DIAL_UNSET:-{"a":1}}"#, r#"{"a":1}"#),
        ("${TRICKY}", "${TOKEN} $(id)"),
        ("$TOKEN ~ * `id` ${open", "$TOKEN ~ * `id` ${open"),
        ("${/}", MAIN_SEPARATOR_STR),
    ] {
        assert_eq!(stdio(&read(json!({"command": "a", "args": [written]}))).args, [expected]);
    }
    let entry = read(json!({
        "url": "${MCP_DIAL_UNSET:-http://127.0.0.1}/mcp",
        "headers": {"Authorization": "Bearer ${TOKEN}"},
    }));
    assert_eq!(http(&entry).url.as_str(), "http://127.0.0.1/mcp");
    assert_eq!(http(&entry).headers, map([("Authorization", "Bearer s3cret-value")]));
}

#[test]
fn leaves_an_argument_for_the_child_to_fill_in_from_its_own_env() {
    let args = ["--header", "Authorization:${AUTH_HEADER}"];
    let entry = read(json!({"command": "a", "args": args, "env": {"AUTH_HEADER": "${TOKEN}"}}));
    assert_eq!(stdio(&entry).args, args);
    assert_eq!(stdio(&entry).env, map([("AUTH_HEADER", "s3cret-value")]));
}

#[test]
fn asks_the_host_once_and_not_for_a_disabled_server() {
    let file = json!({"servers": {
        "a": {"command": "a", "env": {"KEY": "${input:key}"}},
        "b": {"command": "b", "args": ["${input:key}"]},
        "off": {"disabled": true, "command": "${input:other}"},
    }});
    let mut asked = Vec::new();
    let config = Config::parse_with(&file.to_string(), |name| {
        asked.push(name.to_owned());
        Some("typed".into())
    });
    let servers = config.unwrap().servers;
    assert_eq!(asked, ["input:key"]);
    assert_eq!(stdio(&servers["b"]).args, ["typed"]);
    assert!(matches!(servers["off"], Entry::Disabled));
}

#[test]
fn knows_the_workspace_of_a_project_file_and_reads_its_env_file() {
    let (home, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let loader = Loader::new().home(&home);
    let env = "\u{feff}# keys\r\nA=1 # one\r\n\r\nexport B = \"x # y\\n\"\r\nC='$HOME\\n'\nD=a=b#c\nE=\nF=file";
    fs::write(project.path().join(".env"), env).unwrap();
    let entry = json!({
        "command": "a", "args": ["${workspaceFolder}", "${workspaceFolderBasename}"],
        "cwd": "src", "envFile": ".env", "env": {"F": "entry"},
    });
    for file in [".vscode/mcp.json", ".cursor/mcp.json", ".mcp.json"] {
        let file = project.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, json!({"servers": {"a": entry}}).to_string()).unwrap();
        let config = loader.load(&file).unwrap();
        let read = stdio(&config.servers["a"]);
        let name = project.path().file_name().unwrap();
        assert_eq!(read.args, [project.path().to_str().unwrap(), name.to_str().unwrap()]);
        assert_eq!(read.cwd, Some(project.path().join("src")));
        // VS Code takes any `#` for the start of a comment.
        let with_hash = if config.host == Some(Host::VsCode) { "a=b" } else { "a=b#c" };
        let expected = [
            ("A", "1"),
            ("B", "x # y\n"),
            ("C", "$HOME\\n"),
            ("D", with_hash),
            ("E", ""),
            ("F", "entry"),
        ];
        assert_eq!(read.env, map(expected));
    }

    fs::write(project.path().join(".env"), "A=1\nB=\"s3cret-value").unwrap();
    let message = mistake(&loader.load(project.path().join(".mcp.json")).unwrap().servers["a"]);
    assert!(message.ends_with(".env:2: expected NAME=value"), "{message}");
}

#[test]
fn a_bad_entry_names_its_place_and_hides_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mcp.json");
    let text = r#"{"mcpServers": {
        "bad": {
            "command": "a",
            "env": {"KEY": "${MCP_DIAL_UNSET}"}
        },
        "good": {"command": "b"}
    }}"#;
    fs::write(&file, text).unwrap();
    let servers = Config::load(&file).unwrap().servers;
    let expected =
        format!("{}:4: server \"bad\": `env.KEY`: ${{MCP_DIAL_UNSET}} is not set", file.display());
    assert_eq!(mistake(&servers["bad"]), expected);
    assert_eq!(stdio(&servers["good"]).command, "b");
}

#[test]
fn says_what_is_wrong_with_an_entry_and_keeps_secrets() {
    let url = "http://127.0.0.1/mcp";
    let deep = "${MCP_DIAL_UNSET:-".repeat(10_000) + &"}".repeat(10_000);
    for (entry, expected) in [
        (json!("npx a"), "expected an object"),
        (json!({}), "expected `command` or `url`"),
        (json!({"command": "a", "url": url}), "both `command` and `url`"),
        (json!({"type": "http", "command": "a"}), "`url` is missing"),
        (json!({"type": "ws", "url": url}), "`type`: expected stdio, http or sse, not \"ws\""),
        (json!({"command": " "}), "`command`: is empty"),
        (json!({"command": {"a": "b"}}), "`command`: expected a string"),
        (json!({"command": "a 's3cret-value"}), "`command`: a quote is not closed"),
        (json!({"command": "cd a && b s3cret-value"}), "`command`: needs a shell"),
        (json!({"command": "KEY=s3cret-value/x a"}), "`command`: needs a shell"),
        (json!({"command": "a", "timeout": "30s"}), "`timeout`: expected a number"),
        (json!({"command": "a", "timeout": 1e300}), "`timeout`: is too long"),
        (json!({"command": "a", "enabled": "no"}), "`enabled`: expected true or false"),
        (json!({"command": "a", "disabledTools": "rm"}), "`disabledTools`: expected an array"),
        (json!({"command": "a", "filterMapping": "markdown"}), "`filterMapping`: "),
        (json!({"command": "a", "experimental_environment": "remote"}), "this machine only"),
        (json!({"url": url, "headersHelper": "get s3cret-value"}), "`headersHelper`: "),
        (json!({"url": url, "authProviderType": "google_credentials"}), "`authProviderType`: "),
        (json!({"url": url, "bearer_token_env_var": "s3cret-value"}), "the variable is not set"),
        (json!({"url": url, "oauth": {"callbackPort": 70000}}), "`oauth.callbackPort`: expected"),
        (json!({"command": deep}), "nested more than 8 deep"),
        (json!({"command": "a", "args": "-y b"}), "`args`: expected an array"),
        (json!({"command": "a", "args": ["b", {}]}), "`args[1]`: expected a string"),
        (json!({"command": "a", "env": ["A=s3cret-value"]}), "`env`: expected an object"),
        (json!({"command": "a", "env": {"A=s3cret-value": ""}}), "holds `=`"),
        (json!({"command": "a", "envFile": "/no/such/absent.env"}), "absent.env: "),
        (json!({"command": "a", "disabled": "yes"}), "`disabled`: expected true or false"),
        (json!({"command": "a", "sandboxEnabled": true}), "no sandbox"),
        (json!({"command": "${input:id}"}), "${input:id} is not set"),
        (json!({"command": "${}"}), "${} is not set"),
        (json!({"url": "localhost:80/${TOKEN}"}), "`url`: expected a URL that starts with http"),
        (json!({"url": "http://a:b/${TOKEN}"}), "`url`: invalid port"),
        (json!({"url": url, "headers": {"A": "${TOKEN}\r\nB: c"}}), "`headers.A`: holds a line"),
        (json!({"url": url, "headers": {"A: s3cret-value": ""}}), "not a header name"),
    ] {
        let message = mistake(&read(entry));
        assert!(message.contains(expected) && !message.contains("s3cret"), "{message}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mcp.json");
    assert_eq!(Config::load(&file).unwrap_err().kind(), ErrorKind::Io);
    for (content, expected) in [
        (&b"{\"mcpServers\": {\n\"a\": {}\n\"b\": {}}}"[..], "mcp.json:2:8: Expected comma"),
        (b"{\"mcpservers\": {}}", "mcp.json:1: expected an object with `mcpServers` or `servers`"),
        (b"{\n\"servers\": []}", "mcp.json:2: `servers`: expected an object"),
        (b"\xff\xfe{\0}\0", "mcp.json: save the file as UTF-8"),
        (&vec![b'['; 100_000], "nesting depth"),
        (&vec![b' '; (16 << 20) + 1], "over the limit"),
    ] {
        fs::write(&file, content).unwrap();
        let message = Config::load(&file).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let child = read(json!({"command": "a", "args": ["${TOKEN}"], "env": {"KEY": "${TOKEN}"}}));
    let remote = read(json!({"url": "http://u:${TOKEN}@a/${TOKEN}", "headers": {"K": "${TOKEN}"}}));
    let secret = "s3cret-value";
    let entry =
        json!({"url": "http://a", "oauth": {"clientSecret": secret, "x": secret}, "y": secret});
    let file = Config::parse(&json!({"mcpServers": {"a": entry}, "z": secret}).to_string());
    let shown = format!("{:?} {:?} {:?}", stdio(&child), http(&remote), file.unwrap());
    assert!(shown.contains("KEY") && !shown.contains("s3cret"), "{shown}");
}
