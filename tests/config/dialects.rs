//! What the hosts' keys become, where no child shows it: URLs, logins, time limits and mistakes.

use std::fs;
use std::time::Duration;

use mcp_dial::config::{Config, Entry, Host, Loader, Scope};
use serde_json::{Value, json};

use crate::entries::{http, map, mistake, read, stdio};

fn parse(host: Host, text: &str) -> mcp_dial::Result<Config> {
    Loader::new().host(host).variables(|name| (name == "TOKEN").then(|| "t0ken".into())).parse(text)
}

fn entry(host: Host, text: impl ToString) -> Entry {
    parse(host, &text.to_string()).unwrap().servers.remove("a").unwrap()
}

fn servers(a: Value) -> String {
    json!({"mcpServers": {"a": a}}).to_string()
}

#[test]
fn a_timeout_is_in_its_hosts_unit() {
    let timeout = |n: u32| servers(json!({"command": "a", "timeout": n}));
    let opencode =
        |timeout| json!({"mcp": {"a": {"type": "local", "command": ["a"], "timeout": timeout}}});
    let zed = json!({"context_server_timeout": 90, "context_servers": {"a": {"command": "a"}}});
    let codex =
        "[mcp_servers.a]\ncommand = 'a'\nstartup_timeout_sec = 2.5\ntool_timeout_sec = 1_000";
    for (entry, startup, request) in [
        (entry(Host::Roo, timeout(300)), None, Some(300.0)),
        (entry(Host::Cline, timeout(5000)), None, Some(5000.0)),
        (entry(Host::ClaudeCode, timeout(2000)), None, Some(2.0)),
        (entry(Host::GeminiCli, timeout(2000)), Some(2.0), Some(2.0)),
        (entry(Host::CopilotCli, timeout(2000)), Some(60.0), Some(2.0)),
        (entry(Host::Opencode, opencode(json!(500))), Some(0.5), Some(0.5)),
        (entry(Host::Opencode, opencode(json!({"startup": 1000}))), Some(1.0), None),
        (entry(Host::Zed, zed), None, Some(90.0)),
        (entry(Host::Codex, codex), Some(2.5), Some(1000.0)),
        (entry(Host::Goose, "extensions: {a: {cmd: a, timeout: 300}}"), Some(300.0), Some(300.0)),
        (read(json!({"command": "a", "timeout": 300})), None, Some(300.0)),
        (read(json!({"command": "a", "timeout": 30000})), None, Some(30.0)),
        (read(json!({"command": "a", "timeout": 0})), None, None),
    ] {
        let options = entry.options().unwrap();
        let expected = [startup, request].map(|time| time.map(Duration::from_secs_f64));
        assert_eq!([options.startup_timeout, options.request_timeout], expected, "{entry:?}");
    }
}

#[test]
fn a_remote_entry_has_the_same_headers_and_login_in_every_host() {
    let url = "http://127.0.0.1/mcp";
    let with = |token: &str, more: Value| {
        let mut entry = json!({"headers": {"Authorization": format!("Bearer {token}")}});
        entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        entry
    };
    let full = json!({"clientId": "id", "clientSecret": "t0ken", "scopes": ["a", "b"]});
    let public = json!({"clientId": "id", "scopes": ["a", "b"]});
    let with_port = json!({"clientId": "id", "scopes": ["a", "b"], "callbackPort": 8080});
    let cursor = json!({"CLIENT_ID": "id", "CLIENT_SECRET": "${env:TOKEN}", "scopes": ["a", "b"]});
    let claude = json!({"clientId": "id", "callbackPort": 8080, "scopes": "a b"});
    let gemini =
        json!({"enabled": true, "clientId": "id", "clientSecret": "$TOKEN", "scopes": ["a", "b"]});
    let opencode = json!({"clientId": "id", "clientSecret": "{env:TOKEN}", "scope": "a b"});
    let opencode = with("{env:TOKEN}", json!({"type": "remote", "url": url, "oauth": opencode}));
    let copilot =
        json!({"type": "http", "url": url, "oauthClientId": "id", "oauthScopes": ["a", "b"]});
    let codex = format!(
        "mcp_oauth_callback_port = 8080\n[mcp_servers.a]\nurl = '{url}'\nscopes = ['a', 'b']\n\
         bearer_token_env_var = 'TOKEN'\nenv_http_headers = {{X = 'MCP_DIAL_UNSET'}}\noauth.client_id = 'id'"
    );
    let goose = format!(
        "extensions:\n a:\n  type: streamable_http\n  uri: {url}\n  env_keys: [TOKEN]\n  client_id: id\n  \
         client_secret_key: TOKEN\n  scopes: [a, b]\n  headers:\n   Authorization: Bearer ${{TOKEN}}"
    );
    for (host, text, oauth) in [
        (Host::Cursor, servers(with("${env:TOKEN}", json!({"url": url, "auth": cursor}))), &full),
        (
            Host::ClaudeCode,
            servers(with("${TOKEN}", json!({"url": url, "oauth": claude}))),
            &with_port,
        ),
        (Host::GeminiCli, servers(with("$TOKEN", json!({"httpUrl": url, "oauth": gemini}))), &full),
        (Host::Windsurf, servers(with("${env:TOKEN}", json!({"serverUrl": url}))), &Value::Null),
        (Host::CopilotCli, servers(with("$TOKEN", copilot)), &public),
        (Host::Opencode, json!({"mcp": {"a": opencode}}).to_string(), &full),
        (Host::Codex, codex, &with_port),
        (Host::Goose, goose, &full),
    ] {
        let entry = entry(host, text);
        let read = http(&entry);
        assert_eq!(read.url.as_str(), url, "{host}");
        assert_eq!(read.headers, map([("Authorization", "Bearer t0ken")]), "{host}");
        assert_eq!((&json!(read.oauth), read.oauth_disabled), (oauth, false), "{host}");
    }

    let own = json!({
        "assumePkce": true, "acceptIssuer": "i", "resource": false, "parameters": {"a": "b"},
        "offlineAccess": false, "redirectUri": "http://127.0.0.1:0/back",
    });
    assert_eq!(json!(http(&read(json!({"url": url, "oauth": own}))).oauth), own);
    for off in [json!(false), json!({"enabled": false})] {
        assert!(http(&read(json!({"url": url, "oauth": off}))).oauth_disabled);
    }
}

#[test]
fn a_command_line_is_split_and_a_path_with_a_space_is_not() {
    for (command, expected) in [
        ("npx -y  @a/b", &["npx", "-y", "@a/b"][..]),
        (r#"uv run "a b" 'c "d"' '' --x="1 2""#, &["uv", "run", "a b", "c \"d\"", "", "--x=1 2"]),
        (r#""C:\Program Files\a.exe" C:\b"#, &[r"C:\Program Files\a.exe", r"C:\b"]),
        (r"C:\Program Files\a.exe", &[r"C:\Program Files\a.exe"]),
        ("/no/such place/it's here", &["/no/such place/it's here"]),
        ("a ${TRICKY} ${MCP_DIAL_UNSET:-x y} '|'", &["a", "${TOKEN} $(id)", "x y", "|"]),
        ("${TRICKY}", &["${TOKEN} $(id)"]),
    ] {
        let entry = read(json!({"command": command}));
        let read = stdio(&entry);
        assert_eq!(Vec::from_iter([&read.command].into_iter().chain(&read.args)), expected);
    }
}

#[test]
fn other_keys_stay_reachable_and_approvals_filter_nothing() {
    let a =
        json!({"command": "a", "autoApprove": ["read"], "mine": {"x": "${TOKEN}"}, "timeout": 5});
    let config = Config::parse(&json!({"mcpServers": {"a": a}, "theme": 1}).to_string()).unwrap();
    let options = config.servers["a"].options().unwrap();
    assert_eq!(json!(options.extra), json!({"autoApprove": ["read"], "mine": {"x": "${TOKEN}"}}));
    assert!(options.allows_tool("write"));
    assert_eq!((json!(config.extra), config.host), (json!({"theme": 1}), None));
}

#[test]
fn an_empty_list_of_tools_means_what_it_does_in_its_host() {
    let allows = |entry: Entry| entry.options().unwrap().allows_tool("t");
    assert!(!allows(read(json!({"command": "a", "includeTools": []}))));
    assert!(!allows(read(json!({"command": "a", "tools": []}))));
    assert!(allows(read(json!({"command": "a", "tools": ["*"]}))));
    assert!(allows(entry(Host::Cursor, servers(json!({"command": "a", "tools": []})))));
    assert!(allows(entry(Host::Goose, "extensions: {a: {cmd: a, available_tools: []}}")));
}

#[test]
fn content_names_the_host_where_the_path_does_not() {
    for (file, host) in [
        (json!({"context_servers": {"a": {"command": "a"}}}), Host::Zed),
        (json!({"mcp": {"a": {"type": "local", "command": ["a"]}}}), Host::Opencode),
        (json!({"mcpServers": {"a": {"command": "a", "trust": true}}}), Host::GeminiCli),
        (json!({"mcpServers": {"a": {"command": "a", "tools": ["*"]}}}), Host::CopilotCli),
    ] {
        let config = Config::parse(&file.to_string()).unwrap();
        assert_eq!((config.host, &*stdio(&config.servers["a"]).command), (Some(host), "a"));
    }
}

#[test]
fn claude_codes_allow_list_goes_by_name_command_or_url() {
    let file = json!({
        "allowedMcpServers": [{"serverName": "a"}, {"serverName": "d"}, {"serverUrl": "https://*.corp/*"}],
        "mcpServers": {
            "a": {"command": "a"}, "b": {"command": "b"},
            "c": {"url": "https://x.corp/mcp"}, "d": {"url": "https://example.com/mcp"},
        },
    });
    let servers = parse(Host::ClaudeCode, &file.to_string()).unwrap().servers;
    let on = servers.iter().filter(|(_, entry)| !matches!(entry, Entry::Disabled));
    assert_eq!(Vec::from_iter(on.map(|(name, _)| name)), ["a", "c"]);
}

#[test]
fn a_discovered_file_is_read_for_its_folders_and_broken_settings_are_not_ignored() {
    let (home, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let [user, own] = [&home, &project].map(|folder| {
        fs::create_dir(folder.path().join(".gemini")).unwrap();
        folder.path().join(".gemini").join("settings.json")
    });
    fs::write(&user, servers(json!({"command": "a"}))).unwrap();
    fs::write(&own, r#"{"theme": "dark"}"#).unwrap();
    let files = Loader::new().home(&home).project(&project).discover();
    let found = Vec::from_iter(files.iter().map(|file| (&file.path, file.host, file.scope)));
    assert_eq!(
        found,
        [(&user, Host::GeminiCli, Scope::User), (&own, Host::GeminiCli, Scope::Project)]
    );
    assert_eq!(stdio(&files[0].load().unwrap().servers["a"]).cwd.as_deref(), Some(project.path()));
    assert!(files[1].load().unwrap().servers.is_empty());

    fs::write(&own, r#"{"mcp": {"excluded": "a"}}"#).unwrap();
    let message = mistake(&files[0].load().unwrap().servers["a"]);
    assert_eq!(
        message,
        format!("{}:1: server \"a\": `mcp.excluded`: expected an array", own.display())
    );
    fs::write(&own, "{").unwrap();
    assert!(files[0].load().unwrap_err().to_string().starts_with(own.to_str().unwrap()));
}

#[test]
fn a_project_can_switch_the_users_tools_off_but_not_on() {
    let (home, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let user = home.path().join(".config/opencode/opencode.json");
    fs::create_dir_all(user.parent().unwrap()).unwrap();
    let a = json!({"type": "local", "command": ["a"]});
    fs::write(&user, json!({"mcp": {"a": a}, "tools": {"a_x": false}}).to_string()).unwrap();
    let own = json!({"tools": {"a_x": true, "a_y": false}});
    fs::write(project.path().join("opencode.json"), own.to_string()).unwrap();
    let config = Loader::new().home(&home).project(&project).load(user).unwrap();
    let options = config.servers["a"].options().unwrap();
    assert_eq!(["x", "y", "z"].map(|tool| options.allows_tool(tool)), [false, false, true]);
}

#[test]
fn a_server_may_have_the_name_of_a_setting() {
    let file = json!({"a": {"enabled": false}, "mcpServers": {"a": {"command": "a"}}});
    assert_eq!(stdio(&entry(Host::GeminiCli, file)).command, "a");
}

#[test]
fn toml_and_yaml_as_editors_leave_them() {
    let toml = "\u{feff}# mine\r\n[mcp_servers.\"a\"]\r\ncommand = 'C:\\a.exe' # it\r\nargs = [\r\n 'x',\r\n 1.10,\r\n]";
    let yaml = "\u{feff}---\r\nbase: &base {cmd: C:\\a.exe, args: [no]}\r\nextensions:\r\n  a: # it\r\n    <<: *base\r\n    args: ['x', 1.10]\r\n";
    for entry in [entry(Host::Codex, toml), entry(Host::Goose, yaml)] {
        assert_eq!(
            (&*stdio(&entry).command, &*stdio(&entry).args.join(" ")),
            (r"C:\a.exe", "x 1.10")
        );
    }
    for host in [Host::Codex, Host::Goose] {
        assert!(parse(host, "# nothing yet\n").unwrap().servers.is_empty());
    }
}

#[test]
fn a_mistake_in_toml_or_yaml_names_its_line_and_keeps_secrets() {
    let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9));
    let aliases = String::from("a0: &a0 x\n") + &String::from_iter((0..20).map(level));
    for (host, text, expected) in [
        (Host::Codex, "a = 1\nkey = s3cret-value", "configuration:2: "),
        (Host::Codex, &format!("a = {}", "[".repeat(100_000)), "configuration:1: "),
        (Host::Goose, "a: 1\nkey: s3cret-value: b", "configuration:2:"),
        (Host::Goose, "a: 1\n---\nb: 2", "configuration:2: expected one document"),
        (Host::Goose, "mcpServers: {a: {cmd: a}}", "expected an object with `extensions`"),
        (Host::ClaudeDesktop, r#"{"mcpservers": {}}"#, "expected an object with `mcpServers`"),
        (Host::Goose, "- a", "expected an object with `extensions`"),
        (Host::Goose, &"- ".repeat(100_000), "nested more than"),
        (Host::Goose, &aliases, "aliases copy more than"),
    ] {
        let message = parse(host, text).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("s3cret"), "{message}");
    }
    let message = mistake(&entry(Host::Codex, "[mcp_servers.a]\ncommand = 'a'\nargs = 'b'"));
    assert_eq!(message, "configuration:3: server \"a\": `args`: expected an array");
    let message =
        mistake(&entry(Host::Goose, "extensions:\n a:\n  cmd: a\n  env_keys: [MCP_DIAL_UNSET]"));
    assert_eq!(message, "configuration:4: server \"a\": `env_keys[0]`: MCP_DIAL_UNSET is not set");
}
