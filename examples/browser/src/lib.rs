//! The client's side of `index.html`. The manual's page on WebAssembly says how to build it.

use mcp_dial::protocol::{ElicitRequest, ElicitResult};
use mcp_dial::serde_json::{self, Value};
use mcp_dial::{BoxError, Client, json};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "../view.js")]
extern "C" {
    /// Shows a form in a dialog. Gives its values as JSON, or nothing if the user closes it.
    #[wasm_bindgen(catch)]
    async fn ask(message: &str, schema: &str) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(js_name = showProgress)]
    fn show_progress(done: f64, total: Option<f64>);
}

#[wasm_bindgen]
pub struct Connection(Client);

#[wasm_bindgen]
pub async fn connect(url: &str) -> Result<Connection, JsError> {
    let builder = Client::builder().on_elicitation(|request, _| SendWrapper::new(elicit(request)));
    Ok(Connection(builder.connect(url).await?))
}

async fn elicit(request: ElicitRequest) -> Result<ElicitResult, BoxError> {
    let Some(schema) = &request.requested_schema else { return Ok(ElicitResult::decline()) };
    let values = ask(&request.message, schema.as_str()).await.map_err(|_| "the dialog failed")?;
    Ok(match values.as_string() {
        Some(values) => ElicitResult::accept(serde_json::from_str::<Value>(&values)?),
        None => ElicitResult::cancel(),
    })
}

#[wasm_bindgen]
impl Connection {
    /// The server's tools, as JSON.
    pub async fn tools(&self) -> Result<String, JsError> {
        Ok(json!(self.0.list_tools().await?).to_string())
    }

    /// Calls a tool with `arguments` in JSON, and gives the text of its result.
    pub async fn call(&self, tool: &str, arguments: &str) -> Result<String, JsError> {
        let call = self.0.call_tool(tool, serde_json::from_str::<Value>(arguments)?);
        let result =
            call.on_progress(|report| show_progress(report.progress, report.total)).await?;
        Ok(result.error_for_tool()?.text().into_owned())
    }
}
