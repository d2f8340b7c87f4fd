// Most of this serves the tests that need Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

pub mod process;
pub mod proxy;
pub mod scripted;
pub mod server;
mod web;

use std::net::SocketAddr;
use std::time::Duration;

use mcp_dial::transport::Transport;
use mcp_dial::{Io, Sse, StreamableHttp};
use tokio::net::{TcpListener, TcpStream};

/// A call that takes this long hangs. It is below `request_timeout`, which must not be its rescue.
pub const HANG: Duration = Duration::from_secs(45);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Streamable,
    Sse,
    Lines,
}

impl Wire {
    pub fn transport(self, address: SocketAddr) -> Box<dyn Transport> {
        match self {
            Self::Streamable => Box::new(StreamableHttp::new(format!("http://{address}")).unwrap()),
            Self::Sse => Box::new(Sse::new(format!("http://{address}/sse")).unwrap()),
            Self::Lines => Box::new(Io::dial(move || dial(address))),
        }
    }
}

pub async fn dial(address: SocketAddr) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub async fn accept(listener: &TcpListener) -> TcpStream {
    let (stream, _) = listener.accept().await.unwrap();
    let _ = stream.set_nodelay(true);
    stream
}

pub async fn serve(listener: TcpListener, router: axum::Router) {
    let listener = axum::serve::ListenerExt::tap_io(listener, |io| _ = io.set_nodelay(true));
    axum::serve(listener, router).await.unwrap();
}

pub async fn unless_it_hangs<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(HANG, work).await.expect("it hangs")
}

/// The size to run at: the second if `STRESS_FULL` is set.
pub fn size<T>(quick: T, full: T) -> T {
    if std::env::var_os("STRESS_FULL").is_some() { full } else { quick }
}

pub fn seed() -> u64 {
    std::env::var("STRESS_SEED").map_or(1, |seed| seed.parse().expect("STRESS_SEED is a number"))
}

/// A number below `bound` that depends only on the seed and on `key`, so that the order in which
/// tasks happen to run does not change their choices.
pub fn draw(key: impl std::hash::Hash, bound: u64) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    static SEED: std::sync::LazyLock<u64> = std::sync::LazyLock::new(seed);
    BuildHasherDefault::<DefaultHasher>::default().hash_one((*SEED, key)) % bound
}
