//! tower-mcp's proxy in front of one HTTP server: `tower-proxy URL ADDRESS`.

use tower_mcp::client::HttpClientTransport;
use tower_mcp::proxy::McpProxy;
use tower_mcp::{BoxError, HttpTransport};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut args = std::env::args().skip(1);
    let (url, address) = args.next().zip(args.next()).ok_or("usage: tower-proxy URL ADDRESS")?;
    // The separator is mcp-dial's, so that both get the same requests.
    let proxy = McpProxy::builder("proxy", "1.0").separator("__");
    let proxy = proxy.backend("up", HttpClientTransport::new(url)).await.build_strict().await?;
    Ok(HttpTransport::from_service(proxy).serve(&address).await?)
}
