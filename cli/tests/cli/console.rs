//! Prompts, progress, colour and the shell, through a pseudo-terminal.

use mcp_dial::json;
use mcp_dial::server::{ToolCall, json_result};
use nix::sys::signal::Signal;
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::fixture::Fixture;
use crate::user::{User, has};

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";
const PROMPT: &str = "mcp> ";
const ERAS: [&str; 2] = ["2026-07-28", "2025-11-25"];

#[test]
fn a_form_is_filled_in() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    for era in ERAS {
        let mut call = user.on_terminal(&format!("call {url} book --protocol {era}"));
        call.stdout.expect("Who is it for?");
        call.answer("Your name", "\n");
        call.answer("needs an answer", "Ada\n");
        call.answer("[2]: ", "many\n");
        call.answer("must be a number", "0\n");
        call.answer("must be at least 1", "\n");
        call.answer("2. Aisle", "2\n");
        call.answer("with commas", "cake, 1\n");
        call.answer("y/n", "n\n");
        call.answer("Send?", "\n");
        let sent =
            r#"accept {"dog":false,"extras":["cake","tea"],"people":2,"seat":"a","who":"Ada"}"#;
        has(&call.wait().ok(), sent);
    }
}

#[test]
fn a_question_is_declined_dismissed_or_never_asked() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    for (answer, action) in [("y\n", "accept"), ("n\n", "decline"), (CTRL_D, "cancel")] {
        let mut call = user.on_terminal(&format!("call {url} pay"));
        call.stdout.expect("https://pay.example/1");
        call.answer("[Y/n]", answer);
        has(&call.wait().ok(), &format!("paid: {action}"));
    }
    user.run(&format!("call {url} book")).fails(5, "on a terminal only");
}

#[test]
fn progress_and_logs_show_until_ctrl_c_cancels_at_the_server() {
    let (user, fixture) = (User::new(), Fixture::start());
    for era in ERAS {
        let mut call = user.on_terminal(&format!("call {} hang --protocol {era}", fixture.url));
        call.stdout.expect("warming up");
        has(&call.stdout.expect("1/4 sorting"), "█░");
        fixture.expect_hanging(1);
        call.send(CTRL_C);
        let ended = call.wait();
        assert!(ended.code == Some(130) && !ended.stdout.contains("a detail"), "{ended:?}");
        fixture.expect_hanging(0);
    }
}

#[test]
fn colour_is_ours_alone() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    has(&user.on_terminal(&format!("tools {url}")).wait().ok(), "\x1b[1mgreet");
    let (plain, _) = user.on_terminal_with(&[("NO_COLOR", "1")], &format!("tools {url}"));
    assert!(!plain.wait().ok().contains('\x1b'));
    for line in ["call hostile", "tools hostile", "call hostile --json", "call hostile -v"] {
        let shown = user.on_terminal(&format!("{line} {url}")).wait().ok();
        has(&shown, "title");
        for sequence in ["\x1b]", "\x1b[2J", "\u{9b}", "\x07", "d\re"] {
            assert!(!shown.contains(sequence), "{sequence:?} in {shown:?}");
        }
    }
}

#[test]
fn the_shell_completes_and_remembers_on_one_connection() {
    let (user, fixture) = (User::new(), Fixture::start());
    let schema = json!({"type": "object", "properties": {"pin": {"writeOnly": true}}});
    let mirror = async |call: ToolCall| Ok(json_result(call.arguments()));
    fixture.server.add_tool_fn("unlock", "Unlocks.", schema, mirror).unwrap();
    let line = format!("shell -- sh -c \"echo >> starts; exec {}\"", fixture.program());
    let mut shell = user.on_terminal(&line);
    shell.answer(PROMPT, "cal\tgre\tna\t'Ada L'\r");
    shell.stdout.expect("Hello, Ada L!");
    shell.answer(PROMPT, "mirr\tcol\tg\t\r");
    shell.stdout.expect(r#"{"colour":"green"}"#);
    shell.answer(PROMPT, "rea\tnotes://t\t\r");
    shell.stdout.expect("eggs");
    shell.answer(PROMPT, "gret\r");
    shell.stdout.expect("did you mean `greet`?");
    shell.answer(PROMPT, "greet {\"name\": \"Bo {x}\"}\r");
    shell.stdout.expect("Hello, Bo {x}!");
    shell.answer(PROMPT, " greet name=unkept\r");
    shell.stdout.expect("Hello, unkept!");
    for line in ["mirror '{\"DB_Password\": \"unkept\"}'\r", "unlock pin=unkept\r"] {
        shell.answer(PROMPT, line);
        shell.stdout.expect(":\"unkept\"}");
    }
    shell.answer(PROMPT, CTRL_D);
    shell.wait().ok();
    assert_eq!(user.read("starts"), "\n");
    assert!(!user.read("../.mcp-dial/history").contains("unkept"));

    let mut shell = user.on_terminal(&format!("shell {}", fixture.url));
    shell.answer(PROMPT, &format!("{UP}\r"));
    shell.stdout.expect("Hello, Bo {x}!");
    shell.answer(PROMPT, "exit\r");
    shell.wait().ok();
}

#[test]
fn ctrl_c_in_the_shell_cancels_only_the_line() {
    let (user, fixture) = (User::new(), Fixture::start());
    let (mut shell, terminal) = user.on_terminal_with(&[], &format!("shell {}", fixture.url));
    shell.answer(PROMPT, "hang\r");
    shell.answer("sorting", CTRL_C);
    fixture.expect_hanging(0);
    shell.answer(PROMPT, "book\r");
    shell.answer("Your name", CTRL_C);
    shell.answer(PROMPT, "pay\r");
    shell.answer("[Y/n]", "y\n");
    shell.stdout.expect("paid: accept");
    shell.stdout.expect(PROMPT);

    let echoes = || tcgetattr(&terminal).unwrap().local_flags.contains(LocalFlags::ECHO);
    assert!(!echoes());
    shell.signal(Signal::SIGTERM);
    assert_eq!(shell.wait().code, Some(143));
    assert!(echoes());
}

#[test]
fn a_script_runs_up_to_its_first_failure() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    let script = "\u{feff}# a comment\r\n\r\ngreet name=Ada\r\nfail\r\ngreet name=Bo\r\n";
    let ended = user.pipe(script, &format!("shell {url}")).fails(1, "out of paper");
    assert_eq!(ended.stdout, "Hello, Ada!\n");
}
