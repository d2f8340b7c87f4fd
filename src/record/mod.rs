//! Records a session with a real server, and replays it in tests that have no server.
//!
//! ```no_run
//! use mcp_dial::record::{Recorder, Replay};
//! use mcp_dial::{Client, json};
//!
//! # async fn run() -> mcp_dial::Result<()> {
//! let recorder = Recorder::create("weather.jsonl")?;
//! let builder = Client::builder().on_message(recorder.callback());
//! let client = builder.connect("https://example.com/mcp").await?;
//! let real = client.call_tool("forecast", json!({"city": "Oslo"})).await?;
//! client.close().await?;
//! recorder.finish()?;
//!
//! let client = Client::connect(Replay::open("weather.jsonl")?).await?;
//! assert_eq!(client.call_tool("forecast", json!({"city": "Oslo"})).await?, real);
//! # Ok(()) }
//! ```

mod recorder;
mod replay;
mod script;

pub use self::recorder::Recorder;
pub use self::replay::Replay;
