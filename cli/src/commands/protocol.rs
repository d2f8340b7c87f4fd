//! The rest of the protocol: `resources`, `read`, `prompts`, `prompt`, `info`, `request`, `watch`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use futures::TryStreamExt;
use mcp_dial::protocol::{RawJson, Resource, ResourceTemplate, SubscriptionFilter};
use mcp_dial::{Change, Watch, json};
use serde::Serialize;

use super::arguments::Arguments;
use super::content::Blocks;
use super::session::{Session, listing};
use crate::args::{Saving, expect_end};
use crate::console::text::{BOLD, PLAIN, Text};
use crate::failure::{Failure, Kind, Result};
use crate::schema::{Schema, parameter_list, schema_of_prompt};

pub async fn resources(words: &[String], session: &Session<'_>) -> Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed<'a> {
        resources: &'a [Resource],
        resource_templates: &'a [ResourceTemplate],
    }

    expect_end(words)?;
    let resources = listing(session.client.list_resources()).await?;
    let templates = listing(session.client.list_resource_templates()).await?;
    if resources.is_empty() && templates.is_empty() {
        session.console.note("No resources.");
    }
    let fixed = resources.iter().map(|item| (&item.uri, &item.mime_type, &item.description));
    let open =
        templates.iter().map(|item| (&item.uri_template, &item.mime_type, &item.description));
    let mut text = Text::default();
    for (uri, kind, description) in fixed.chain(open) {
        let kind = kind.as_ref().map(|kind| format!(" ({kind})")).unwrap_or_default();
        text.item(uri, &kind, description.as_deref());
    }
    let value = Listed { resources: &resources, resource_templates: &templates };
    session.console.show(&value, || text).await
}

pub async fn read(Saving { words, save }: &Saving, session: &Session<'_>) -> Result<()> {
    let Some((uri, rest)) = words.plain.split_first() else {
        return Err(Failure::usage("name a resource's URI").hint(session.listed_by("resources")));
    };
    expect_end(rest)?;
    let mut result = session.work(session.client.read_resource(uri).fresh()).await?;
    let is_piped = save.is_none() && !io::stdout().is_terminal() && !session.is_shell;
    let (mut text, mut blocks) = (Text::default(), Blocks::new(save.as_deref()));
    for contents in &result.contents {
        let block = blocks.text_of_resource(contents)?;
        // `read > file` makes a copy: it gets no placeholder, and no line break of ours.
        if is_piped && contents.text.is_none() {
            session.console.note(block);
        } else if is_piped && result.contents.len() == 1 {
            text.add(PLAIN, block);
        } else {
            text.line(block);
        }
    }
    blocks.list_saved(&mut result.extra);
    session.console.show(&result, || text).await
}

pub async fn prompts(words: &[String], session: &Session<'_>) -> Result<()> {
    expect_end(words)?;
    let prompts = listing(session.client.list_prompts()).await?;
    if prompts.is_empty() {
        session.console.note("No prompts.");
    }
    let mut text = Text::default();
    for prompt in &prompts {
        let parameters = parameter_list(&schema_of_prompt(prompt));
        text.item(&prompt.name, &parameters, prompt.description.as_deref());
    }
    session.console.show(&BTreeMap::from([("prompts", &prompts)]), || text).await
}

pub async fn prompt(Saving { words, save }: &Saving, session: &Session<'_>) -> Result<()> {
    let Some((name, words)) = words.plain.split_first() else {
        return Err(Failure::usage("name a prompt").hint(session.listed_by("prompts")));
    };
    let arguments = Arguments::read(words).await?;
    let prompts = listing(session.client.list_prompts()).await?;
    let prompt = prompts.iter().find(|prompt| prompt.name == *name).ok_or_else(|| {
        let known = prompts.iter().map(|prompt| &*prompt.name);
        Failure::unknown("prompt", name, known, session.listed_by("prompts"))
    })?;
    let arguments = arguments.typed(Schema::new(&schema_of_prompt(prompt)), session.console)?;
    let mut result = session.work(session.client.get_prompt(name, arguments)).await?;
    let (mut text, mut blocks) = (Text::default(), Blocks::new(save.as_deref()));
    for message in &result.messages {
        text.add(BOLD, format!("{}: ", message.role)).line(blocks.text_of(&message.content, name)?);
    }
    blocks.list_saved(&mut result.extra);
    session.console.show(&result, || text).await
}

pub async fn info(words: &[String], session: &Session<'_>) -> Result<()> {
    expect_end(words)?;
    let server = session.client.initialize().await?;
    let about = &server.server_info;
    let mut text = Text::of(BOLD, &about.name);
    text.line(format!(" {}", about.version));
    for line in [&about.title, &about.description, &about.website_url].into_iter().flatten() {
        text.indented(4, line);
    }
    text.line(format!("Protocol: {}", server.protocol_version));
    let capabilities = json!(server.capabilities);
    let offers = capabilities.as_object().into_iter().flatten().map(|(name, details)| {
        let details = details.as_object().into_iter().flatten().filter(|detail| *detail.1 != false);
        match Vec::from_iter(details.map(|(name, _)| &**name)).join(", ") {
            none if none.is_empty() => name.clone(),
            details => format!("{name} ({details})"),
        }
    });
    text.line(format!("Offers: {}", Vec::from_iter(offers).join(", ")));
    if let Some(instructions) = &server.instructions {
        text.line("Instructions:").indented(4, instructions);
    }
    session.console.show(&server, || text).await
}

pub async fn request(words: &[String], session: &Session<'_>) -> Result<()> {
    let Some((method, words)) = words.split_first() else {
        return Err(Failure::usage("name a method, such as tools/list"));
    };
    let params = Arguments::read(words).await?.typed(Schema::anything(), session.console)?;
    if method.starts_with("notifications/") {
        return Ok(session.client.notify(method.clone(), params).await?);
    }
    // 2026-07-28 has no such method, and the client knows what to send in its place.
    if method == "ping" && params.is_empty() {
        session.client.ping().await?;
        return session.console.print_json(&json!({})).await;
    }
    let result: RawJson = session.work(session.client.request(method.clone(), params)).await?;
    session.console.print_json(&result).await
}

pub async fn subscribe(uris: &[String], session: &Session<'_>) -> Result<Watch> {
    let lists = SubscriptionFilter::new().tools().prompts().resources();
    let changes =
        session.client.watch(uris.iter().fold(lists, SubscriptionFilter::resource)).await?;
    let agreed = changes.acknowledged();
    let resources = agreed.resource_subscriptions.as_deref().unwrap_or_default();
    let lists = [
        (agreed.tools_list_changed, "tools"),
        (agreed.prompts_list_changed, "prompts"),
        (agreed.resources_list_changed, "resources"),
    ];
    let lists = lists.into_iter().filter(|list| list.0 == Some(true)).map(|list| list.1);
    let watched = Vec::from_iter(lists.chain(resources.iter().map(String::as_str)));
    let refusal = match uris.iter().find(|uri| !resources.contains(uri)) {
        Some(uri) => format!("the server announces no changes to {uri}"),
        None if watched.is_empty() => "the server announces no changes".into(),
        None => {
            session.console.note(format!("Watching {}.", watched.join(", ")));
            return Ok(changes);
        }
    };
    Err(Failure::new(Kind::Protocol, refusal))
}

pub async fn watch(mut changes: Watch, session: &Session<'_>) -> Result<()> {
    let _following = session.follow().await?;
    while let Some(change) = changes.try_next().await? {
        let (value, line) = match change {
            Change::Tools => (json!({"change": "tools"}), "tools changed".into()),
            Change::Prompts => (json!({"change": "prompts"}), "prompts changed".into()),
            Change::Resources => (json!({"change": "resources"}), "resources changed".into()),
            Change::Resource(uri) => {
                (json!({"change": "resource", "uri": uri}), format!("{uri} changed"))
            }
            _ => (json!({"change": "missed"}), "changes may have been missed".into()),
        };
        session.console.show(&value, || Text::of(PLAIN, line + "\n")).await?;
    }
    Ok(())
}
