//! A child's environment, its standard error and its end.

mod hosts;

use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use mcp_dial::{Client, ErrorKind, Stdio};

use crate::peer::*;

/// Starts a browser in a session of its own, and waits until it is there. `$!` is its id.
const DETACH: &str = r#"perl -MPOSIX -e 'setsid; exec qw(sleep 60)' >/dev/null 2>&1 &
                        until [ $(ps -o pgid= -p $!) = $! ]; do sleep 0.05; done"#;

fn shell(script: &str) -> std::process::Output {
    std::process::Command::new("sh").args(["-c", script]).output().unwrap()
}

/// A zombie has ended, and only waits for somebody to notice.
fn is_running(id: &str) -> bool {
    let state = shell(&format!("ps -o state= -p {id}")).stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[track_caller]
fn assert_alive_and_end(id: &str) {
    std::thread::sleep(Duration::from_millis(200));
    assert!(is_running(id));
    shell(&format!("kill {id}"));
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(30), "the condition never held");
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// A shell script, and the lines of its standard error.
fn script(script: &str) -> (Stdio, Receiver<String>) {
    let (lines, heard) = channel();
    let child = Stdio::command("sh").args(["-c", script]).shutdown_timeout(Duration::from_secs(1));
    (child.on_stderr(move |line| drop(lines.send(line.to_owned()))), heard)
}

async fn started(child: Stdio) -> Client {
    let client = Client::new(child);
    client.start().await.unwrap();
    client
}

async fn next_line(lines: &Receiver<String>) -> String {
    let line = std::cell::OnceCell::new();
    until(|| lines.try_recv().is_ok_and(|next| line.set(next).is_ok())).await;
    line.into_inner().unwrap()
}

#[tokio::test]
async fn a_child_gets_its_arguments_as_text_and_few_variables() {
    // Cargo sets this one for the tests.
    let ours = std::env::var("CARGO_PKG_NAME").unwrap();
    for (inherit, inherited) in [(false, ""), (true, ours.as_str())] {
        let (child, lines) = script(r#"echo "$0|$GIVEN|$CARGO_PKG_NAME|${PATH:+path}" >&2; cat"#);
        let _client = started(child.arg("$HOME; *").env("GIVEN", "yes").inherit_env(inherit)).await;
        assert_eq!(next_line(&lines).await, format!("$HOME; *|yes|{inherited}|path"));
    }
}

#[tokio::test]
async fn a_name_is_looked_up_on_the_childs_path_before_it_starts() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().canonicalize().unwrap();
    for folder in ["plain", "bin"] {
        std::fs::create_dir(root.join(folder)).unwrap();
    }
    std::fs::write(root.join("plain/sh"), "not a program").unwrap();
    std::os::unix::fs::symlink("/bin/sh", root.join("bin/sh")).unwrap();
    for path in [format!("{0}/plain:{0}/bin:/bin", root.display()), "none:plain:bin:/bin".into()] {
        let (child, lines) = script(r#"echo "$0" >&2; read end"#);
        let child = child.env("PATH", "/bin").env("PATH", path).current_dir(&root);
        let _client = started(child).await;
        assert_eq!(next_line(&lines).await, root.join("bin/sh").to_str().unwrap());
    }

    let outcome = Client::connect(Stdio::command("sh").env("PATH", root.join("plain"))).await;
    assert_fails(outcome, ErrorKind::Connect, "Permission denied");
}

#[tokio::test]
async fn a_flood_on_stderr_is_drained_and_its_end_reported_without_secrets() {
    let flood = r#"i=0; while [ $((i += 1)) -le 2000 ]; do printf '%0100d\n' 0; done >&2"#;
    let (child, _) = script(&format!(r#"{flood}; echo "bad key $KEY" >&2; exit 7"#));
    let outcome = soon(Client::connect(child.env("KEY", "key-5d20aa"))).await;
    let error = assert_fails(outcome, ErrorKind::ConnectionLost, "bad key [redacted]").to_string();
    assert!(error.contains("exit status: 7") && error.len() < 5000, "{error}");
}

#[tokio::test]
async fn closing_ends_the_input_and_then_terminates() {
    let (child, lines) = script(
        "trap 'echo term >&2' TERM; echo up >&2; cat; echo eof >&2; sleep 20 & wait; sleep 20",
    );
    let client = started(child).await;
    assert_eq!(next_line(&lines).await, "up");
    soon(client.close()).await.unwrap();
    assert_eq!(Vec::from_iter(lines.try_iter()), ["eof", "term"]);
}

#[tokio::test]
async fn a_stubborn_grandchild_ends_with_the_client() {
    for (launcher, closes) in [("wait", true), ("cat", true), ("wait", false)] {
        // The grandchild holds a named pipe open, so its end shows as the end of that pipe.
        let dir = tempfile::tempdir().unwrap();
        let tree = format!("trap '' TERM; mkfifo alive; sleep 25 >alive & echo up >&2; {launcher}");
        let (child, lines) = script(&tree);
        let client = started(child.current_dir(dir.path())).await;
        next_line(&lines).await;
        let mut alive = tokio::fs::File::open(dir.path().join("alive")).await.unwrap();
        if closes {
            soon(client.close()).await.unwrap();
        } else {
            drop(client);
        }
        assert_eq!(soon(tokio::io::copy(&mut alive, &mut tokio::io::sink())).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn a_death_is_noticed_while_a_grandchild_holds_the_pipes() {
    let (child, _) = script("sleep 25 & read request; exit 9");
    assert_fails(soon(Client::connect(child)).await, ErrorKind::ConnectionLost, "exit status: 9");
}

#[tokio::test]
async fn a_server_that_must_be_killed_takes_what_it_detached_with_it() {
    let servers = [
        // It ends on SIGTERM, or only on SIGKILL, like its browser.
        format!("{DETACH}; echo $! >&2; wait"),
        format!("trap '' TERM; {DETACH}; echo $! >&2; wait"),
        // The browser's parent goes at the end of the input, and the server stays.
        format!("({DETACH}; echo $! >&2; cat); sleep 60"),
        // The launcher goes at the end of the input, and the server behind it stays.
        format!("({DETACH}; echo $! >&2; wait) & cat"),
    ];
    let check = async |server: &String| {
        let (child, lines) = script(server);
        let client = started(child).await;
        let browser = next_line(&lines).await;
        assert!(is_running(&browser));
        soon(client.close()).await.unwrap();
        wait_until(|| !is_running(&browser));
    };
    futures::future::join_all(servers.iter().map(check)).await;
}

#[tokio::test]
async fn a_server_that_ends_in_good_order_keeps_what_it_detached() {
    // Its group is ended all the same.
    let (child, lines) =
        script(&format!("sleep 60 & helper=$!; {DETACH}; echo $helper $! >&2; cat"));
    let client = started(child.shutdown_timeout(Duration::from_secs(20))).await;
    let pids = next_line(&lines).await;
    let (helper, browser) = pids.split_once(' ').unwrap();
    soon(client.close()).await.unwrap();
    wait_until(|| !is_running(helper));
    assert_alive_and_end(browser);
}

#[tokio::test]
async fn a_timeout_at_startup_quotes_what_the_child_printed() {
    let prints = r#"echo "listening on port 80 with $KEY"; echo '{"jsonrpc":"2.0","method":"x"}'
                    printf 'Sign in\033[2J: '; printf 'Password: ' >&2; echo >"$0"; cat >/dev/null"#;
    let quote = "; its standard error ends with:\n    Password:\n\
                 its standard output ends with:\n    listening on port 80 with [redacted]\n    Sign in [2J:";
    let short = Duration::from_secs(1);
    for limits_the_call in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let child = script(prints).0.arg(dir.path().join("printed")).env("KEY", "key-5d20aa");
        let builder = Client::builder().legacy_protocol_only();
        let client =
            if limits_the_call { builder } else { builder.request_timeout(short) }.build(child);
        client.start().await.unwrap();
        until(|| dir.path().join("printed").exists()).await;
        let call = client.call_tool("work", ());
        let outcome = soon(if limits_the_call { call.timeout(short) } else { call }).await;
        let error = assert_fails(outcome, ErrorKind::Timeout, "no answer").to_string();
        assert!(error.ends_with(quote), "{error}");
    }
}

#[tokio::test]
async fn a_later_timeout_quotes_nothing() {
    // The relay's test harness prints a few lines as it starts.
    let (peer, client) = Peer::pair(Wire::Stdio, Era::Modern).await;
    peer.hold("tools/call");
    let outcome = client.call_tool("work", ()).timeout(Duration::from_millis(50)).await;
    let error = assert_fails(outcome, ErrorKind::Timeout, "no answer").to_string();
    assert!(!error.contains("ends with"), "{error}");
}
