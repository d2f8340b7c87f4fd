//! The client's side of the tests. `client.test.mjs` calls each export in Chromium and in workerd.

mod faults;
mod features;
mod servers;

use std::time::Duration;

use mcp_dial::protocol::CallToolResult;
use mcp_dial::{Call, Client};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(js_namespace = host)]
extern "C" {
    fn panicked(message: &str);

    /// Gives `value` after a timer, as a dialog or a store of tokens would.
    async fn later(value: &str) -> JsValue;

    /// Has the test do its part, such as restarting the server.
    async fn interlude();
}

#[wasm_bindgen(start)]
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| panicked(&panic.to_string())));
}

#[wasm_bindgen]
pub async fn tool_names(url: &str) -> Result<Vec<String>, JsError> {
    let client = Client::connect(url).await?;
    let tools = client.list_tools().await?;
    client.close().await?;
    Ok(tools.into_iter().map(|tool| tool.name).collect())
}

async fn text(call: Call<CallToolResult>) -> String {
    call.await.unwrap().error_for_tool().unwrap().text().into_owned()
}

/// The test's own time limit ends the wait.
async fn until(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        gloo_timers::future::sleep(Duration::from_millis(20)).await;
    }
}
