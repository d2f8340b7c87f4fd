//! A server that a test can connect to, kill and start again.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use mcp_dial::{Client, ClientBuilder, Stdio};
use tempfile::TempDir;
use tokio::net::{TcpSocket, TcpStream};
use tokio::process::{Child, Command};

use super::programs::Program;
use super::{PATIENCE, eventually, host};

/// A loopback port that no other test is given, even while its server is down. The socket never
/// listens, and Linux lets a server that also sets `SO_REUSEADDR` bind beside it.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}

pub struct Server {
    program: Program,
    port: Port,
    /// The process of an HTTP server. That of a stdio server belongs to its client.
    process: Option<Child>,
    folder: TempDir,
}

impl Server {
    pub async fn start(program: Program) -> Self {
        Self::start_on(Port::reserve(), program).await
    }

    pub async fn start_on(port: Port, program: Program) -> Self {
        let mut server = Self { program, port, process: None, folder: TempDir::new().unwrap() };
        server.listen().await;
        server
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> Option<String> {
        Some(format!("http://{}{}", self.address(), self.program.path?))
    }

    /// Connects a client that answers requests for input.
    pub async fn connect(&self) -> Client {
        self.connect_with(host()).await
    }

    pub async fn connect_with(&self, builder: ClientBuilder) -> Client {
        // A busy machine can start a server so slowly that the probe's default timeout passes.
        let builder = builder.discover_timeout(PATIENCE);
        match self.url() {
            Some(url) => builder.connect(url).await.unwrap(),
            None => builder.connect(self.stdio()).await.unwrap(),
        }
    }

    /// Kills the process without warning, and waits until it is gone.
    pub async fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            return process.kill().await.unwrap();
        }
        let pid = fs::read_to_string(self.file("pid")).unwrap();
        let mut kill = Command::new("sh");
        kill.args(["-c", r#"kill -KILL "$0""#, pid.trim()]);
        assert!(kill.status().await.unwrap().success());
        let entry = PathBuf::from("/proc").join(pid.trim());
        eventually("the client reaps its child", async || !entry.exists()).await;
    }

    /// Starting a stdio server again is left to its client.
    pub async fn restart(&mut self) {
        self.kill().await;
        self.listen().await;
    }

    async fn listen(&mut self) {
        if self.program.path.is_none() {
            return;
        }
        let address = self.address();
        let log = File::options().create(true).append(true).open(self.file("log")).unwrap();
        let mut process = Command::new(&self.program.command)
            .args(&self.program.args)
            .env("PORT", address.port().to_string())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        eventually("the server listens", async || {
            assert_eq!(process.try_wait().unwrap(), None, "the server exited");
            TcpStream::connect(address).await.is_ok()
        })
        .await;
        self.process = Some(process);
    }

    /// The shell notes its process id for `kill`, and then becomes the server.
    fn stdio(&self) -> Stdio {
        Stdio::command("sh")
            .args(["-c", r#"echo $$ >"$0" && exec "$@""#])
            .arg(self.file("pid"))
            .arg(&self.program.command)
            .args(&self.program.args)
            .on_stderr(|line| eprintln!("server: {line}"))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The test harness shows this only if the test failed.
        eprint!("{}", fs::read_to_string(self.file("log")).unwrap_or_default());
    }
}
