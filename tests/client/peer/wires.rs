//! Carries the peer's messages over pipes and raw HTTP/1.1.

use std::collections::HashMap;
use std::io::Write;
use std::{env, io, process, thread};

use futures::FutureExt;
use futures::future::BoxFuture;
use mcp_dial::Stdio;
use mcp_dial::transport::InProcessServer;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::io::{BufReader, DuplexStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::incoming::Output;
use super::{Incoming, Peer, SESSION, Wire};

const RELAY_TO: &str = "MCP_DIAL_RELAY_TO";

impl Peer {
    /// This test binary again, running only [`relay`].
    pub fn child(&self) -> Stdio {
        Stdio::command(env::current_exe().unwrap())
            .args(["--exact", "peer::wires::relay", "--ignored"])
            .env(RELAY_TO, &self.address)
    }

    pub(super) async fn accept(self, listener: TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).unwrap();
            tokio::spawn(match self.wire {
                Wire::Streamable | Wire::Sse => self.clone().serve_http(socket).map(drop).boxed(),
                _ => self.clone().serve_lines(socket).boxed(),
            });
        }
    }

    fn incoming(&self, body: Value, own: &UnboundedSender<Output>) -> Incoming {
        Incoming {
            method: body["method"].as_str().unwrap_or("answer").into(),
            body,
            headers: HashMap::new(),
            peer: self.clone(),
            own: own.clone(),
            replies: own.clone(),
        }
    }

    async fn serve_lines(self, stream: impl AsyncRead + AsyncWrite) {
        let (reader, writer) = tokio::io::split(stream);
        let (own, outputs) = unbounded_channel();
        self.state.lock().unwrap().stream = Some(self.incoming(Value::Null, &own));
        let read = async {
            let mut lines = BufReader::new(reader).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                self.receive(self.incoming(serde_json::from_str(&line).unwrap(), &own));
            }
        };
        tokio::select! {
            () = read => {}
            _ = write(writer, outputs, None) => {}
        }
    }

    async fn serve_http(self, socket: TcpStream) -> io::Result<()> {
        let (reader, writer) = socket.into_split();
        let (mut reader, mut head) = (BufReader::new(reader), String::new());
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let fields = head.lines().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> =
            fields.map(|(n, v)| (n.to_lowercase(), v.to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        reader.read_exact(&mut body).await?;

        let (own, outputs) = unbounded_channel();
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let mut message = Incoming { headers, ..self.incoming(body, &own) };
        let mut opening = "HTTP/1.1 200 \r\ncontent-type: text/event-stream\r\n".to_owned();
        if message.method == "initialize" {
            opening += &format!("mcp-session-id: {SESSION}\r\n");
        }
        match head.split(' ').next().unwrap() {
            "POST" if self.wire == Wire::Sse && head.starts_with("POST /mcp") => {
                message.http(405, "", "");
            }
            "POST" if self.wire == Wire::Sse => {
                message.replies = self.stream().own;
                // A rule may refuse the POST, which comes first and so wins.
                self.receive(message.clone());
                message.acknowledge();
            }
            "POST" => self.receive(message),
            verb => self.receive(Incoming { method: verb.into(), ..message }),
        }
        tokio::select! {
            hung_up = reader.read_u8() => hung_up.map(drop),
            written = write(writer, outputs, Some(opening)) => written,
        }
    }
}

async fn write(
    mut writer: impl AsyncWrite + Unpin,
    mut outputs: UnboundedReceiver<Output>,
    mut opening: Option<String>,
) -> io::Result<()> {
    while let Some(output) = outputs.recv().await {
        match output {
            Output::Head(head) => opening = Some(head),
            Output::Bytes(bytes) => {
                if let Some(head) = opening.take() {
                    writer.write_all(format!("{head}connection: close\r\n\r\n").as_bytes()).await?;
                }
                writer.write_all(&bytes).await?;
            }
            Output::HangUp => break,
        }
    }
    writer.shutdown().await
}

impl InProcessServer for Peer {
    fn serve(&self, stream: DuplexStream) -> BoxFuture<'static, ()> {
        self.clone().serve_lines(stream).boxed()
    }
}

/// Joins standard input and output to the peer's socket, and exits when either ends.
#[test]
#[ignore = "the child process of the stdio tests"]
fn relay() {
    let Ok(address) = env::var(RELAY_TO) else { return };
    let mut from_peer = std::net::TcpStream::connect(address).unwrap();
    let mut to_peer = from_peer.try_clone().unwrap();
    to_peer.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let _ = copy(&mut io::stdin(), &mut to_peer);
        process::exit(0);
    });
    // The test harness has left its line unfinished.
    io::stdout().write_all(b"\n").unwrap();
    let _ = copy(&mut from_peer, &mut io::stdout());
    process::exit(3);
}

/// Unlike `io::copy`, flushes as it goes.
fn copy(from: &mut impl io::Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
        to.flush()?;
    }
    Ok(())
}
