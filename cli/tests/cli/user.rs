//! A user with a home and a project of their own, who runs the binary.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pty_process::blocking::Pty;
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcp-dial");

/// A host's first message. On stdio, `serve` starts no server until it has one.
pub const HANDSHAKE: &str = concat!(
    r#"{"jsonrpc": "2.0", "id": 0, "method": "initialize", "#,
    r#""params": {"protocolVersion": "2025-11-25", "capabilities": {}}}"#,
    "\n"
);

pub struct User(TempDir);

impl User {
    pub fn new() -> Self {
        let user = Self(TempDir::new().unwrap());
        fs::create_dir(user.path("")).unwrap();
        // In place of a browser.
        let opener = user.write("../bin/xdg-open", "#!/bin/sh\necho \"$1\" > \"$HOME/opened\"\n");
        fs::set_permissions(opener, fs::Permissions::from_mode(0o755)).unwrap();
        user
    }

    /// In the project. The home is `..`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("project").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn environment(&self) -> [(&str, String); 3] {
        let home = self.0.path().display();
        let path = format!("{home}/bin:{}", std::env::var("PATH").unwrap());
        [("HOME", home.to_string()), ("PATH", path), ("TERM", "xterm".into())]
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.environment()).current_dir(self.path(""));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `line` is split as by a shell.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    pub fn run(&self, line: &str) -> Ended {
        self.start(line).end()
    }

    pub fn pipe(&self, input: &str, line: &str) -> Ended {
        let mut running = self.start(line);
        running.send(input);
        running.end()
    }

    pub fn on_terminal(&self, line: &str) -> Running {
        self.on_terminal_with(&[], line).0
    }

    /// All of its output counts as stdout.
    pub fn on_terminal_with(&self, variables: &[(&str, &str)], line: &str) -> (Running, Pty) {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(pty_process::Size::new(40, 120)).unwrap();
        let command = pty_process::blocking::Command::new(BINARY).args(shlex::split(line).unwrap());
        let command = command.env_clear().envs(self.environment()).envs(variables.iter().copied());
        let child = command.current_dir(self.path("")).spawn(pts).unwrap();
        let end = || fs::File::from(std::os::fd::AsFd::as_fd(&pty).try_clone_to_owned().unwrap());
        let (stdin, stdout) = (Some(Box::new(end()) as _), Stream::of(end()));
        (Running { child, stdin, stdout, stderr: Stream::of(std::io::empty()) }, pty)
    }
}

pub struct Running {
    child: Child,
    stdin: Option<Box<dyn Write>>,
    pub stdout: Stream,
    pub stderr: Stream,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let stdin = child.stdin.take().map(|it| Box::new(it) as _);
        let stdout = child.stdout.take().map_or_else(|| Stream::of(std::io::empty()), Stream::of);
        Self { stdin, stdout, stderr: Stream::of(child.stderr.take().unwrap()), child }
    }

    pub fn send(&mut self, text: &str) {
        self.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn answer(&mut self, question: &str, answer: &str) {
        self.stdout.expect(question);
        self.send(answer);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Closes stdin, and waits.
    #[track_caller]
    pub fn end(mut self) -> Ended {
        self.stdin = None;
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        until("the program ends", || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code();
        Ended { code, stdout: self.stdout.whole(), stderr: self.stderr.whole() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Stream {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
    seen: usize,
}

impl Stream {
    fn of(mut source: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let (shared, mut buffer) = (bytes.clone(), [0; 4096]);
        let reader = thread::spawn(move || {
            while let Ok(count @ 1..) = source.read(&mut buffer) {
                shared.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { bytes, reader: Some(reader), seen: 0 }
    }

    /// Waits for `text`, and returns what came between the last one and this.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let came = holds_soon(|| self.text()[self.seen..].contains(text));
        assert!(came, "expected {text:?} in {:?}", &self.text()[self.seen..]);
        let before = self.text()[self.seen..].split(text).next().unwrap().to_owned();
        self.seen += before.len() + text.len();
        before
    }

    fn whole(&mut self) -> String {
        self.reader.take().unwrap().join().unwrap();
        self.text()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(self, code: i32, saying: &str) -> Self {
        assert!(self.code == Some(code) && self.stderr.contains(saying), "{self:#?}");
        self
    }
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_soon(condition), "gave up waiting until {what}");
}

fn holds_soon(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(45);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}
