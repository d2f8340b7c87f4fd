//! A child's environment, its standard error and its end.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use mcp_dial::{Client, ErrorKind, Stdio};

use crate::peer::*;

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

#[test]
fn a_child_inherits_where_the_trusted_certificates_lie() {
    const NAME: &str = "NODE_EXTRA_CA_CERTS";
    if std::env::var(NAME).as_deref() != Ok("/company.pem") {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let again = again.arg("a_child_inherits_where").env(NAME, "/company.pem").output().unwrap();
        return assert!(again.status.success(), "{}", String::from_utf8_lossy(&again.stdout));
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (child, lines) = script(&format!("echo ${NAME} >&2; cat"));
        let _client = started(child).await;
        assert_eq!(next_line(&lines).await, "/company.pem");
    });
}
