//! The client that the official conformance suite drives. `e2e/conformance/run` runs it.
//!
//! The scenario's name picks the credentials and the operations, and nothing else.

mod skills;

use std::env;

use mcp_dial::oauth::{Browser, IdentityProvider, OAuth, RegisteredClient};
use mcp_dial::protocol::{CreateMessageResult, ElicitResult, Root};
use mcp_dial::{BoxError, Client, Http};
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let url = env::args().nth(1).ok_or("usage: conformance <server URL>")?;
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO")?;
    let context = match env::var("MCP_CONFORMANCE_CONTEXT") {
        Ok(text) => serde_json::from_str(&text)?,
        Err(_) => Value::Null,
    };

    let client = Client::builder()
        .on_elicitation(|_, _| async { Ok(ElicitResult::accept(json!({}))) })
        .on_sampling(|_, _| async { Ok(CreateMessageResult::text("Hello", "none")) })
        .roots([Root::new("file:///project")])
        .connect(Http::new(&url)?.authorizer(credentials(&scenario, &context)?))
        .await?;
    operate(&client, &scenario, &context).await?;
    client.close().await?;
    println!("done");
    Ok(())
}

fn credentials(scenario: &str, context: &Value) -> Result<OAuth, BoxError> {
    let given = |name: &str| {
        context[name].as_str().map(str::to_owned).ok_or(format!("the context has no {name}"))
    };
    let with_secret = || {
        Ok::<_, String>(RegisteredClient::with_secret(given("client_id")?, given("client_secret")?))
    };
    // The suite's login pages redirect at once, so a GET stands in for the person.
    let person = OAuth::interactive(Browser::new().on_url(|url| {
        tokio::spawn(reqwest::get(url.clone()));
    }));

    Ok(match scenario {
        "auth/basic-cimd" => {
            person.client_metadata_url("https://conformance-test.local/client-metadata.json")?
        }
        "auth/pre-registration" => person.client(with_secret()?),
        "auth/client-credentials-basic" => OAuth::client_credentials(with_secret()?),
        "auth/client-credentials-jwt" => {
            let (key, algorithm) = (given("private_key_pem")?, given("signing_algorithm")?);
            let client = RegisteredClient::with_private_key(given("client_id")?, &key, &algorithm)?;
            OAuth::client_credentials(client)
        }
        "auth/enterprise-managed-authorization" => {
            let id_token = given("idp_id_token")?;
            let provider = IdentityProvider::new(
                &given("idp_token_endpoint")?,
                RegisteredClient::public(given("idp_client_id")?),
                move |_| std::future::ready(Ok(id_token.clone())),
            )?;
            OAuth::enterprise(with_secret()?, provider)
        }
        "auth/wif-jwt-bearer" => {
            let jwt = given("valid_jwt")?;
            OAuth::workload(move |_| std::future::ready(Ok(jwt.clone())))
                .client(RegisteredClient::public(given("client_id")?))
        }
        _ => person,
    })
}

async fn operate(client: &Client, scenario: &str, context: &Value) -> Result<(), BoxError> {
    if scenario.starts_with("sep-2640-") {
        return skills::operate(client, scenario).await;
    }
    let tools = client.list_tools().await?;
    match scenario {
        "initialize" | "json-schema-ref-no-deref" => {}
        "tools_call" => {
            client.call_tool("add_numbers", json!({"a": 2, "b": 3})).await?;
        }
        "http-custom-headers" => {
            for call in context["toolCalls"].as_array().ok_or("the context has no toolCalls")? {
                let name = call["name"].as_str().ok_or("a call has no name")?;
                client.call_tool(name, &call["arguments"]).await?;
            }
        }
        "json-schema-2020-12-preservation" => {
            let tool = tools.iter().find(|tool| tool.name == "json_schema_2020_12_tool");
            let schema = &tool.ok_or("the tool is not listed")?.input_schema;
            client.call_tool("json_schema_echo", json!({"schema": schema})).await?;
        }
        _ => {
            for tool in &tools {
                client.call_tool(&tool.name, ()).await?;
            }
        }
    }
    if scenario == "http-standard-headers" {
        for resource in client.list_resources().await? {
            client.read_resource(&resource.uri).await?;
        }
        for prompt in client.list_prompts().await? {
            client.get_prompt(&prompt.name, ()).await?;
        }
        // The scenario also checks these two, which a 2026-07-28 client never sends by itself.
        let hello = json!({
            "protocolVersion": client.protocol_version(),
            "capabilities": {},
            "clientInfo": {"name": "conformance", "version": "1"},
        });
        client.request::<Value>("initialize", hello).await?;
        client.notify("notifications/initialized", ()).await?;
    }
    Ok(())
}
