//! mcp-dial on its default settings, with only the cache off.

use mcp_dial::Stdio;
use mcp_dial::protocol::ProtocolVersion;
use yardstick::{Arguments, Client, Target};

struct Dial(mcp_dial::Client);

impl Client for Dial {
    async fn connect(target: &Target) -> Self {
        let mut builder = mcp_dial::Client::builder().cache_size(0);
        if target.legacy {
            builder = builder.protocol_version(ProtocolVersion::V2025_11_25);
        }
        let client = match &target.url {
            Some(url) => builder.connect(url).await,
            None => {
                let command = target.command().into_std();
                let child = Stdio::command(command.get_program()).args(command.get_args());
                builder.connect(child).await
            }
        };
        Dial(client.unwrap())
    }

    async fn call_tool(&self, name: &'static str, arguments: Arguments, progress: bool) -> usize {
        let mut call = self.0.call_tool(name, arguments);
        if progress {
            call = call.on_progress(|_| yardstick::count_progress());
        }
        call.await.unwrap().text().len()
    }

    async fn list_tools(&self) -> usize {
        self.0.list_tools().await.unwrap().len()
    }
}

fn main() {
    yardstick::run::<Dial>();
}
