//! A server with one of everything.

use std::sync::Arc;

use mcp_dial::json;
use mcp_dial::protocol::{
    Content, CreateMessageRequest, ElicitRequest, LoggingLevel, Role, RpcError, SamplingMessage,
    TaskSupport,
};
use mcp_dial::server::{
    HandlerResult, JsonSchema, JsonSchemaProperty, PromptDefinition, Request, ResourceDefinition,
    ResourceTemplateDefinition, Server, ServerOptions, ToolCall, ToolDefinition, ToolResult,
    json_result, protocol_error, text_prompt, text_result,
};
use tokio::sync::Semaphore;

use super::Record;

pub struct Upstream {
    pub server: Server,
    /// The calls of `held` and `task`, which then wait for a permit of `gate`.
    pub waiting: Record<Request>,
    pub gate: Arc<Semaphore>,
}

impl Upstream {
    pub fn new() -> Self {
        let options = ServerOptions::new()
            .instructions("Be brief.")
            .page_size(3)
            .task_poll_interval(std::time::Duration::from_millis(10));
        let server = Server::new("up", "1").with_options(options);
        let upstream = Self { server, waiting: Record::new(), gate: Arc::new(Semaphore::new(0)) };
        upstream.add_tools();
        upstream.add_others();
        upstream
    }

    pub fn add<F>(&self, name: &str, handler: impl Fn(ToolCall) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ToolResult> + Send + 'static,
    {
        self.server.add_tool_fn(name, "A tool.", JsonSchema::new(), handler).unwrap();
    }

    fn add_tools(&self) {
        self.add("who", |call| async move {
            let session = call.caller().session().map(|it| it.id());
            let capabilities = call.client_capabilities();
            Ok(json_result(json!({"session": session, "can": capabilities, "meta": call.meta()})))
        });
        self.add("interview", |call| async move {
            let (name, roots) = (ask(&call, "Who?").await?, call.roots().await?);
            let prompt = SamplingMessage::new(Role::User, Content::text("Hi"));
            let sample = call.sample(CreateMessageRequest::new([prompt], 10)).await?;
            let said = sample.content.blocks()[0].as_text().unwrap().to_owned();
            Ok(text_result(format!("{name} {} {said}", roots[0].uri)))
        });
        self.add("burst", |call| async move {
            call.log(LoggingLevel::Debug, "begun").await;
            for step in 1..=5000 {
                call.progress(step.into(), None).await;
            }
            Ok(text_result("done"))
        });
        self.add("refuse", |_| async {
            let mut error = RpcError::new(-32050, "not today");
            error.data = Some(json!({"retry": [1, 2]}).into());
            Err(protocol_error(error))
        });

        let (waiting, gate) = (self.waiting.clone(), self.gate.clone());
        let hold = move |call: &Request| {
            waiting.push(call.clone());
            let gate = gate.clone();
            async move { gate.acquire().await.unwrap().forget() }
        };
        let held = hold.clone();
        self.add("held", move |call| {
            // A call that runs again for its answer has waited already.
            let is_first = call.raw_param("inputResponses").is_none();
            let turn = is_first.then(|| held(&call));
            async move {
                let words = call.arg_str_required("words")?;
                if let Some(turn) = turn {
                    turn.await;
                    call.log(LoggingLevel::Info, words).await;
                }
                Ok(text_result(ask(&call, words).await?))
            }
        });
        let task = ToolDefinition::new("task", "A task.", JsonSchema::new());
        let run = move |call: ToolCall| {
            let hold = hold.clone();
            async move {
                call.continue_as_task().await;
                call.set_task_status("halfway");
                hold(&call).await;
                Ok(text_result(ask(&call, "Who?").await?))
            }
        };
        self.server.add_tool(task.task_support(TaskSupport::Optional), run).unwrap();

        let region = JsonSchemaProperty::string().keyword("x-mcp-header", "Region");
        let schema = JsonSchema::new().required("region", region);
        let echo =
            |call: ToolCall| async move { Ok(text_result(call.arg_str_required("region")?)) };
        self.server.add_tool_fn("mirrored.v2", "A tool.", schema, echo).unwrap();
    }

    fn add_others(&self) {
        let greet = PromptDefinition::new("greet", "A prompt.")
            .required("word", "A word.")
            .complete("word", |asked, _| async move { Ok(vec![asked.argument.value + "llo"]) });
        let prompt = |call: mcp_dial::server::PromptCall| async move {
            Ok(text_prompt(format!("{} {}", call.arg("word").unwrap(), ask(&call, "Who?").await?)))
        };
        self.server.add_prompt(greet, prompt).unwrap();
        let index = ResourceDefinition::new("note://index", "index", "A resource.");
        self.server.add_resource(index, |call| async move { Ok(call.text("all")) }).unwrap();
        let note = ResourceTemplateDefinition::new("note://by/{id}", "note", "A template.")
            .complete("id", |_, _| async { Ok(vec!["7".to_owned()]) });
        let read = |call: mcp_dial::server::ResourceCall| async move {
            Ok(call.text(format!("{} {}", call.variable("id").unwrap(), ask(&call, "Who?").await?)))
        };
        self.server.add_resource_template(note, read).unwrap();
    }
}

async fn ask(request: &Request, message: &str) -> HandlerResult<String> {
    let form = JsonSchema::new().required("name", JsonSchemaProperty::string());
    let answer = request.elicit(ElicitRequest::form(message, form)).await?;
    Ok(answer.content.unwrap()["name"].as_str().unwrap().to_owned())
}
