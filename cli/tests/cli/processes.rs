use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::fixture::Fixture;
use crate::user::{HANDSHAKE, Running, User, has, until};

/// A server that starts a helper, and outstays both the end of its input and SIGTERM.
fn stubborn(fixture: &Fixture) -> String {
    let start = "trap '' TERM; sleep 100 & echo $$ $! > pids";
    format!("-- sh -c \"{start}; {}; sleep 100\"", fixture.program())
}

fn expect_all_gone(user: &User) {
    let pids = user.read("pids");
    assert!(!pids.is_empty());
    for pid in pids.split_whitespace() {
        let is_zombie =
            || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| it.contains(") Z "));
        until("the child is gone", || {
            kill(Pid::from_raw(pid.parse().unwrap()), None).is_err() || is_zombie()
        });
    }
}

#[test]
fn a_signal_cancels_the_call_and_ends_every_child() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let (user, fixture) = (User::new(), Fixture::start());
        let call = user.start(&format!("call hang {}", stubborn(&fixture)));
        fixture.expect_hanging(1);
        call.signal(signal);
        assert_eq!(call.wait().code, Some(128 + signal as i32));
        fixture.expect_hanging(0);
        expect_all_gone(&user);
    }
}

#[test]
fn no_child_outlives_a_gateway_or_a_start_that_hangs() {
    let (user, fixture) = (User::new(), Fixture::start());
    let mut serve = user.start(&format!("serve --http 0 {}", stubborn(&fixture)));
    serve.stdout.expect("\n");
    serve.signal(Signal::SIGTERM);
    assert_eq!(serve.wait().code, Some(143));
    expect_all_gone(&user);

    for command in ["tools", "serve", "shell"] {
        let user = User::new();
        let mut running =
            user.start(&format!("{command} -- sh -c 'echo $$ > pids; exec sleep 100'"));
        if command == "serve" {
            running.send(HANDSHAKE);
        }
        until("the child starts", || !user.read("pids").is_empty());
        running.signal(Signal::SIGINT);
        assert_eq!(running.wait().code, Some(130));
        expect_all_gone(&user);
    }
}

#[test]
fn a_typed_command_gets_the_environment_and_the_variables_given() {
    let (user, fixture) = (User::new(), Fixture::start());
    let server = format!("sh -c \"echo $A $B > seen; exec {}\"", fixture.program());
    Running::start(user.command(&format!("info --env B=x=y -- {server}")).env("A", "a")).end().ok();
    assert_eq!(user.read("seen"), "a x=y\n");
}

#[test]
fn a_timeout_quotes_the_prompt_of_a_program_that_is_starting() {
    let (user, script) = (User::new(), "printf 'Sign in: '; cat >/dev/null");
    let config =
        mcp_dial::json!({"mcpServers": {"slow": {"command": "sh", "args": ["-c", script]}}});
    user.write("slow.json", config.to_string());
    let commands = ["tools slow", "tools", "doctor slow", "servers"];
    for running in commands.map(|it| user.start(&format!("{it} --config slow.json --timeout 3s"))) {
        let ended = running.end();
        has(&(ended.stdout + &ended.stderr), "Sign in:");
    }
}

#[test]
fn a_stored_file_is_the_owners_alone_and_a_link_to_it_stays_a_link() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let user = User::new();
    user.write(".mcp.json", r#"{"mcpServers": {"a": {"command": "true"}}}"#);
    let link = user.path("../.mcp-dial/trusted.json");
    fs::create_dir(link.parent().unwrap()).unwrap();
    // Neither the link's target nor its folder exists yet.
    symlink("../dotfiles/trusted.json", &link).unwrap();
    for _ in 0..2 {
        user.run("trust").ok();
        assert!(link.is_symlink());
        has(&user.read("../dotfiles/trusted.json"), ".mcp.json");
    }
    let mode = |name| fs::metadata(user.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("../dotfiles"), mode("../dotfiles/trusted.json")), (0o700, 0o600));
    assert_eq!(fs::read_dir(user.path("../dotfiles")).unwrap().count(), 1);
}
