//! Searching tools, alone and as a mode of the toolbox.

use mcp_dial::futures::StreamExt;
use mcp_dial::model::Provider::{self, *};
use mcp_dial::model::{Search, Toolbox};
use mcp_dial::protocol::Tool;
use mcp_dial::{Hub, json};
use serde_json::Value;

use crate::support::{client_of, echoing, for_apps_only, message, told, tool};

fn tools() -> Vec<Tool> {
    let unit =
        json!({"properties": {"postalCode": {}, "unit": {"anyOf": [{"enum": ["celsius"]}]}}});
    vec![
        tool("createPullRequest", "Proposes changes on GitHub.", json!({})),
        tool("fs.read-file", "Gives the contents at a path.", json!({})),
        tool("weather", "Gives tomorrow's forecast for a café's town.", unit),
        tool("scroll_up", "Moves the page.", json!({})),
        tool("scroll_down", "Moves the page.", json!({})),
        tool(
            "notify",
            "Sends a message.",
            json!({"properties": {"file": {"description": "A file to read."}}}),
        ),
        tool("tianqi", "查询天气预报", json!({})),
    ]
}

async fn offered(toolbox: &Toolbox) -> Vec<String> {
    toolbox.definitions().await.unwrap().iter().map(|it| it.name().to_owned()).collect()
}

async fn found(toolbox: &Toolbox, query: &str) -> Vec<Value> {
    let text = told(toolbox, "search_tools", json!({"query": query})).await;
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[test]
fn names_descriptions_and_parameters_match_by_their_stems() {
    let search = Search::new(tools());
    for (query, expected) in [
        ("creating pull requests", ["createPullRequest"].as_slice()),
        ("github", &["createPullRequest"]),
        ("reading files", &["fs.read-file", "notify"]),
        ("forecasts", &["weather"]),
        ("cafe", &["weather"]),
        ("postal codes", &["weather"]),
        ("CELSIUS", &["weather"]),
        ("scroll", &["scroll_up", "scroll_down"]),
        ("scroll down", &["scroll_down", "scroll_up"]),
        ("天气", &["tianqi"]),
        ("what is the", &[]),
        ("", &[]),
    ] {
        let names: Vec<_> = search.find(query, 5).iter().map(|tool| tool.name.as_str()).collect();
        assert_eq!(names, expected, "{query}");
    }
    assert_eq!(search.find("scroll", 1).len(), 1);
    assert!(Search::new([]).find("anything", 5).is_empty());
}

#[test]
fn a_tools_own_name_finds_it_first() {
    let long = tool("get", "Fetches one record of the store by its key.", json!({}));
    let search =
        Search::new([tool("get_get", "Gets.", json!({})), long, tool("do", "Acts.", json!({}))]);
    assert_eq!(search.find("get", 5)[0].name, "get");
    assert_eq!(search.find("do", 5)[0].name, "do");
}

#[tokio::test]
async fn search_mode_finds_and_calls_for_every_provider() {
    for &provider in Provider::ALL {
        let toolbox = Toolbox::new(client_of(&echoing(tools())), provider).search_above(0);
        assert_eq!(offered(&toolbox).await, ["search_tools", "call_tool"]);
        let is_strict = matches!(provider, OpenAiChatStrict | OpenAiResponsesStrict);
        let arguments = json!({"unit": null});
        let written = if is_strict { arguments.to_string().into() } else { arguments };
        let calls = [
            ("search_tools", json!({"query": "forecast", "limit": null})),
            ("call_tool", json!({"name": "weather", "arguments": written})),
        ];
        let turn = toolbox.run(&message(provider, &calls)).await.unwrap();
        let text = |n: usize| turn.outcomes[n].result.as_ref().unwrap().text();
        assert_eq!(text(0).parse::<Value>().unwrap(), json!(tools()[2]));
        assert_eq!(text(1), r#"weather {"unit":null}"#);
        assert_eq!(turn.outcomes[1].tool_name, "weather");
    }
}

#[tokio::test]
async fn search_mode_follows_the_hub_and_keeps_app_tools_hidden() {
    let hub = Hub::default();
    let toolbox = Toolbox::new(hub.clone(), OpenAiChat).search_above(0);
    let registry = echoing([tool("rain", "A forecast.", json!({}))]);
    hub.add_client("sky", client_of(&registry));
    hub.settled().await;
    assert_eq!(offered(&toolbox).await, ["search_tools", "call_tool"]);
    assert_eq!(found(&toolbox, "forecast").await[0]["name"], "sky__rain");

    let mut events = hub.watch();
    let hidden = for_apps_only(tool("rain", "A forecast.", json!({})));
    registry.replace_tools(&echoing([hidden, tool("snow", "A forecast.", json!({}))]));
    while !hub.tools().iter().any(|tool| tool.name == "sky__snow") {
        events.next().await;
    }
    let now = found(&toolbox, "forecast").await;
    assert_eq!(now.iter().map(|tool| &tool["name"]).collect::<Vec<_>>(), ["sky__snow"]);
    let refusal = told(&toolbox, "call_tool", json!({"name": "sky__rain", "arguments": {}})).await;
    assert!(
        refusal.ends_with(r#"no tool named "sky__rain"; the closest are sky__snow"#),
        "{refusal}"
    );
    assert!(told(&toolbox, "sky__snow", json!({})).await.ends_with("call it through call_tool"));

    hub.remove("sky").await;
    assert_eq!(
        told(&toolbox, "search_tools", json!({"query": "snow"})).await,
        "No tool matches. Try other words."
    );
}

#[tokio::test]
async fn more_tools_than_a_provider_takes_turn_search_mode_on() {
    for (count, expected) in [(128, 128), (129, 2)] {
        let registry = echoing((0..count).map(|n| tool(&format!("t{n}"), "A tool.", json!({}))));
        assert_eq!(offered(&Toolbox::new(client_of(&registry), OpenAiChat)).await.len(), expected);
    }
}

#[tokio::test]
async fn a_match_that_would_be_cut_is_only_named() {
    let registry = echoing(["a", "b", "c"].map(|name| tool(name, &"word ".repeat(100), json!({}))));
    let toolbox =
        Toolbox::new(client_of(&registry), OpenAiChat).search_above(0).max_text_size(1000);
    let found = found(&toolbox, "word").await;
    assert_eq!(
        found.iter().map(|it| it.get("inputSchema").is_some()).collect::<Vec<_>>(),
        [true, false, false]
    );
}

#[tokio::test]
async fn the_ranker_can_be_replaced() {
    let registry = echoing(tools().into_iter().chain([for_apps_only(tool("ui", "A.", json!({})))]));
    let toolbox = Toolbox::new(client_of(&registry), OpenAiChat).search_above(0);
    let toolbox = toolbox.rank_with(|tools, query| async move {
        assert_eq!(tools.len(), 7);
        match query.as_str() {
            "fail" => Err("no embeddings".into()),
            _ => Ok(vec!["ui".into(), "gone".into(), "notify".into()]),
        }
    });
    let found = found(&toolbox, "anything").await;
    assert_eq!(found.iter().map(|tool| &tool["name"]).collect::<Vec<_>>(), ["notify"]);
    let failure = told(&toolbox, "search_tools", json!({"query": "fail"})).await;
    assert_eq!(failure, "The tool did not run: the search failed: no embeddings");
}

#[tokio::test]
async fn arguments_beside_the_name_are_not_dropped() {
    let toolbox = Toolbox::new(client_of(&echoing(tools())), OpenAiChat).search_above(0);
    assert_eq!(
        told(&toolbox, "call_tool", json!({"name": "weather", "unit": "celsius"})).await,
        r#"The tool did not run: put "unit" inside `arguments`, and not beside `name`"#
    );
}
