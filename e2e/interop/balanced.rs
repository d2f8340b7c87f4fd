//! Two stateless servers or gateways behind an nginx that gives each of them every other request.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures::future::join_all;
use serde_json::json;
use tempfile::TempDir;

use crate::support::programs::Program;
use crate::support::{INTERVIEW, NOTE, Port, Server, eventually, text, text_after_progress};

struct Cluster {
    nginx: Server,
    backends: [Server; 2],
    _folder: TempDir,
}

impl Cluster {
    async fn around(first: Server) -> Self {
        let second = Server::start(first.program().clone()).await;
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        let (front, one, two) = (port.address(), first.address(), second.address());
        // With no master process, killing the one process leaves no worker behind.
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
            http {{
                access_log off;
                client_body_temp_path body; proxy_temp_path proxy;
                fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
                upstream backends {{ server {one}; server {two}; }}
                server {{
                    listen {front};
                    location / {{
                        proxy_pass http://backends;
                        proxy_http_version 1.1;
                        proxy_set_header Host $http_host;
                    }}
                }}
            }}"
        );
        fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let args = ["-e", "stderr", "-p", folder.path().to_str().unwrap(), "-c", "nginx.conf"];
        let nginx = Server::start_on(port, Program::new("nginx", &args, Some("/mcp"))).await;
        Self { nginx, backends: [first, second], _folder: folder }
    }
}

test_on!(calls_progress_and_input_rounds_span_both_servers: typescript_http, python_http, gateway);
async fn calls_progress_and_input_rounds_span_both_servers(server: Server) {
    let cluster = Cluster::around(server).await;
    let client = cluster.nginx.connect().await;
    let mut pids = BTreeSet::new();
    for _ in 0..4 {
        pids.insert(text_after_progress(client.call_tool("count", json!({"to": 20})), 20).await);
    }
    assert_eq!(pids.len(), 2);
    // Requests alternate, so each round goes to the server that did not ask.
    assert_eq!(text(client.call_tool("interview", ())).await, INTERVIEW);
}

test_on!(killing_one_server_fails_no_read: typescript_http, python_http, gateway);
async fn killing_one_server_fails_no_read(server: Server) {
    let mut cluster = Cluster::around(server).await;
    let client = cluster.nginx.connect().await;
    let reads = AtomicU32::new(0);
    let reader = async || {
        loop {
            let read = client.read_resource(NOTE).fresh().await.unwrap();
            assert_eq!(read.contents[0].text.as_deref(), Some("Water the plants"));
            reads.fetch_add(1, Relaxed);
        }
    };
    let hundred_more = async || {
        let goal = reads.load(Relaxed) + 100;
        eventually("100 more reads are done", async || reads.load(Relaxed) >= goal).await;
    };
    let kill_midway = async {
        hundred_more().await;
        cluster.backends[0].kill().await;
        hundred_more().await;
    };
    tokio::select! {
        _ = join_all((0..8).map(|_| reader())) => unreachable!("the readers never stop"),
        () = kill_midway => {}
    }
}
