//! A TCP proxy that always splits and delays traffic, and cuts it, goes silent or goes down when told
//! to.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

use super::{accept, dial, draw};

pub struct Proxy {
    /// Bound and never listening, which keeps the port ours while connections to it are refused.
    reservation: TcpSocket,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    cuts: Arc<Mutex<Cuts>>,
}

#[derive(Default)]
struct Cuts {
    /// For each cut to come, how many reads pass before it.
    planned: Vec<u64>,
    made: u64,
    /// A connection that carries anything while this is set stays open, and silent for good.
    is_silent: bool,
}

impl Proxy {
    pub fn new() -> Self {
        let reservation = bind("127.0.0.1:0".parse().unwrap());
        Self { reservation, running: None, cuts: Arc::default() }
    }

    pub fn address(&self) -> SocketAddr {
        self.reservation.local_addr().unwrap()
    }

    pub fn go_up(&mut self, server: SocketAddr) {
        let listener = bind(self.address()).listen(1024).unwrap();
        let (stop, mut stopped) = oneshot::channel();
        let cuts = self.cuts.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            for number in 0.. {
                tokio::select! {
                    client = accept(&listener) => {
                        connections.spawn(relay(number, client, server, cuts.clone()));
                    }
                    Some(_) = connections.join_next() => {}
                    _ = &mut stopped => break,
                }
            }
            drop(listener);
            connections.shutdown().await;
        });
        self.running = Some((stop, task));
    }

    /// Returns when every connection is closed.
    pub async fn go_down(&mut self) {
        let (stop, task) = self.running.take().unwrap();
        drop(stop);
        task.await.unwrap();
    }

    pub fn plan_cuts(&self, gaps: impl IntoIterator<Item = u64>) {
        self.cuts.lock().unwrap().planned.extend(gaps);
    }

    pub fn go_silent(&self) {
        self.cuts.lock().unwrap().is_silent = true;
    }

    /// Ends a silence and calls off the cuts to come. Returns how many were made since the last call.
    pub fn stop_cutting(&self) -> u64 {
        std::mem::take(&mut *self.cuts.lock().unwrap()).made
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

async fn relay(
    number: u64,
    mut client: TcpStream,
    server: SocketAddr,
    cuts: Arc<Mutex<Cuts>>,
) -> io::Result<()> {
    let mut server = dial(server).await?;
    let mut buffer = vec![0; 2048];
    let mut is_silent = false;
    for step in 0u64.. {
        let (from, to, is_request) = tokio::select! {
            _ = client.readable() => (&mut client, &mut server, true),
            _ = server.readable() => (&mut server, &mut client, false),
        };
        let chunk = match from.try_read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            Ok(0) | Err(_) => break,
            Ok(length) => &buffer[..length],
        };
        is_silent |= cuts.lock().unwrap().is_silent;
        // Half of the silent connections still deliver requests, so that their tools run.
        if is_silent && !(is_request && draw(("delivers", number), 2) == 0) {
            continue;
        }
        let choose = |what: &str, bound| draw((what, number, step), bound);
        let (head, tail) = chunk.split_at(choose("split", chunk.len() as u64) as usize);
        {
            let mut cuts = cuts.lock().unwrap();
            if cuts.planned.pop_if(|gap| *gap == 0).is_some() {
                cuts.made += 1;
                let _ = to.try_write(if choose("all of it", 2) == 0 { chunk } else { head });
                if choose("reset", 2) == 0 {
                    let _ = client.set_zero_linger();
                }
                // Closed under the lock, so that no cut lands after `stop_cutting`.
                drop((client, server));
                break;
            } else if let Some(gap) = cuts.planned.last_mut() {
                *gap -= 1;
            }
        }
        to.write_all(head).await?;
        match choose("delay", 8) {
            0 => tokio::time::sleep(Duration::from_millis(choose("millis", 3))).await,
            _ => tokio::task::yield_now().await,
        }
        to.write_all(tail).await?;
    }
    Ok(())
}
