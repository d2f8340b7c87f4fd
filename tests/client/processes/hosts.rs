//! Tests in which this binary runs again as the host, to end abruptly, to have a terminal, or to
//! have an environment of its own.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use super::*;

const ROLE: &str = "MCP_DIAL_TEST_ROLE";

fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// The arguments that run the current test alone. A test's thread bears its name.
fn this_test() -> [String; 3] {
    [std::thread::current().name().unwrap().into(), "--exact".into(), "--nocapture".into()]
}

fn host(role: &str) -> Command {
    // If the tests are a script's background job, they have inherited that SIGINT is ignored.
    let mut command = Command::new("/usr/bin/perl");
    command.args(["-e", "$SIG{INT} = 'DEFAULT'; exec { $ARGV[0] } @ARGV"]);
    command.arg(std::env::current_exe().unwrap()).args(this_test()).env(ROLE, role);
    command
}

#[track_caller]
fn passes(host: &mut Command) {
    let output = host.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

fn passes_on_a_terminal() {
    let (mut pty, pts) = pty_process::blocking::open().unwrap();
    let command = pty_process::blocking::Command::new(std::env::current_exe().unwrap());
    let mut host =
        command.args(this_test()).env(ROLE, "host").env("TERM", "dumb").spawn(pts).unwrap();
    let mut report = Vec::new();
    let _ = pty.read_to_end(&mut report);
    let report = String::from_utf8_lossy(&report);
    assert!(host.wait().unwrap().success() && report.contains(" 1 passed"), "{report}");
}

fn write_program(path: &Path, script: &str) {
    // Written by another process, or a child that a parallel test starts could keep it busy.
    let mut write = Command::new("sh");
    write.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0""#]).arg(path).arg(script);
    assert!(write.status().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn no_process_outlives_its_host_however_that_ends() {
    // It notes the end of its input and SIGTERM, and outstays both, as do its two helpers.
    let server = format!(
        "trap '' TERM; sleep 60 & helper=$!; {DETACH}; trap 'echo term >>heard' TERM
         echo $$ $helper $! $(pgrep -P $PPID) >pids; echo up >&2
         cat; echo eof >>heard; sleep 60 & wait; wait"
    );
    if let Some(ending) = role() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (child, lines) = script(&server);
        let child = child.shutdown_timeout(Duration::from_secs(5));
        let start = || runtime.block_on(started(child));
        let _client = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
        lines.recv().unwrap();
        // The end of the thread that started it has not ended it.
        std::thread::sleep(Duration::from_millis(300));
        assert!(!Path::new("heard").exists());
        fs::write("ready", "").unwrap();
        return match &*ending {
            "abort" => std::process::abort(),
            "exit" => std::process::exit(3),
            "return" => drop(runtime),
            _ => std::thread::sleep(Duration::from_secs(60)),
        };
    }

    let check = |(ending, mut host): (&str, Command)| {
        let dir = tempfile::tempdir().unwrap();
        let quiet = std::process::Stdio::null;
        host.current_dir(&dir).process_group(0).stdout(quiet()).stderr(quiet());
        let mut host = host.spawn().unwrap();
        wait_until(|| dir.path().join("ready").exists());
        if ["INT", "TERM", "KILL"].contains(&ending) {
            // To the whole group, as a terminal sends Ctrl-C.
            assert!(shell(&format!("kill -{ending} -{}", host.id())).status.success());
        }
        assert_eq!(host.wait().unwrap().success(), ending == "return");
        let ended = Instant::now();
        // The host's own children include the watchdog.
        let pids = fs::read_to_string(dir.path().join("pids")).unwrap();
        assert_eq!(pids.split_whitespace().count(), 5, "{pids}");
        wait_until(|| !pids.split_whitespace().any(is_running));
        // It takes 4 s, and a busy machine gets as long again.
        assert!(ended.elapsed() < Duration::from_secs(8), "{ending}: {:?}", ended.elapsed());
        assert_eq!(
            fs::read_to_string(dir.path().join("heard")).unwrap(),
            "eof\nterm\n",
            "{ending}"
        );
    };
    let hosts = ["INT", "TERM", "KILL", "abort", "exit", "return"].map(|it| (it, host(it)));
    std::thread::scope(|scope| hosts.map(|host| drop(scope.spawn(move || check(host)))));
}

#[tokio::test]
async fn a_server_that_ends_in_good_order_with_its_host_keeps_its_browser() {
    if role().is_some() {
        let (child, lines) = script(&format!("{DETACH}; echo $! $(pgrep -P $PPID) >&2; cat"));
        let _client = started(child.shutdown_timeout(Duration::from_secs(20))).await;
        eprintln!("{}", next_line(&lines).await);
        std::process::exit(0);
    }
    let pids = String::from_utf8(host("host").output().unwrap().stderr).unwrap();
    let (browser, others) = pids.split_once(' ').unwrap();
    wait_until(|| !others.split_whitespace().any(is_running));
    assert_alive_and_end(browser);
}

#[tokio::test]
async fn on_a_terminal_an_interactive_shell_works_and_a_prompt_fails_at_once() {
    if role().is_none() {
        return passes_on_a_terminal();
    }
    assert!(fs::File::open("/dev/tty").is_ok());
    // A callback makes the client start the session in another way.
    for has_callback in [false, true] {
        let child = |args: &[&str]| match Stdio::command("bash").args(args) {
            child if has_callback => child.configure_command(|it| _ = it.process_group(0)),
            child => child,
        };
        let peer = Peer::start(Wire::Stdio, Era::Modern).await;
        let relay = child(&["--norc", "-ic", r#""$0" --exact peer::wires::relay --ignored; :"#]);
        let relay = relay.arg(std::env::current_exe().unwrap());
        let client = Client::connect(relay.env("MCP_DIAL_RELAY_TO", &peer.address));
        let client = soon(client).await.unwrap();
        peer.assert_serves(&client).await;
        soon(client.close()).await.unwrap();

        let outcome = soon(Client::connect(child(&["-c", "read password </dev/tty"]))).await;
        assert_fails(outcome, ErrorKind::ConnectionLost, "/dev/tty");

        let client =
            started(child(&["-c", "exec sleep 60"]).shutdown_timeout(Duration::ZERO)).await;
        let id = client.transport::<Stdio>().unwrap().process_id().unwrap().to_string();
        soon(client.close()).await.unwrap();
        wait_until(|| !is_running(&id));
    }
    let outcome = Client::connect(Stdio::command("no-such-server")).await;
    assert_fails(outcome, ErrorKind::Connect, "install it");
}

/// A fork marks all of the host's memory as copy-on-write, so that each page faults again.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn starting_a_child_does_not_fork_the_host() {
    if role().is_none() {
        passes(&mut host("host"));
        return passes_on_a_terminal();
    }
    let faults = || -> u64 {
        let stat = fs::read_to_string("/proc/thread-self/stat").unwrap();
        stat.rsplit_once(") ").unwrap().1.split(' ').nth(7).unwrap().parse().unwrap()
    };
    let mut memory = vec![1_u8; 64 << 20];
    for program in ["cat", "/bin/cat", "./cat"] {
        let _client = started(Stdio::command(program).current_dir("/bin")).await;
        let before = faults();
        memory.iter_mut().step_by(4096).for_each(|byte| *std::hint::black_box(byte) += 1);
        assert!(faults() - before < 16, "{program}");
    }
}

#[tokio::test]
async fn a_child_inherits_a_proxy_and_its_certificates_but_does_not_leak_the_password() {
    if role().is_none() {
        let variables = [
            ("NODE_EXTRA_CA_CERTS", "/company.pem"),
            ("HTTPS_PROXY", "http://ada:s3cret%21pw@127.0.0.1:3128"),
            ("http_proxy", "ada:pw@127.0.0.1:3129"),
            ("all_proxy", "socks5://127.0.0.1:1080"),
            ("NO_PROXY", "intranet.test"),
        ];
        return passes(host("host").envs(variables));
    }
    let print =
        "echo $NODE_EXTRA_CA_CERTS $HTTPS_PROXY $http_proxy $all_proxy $NO_PROXY 's3cret!pw' >&2";
    for inherit in [false, true] {
        let (child, lines) = script(print);
        let outcome = soon(Client::connect(child.inherit_env(inherit))).await;
        let shown = "/company.pem http://[redacted]@127.0.0.1:3128 [redacted]@127.0.0.1:3129 \
                     socks5://127.0.0.1:1080 intranet.test [redacted]";
        assert_fails(outcome, ErrorKind::ConnectionLost, shown);
        assert!(next_line(&lines).await.contains("http://[redacted]@"));
    }

    // A proxy that is given replaces the inherited one in both spellings.
    let (child, lines) = script(r#"echo "$http_proxy|$HTTP_PROXY" >&2; cat"#);
    let _client = started(child.env("HTTP_PROXY", "127.0.0.1:8")).await;
    assert_eq!(next_line(&lines).await, "|127.0.0.1:8");
}

#[tokio::test]
async fn the_login_shells_path_is_asked_for_once() {
    let connect = || Client::connect(Stdio::command("installed-by-user"));
    if role().is_some() {
        assert_fails(connect().await, ErrorKind::Connect, "`Stdio::use_login_shell_path`");
        Stdio::use_login_shell_path();
        let (first, second) = tokio::join!(connect(), connect());
        for outcome in [first, second] {
            // It is found, and so is what it runs, on the shell's PATH and on ours.
            assert_fails(outcome, ErrorKind::ConnectionLost, "helper ran\n    ours ran");
        }
        let own_path = Stdio::command("installed-by-user").env("PATH", "/nowhere");
        return drop(assert_fails(Client::connect(own_path).await, ErrorKind::Connect, "install"));
    }
    let home = tempfile::tempdir().unwrap();
    let (tools, ours) = (home.path().join("my tools"), home.path().join("ours"));
    fs::create_dir(&tools).and_then(|()| fs::create_dir(&ours)).unwrap();
    write_program(&tools.join("installed-by-user"), "helper; ours");
    write_program(&tools.join("helper"), "echo helper ran >&2");
    write_program(&ours.join("ours"), "echo ours ran >&2");
    // It greets, asks a question and leaves an agent running, as real ones do.
    let profile = r#"echo >>~/asked; printf Welcome; read answer; sleep 30 &
                     case $- in *i*) PATH="$HOME/my tools:/usr/bin:/bin" ;; esac"#;
    fs::write(home.path().join(".bash_profile"), profile).unwrap();
    passes(host("host").env("HOME", home.path()).env("SHELL", "/bin/bash").env("PATH", ours));
    assert_eq!(fs::read_to_string(home.path().join("asked")).unwrap(), "\n");
}

#[tokio::test(start_paused = true)]
async fn a_login_shell_that_hangs_is_given_up_and_named() {
    if role().is_some() {
        Stdio::use_login_shell_path();
        let builder = Client::builder().request_timeout(Duration::from_secs(1));
        let outcome = builder.connect(Stdio::command("no-such-server")).await;
        assert_fails(outcome, ErrorKind::Connect, "stuck gave no PATH: no answer within 10s");
        return drop(started(Stdio::command("cat")).await);
    }
    let dir = tempfile::tempdir().unwrap();
    write_program(&dir.path().join("stuck"), "exec sleep 60");
    passes(host("host").env("SHELL", dir.path().join("stuck")));
}
