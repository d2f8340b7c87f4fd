use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::fixture::Fixture;
use crate::user::{Running, User, until};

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
        let running = user.start(&format!("{command} -- sh -c 'echo $$ > pids; exec sleep 100'"));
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
