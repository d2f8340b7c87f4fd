//! `tools/list` and `tools/call`.

use std::sync::Arc;

use super::caller::{Caller, missing_capability};
use super::incoming::{Request, invalid_params};
use super::link::{Link, Outcome, encode};
use super::mirrors::check_mirrors;
use super::options::millis;
use super::rounds::Round;
use super::tool::{Event, Missing, Report, Running, Step, describes_object, settle};
use crate::error::Error;
use crate::protocol::{
    CallToolResult, Content, JsonObject, ListToolsResult, ProtocolVersion, RpcError, TaskSupport,
};

impl Link {
    pub fn list_tools(&self, mut request: Request, caller: &Caller) -> Outcome {
        if request.take::<Option<String>>("cursor")?.is_some_and(|cursor| !cursor.is_empty()) {
            return Err(invalid_params("`cursor` is not one that this server gave out"));
        }
        let mut list = ListToolsResult::new(self.server.registry.tools());
        if caller.is_modern() {
            list.ttl_ms = Some(millis(self.server.options.list_ttl));
            list.cache_scope = Some(self.cache_scope());
        } else {
            // The older revisions know structured results only as objects.
            for tool in &mut list.tools {
                tool.output_schema.take_if(|schema| !describes_object(schema));
            }
        }
        self.result(caller, list)
    }

    pub async fn call_tool(&self, mut request: Request, caller: &Arc<Caller>) -> Outcome {
        let name: String = request.take("name")?;
        let entry = self.server.registry.find(&name).map_err(invalid_params)?;
        let arguments = request.params.remove("arguments").filter(|given| !given.is_null());
        let arguments = arguments.unwrap_or_else(|| JsonObject::new().into());
        let support = entry.task_support().clone();
        if caller.is_modern() {
            check_mirrors(&entry, &arguments, caller)?;
            let round = Round::resume(&mut request)?;
            self.run_round(entry.start(arguments, caller.clone()), round, support, caller).await
        } else if asks_for_task(&mut request, &support, caller)? {
            self.start_task(entry.start(arguments, caller.clone()), caller)
        } else {
            self.run_to_end(entry.start(arguments, caller.clone()), caller).await
        }
    }

    async fn run_to_end(&self, mut running: Running, caller: &Caller) -> Outcome {
        loop {
            match running.next().await {
                Step::Event(Event::Report(report)) => self.report(report, caller).await,
                Step::Event(Event::Question(it)) => self.ask(it).await,
                Step::Event(Event::BecomeTask(_)) => {}
                Step::Done(outcome) => return encode(fit(settle(outcome), caller)),
            }
        }
    }

    async fn run_round(
        &self,
        mut running: Running,
        mut round: Round,
        support: TaskSupport,
        caller: &Arc<Caller>,
    ) -> Outcome {
        while !round.needs_input() {
            match running.next().await {
                Step::Event(Event::Report(report)) => self.report(report, caller).await,
                Step::Event(Event::Question(question)) => round.put(question),
                Step::Event(Event::BecomeTask(_waiting)) => match caller.require_tasks() {
                    Ok(()) => return self.start_task(running, caller),
                    Err(missing) if support == TaskSupport::Required => return Err(missing),
                    Err(_) => {}
                },
                Step::Done(outcome) => {
                    let error = outcome.as_ref().err().and_then(|it| it.downcast_ref::<Error>());
                    if let Some(Missing(capability)) = error.and_then(Error::detail) {
                        return Err(missing_capability(capability));
                    }
                    return encode(fit(settle(outcome), caller));
                }
            }
        }
        // Questions that were asked side by side share a round.
        while let Some(Event::Question(question)) = running.queued() {
            round.put(question);
        }
        self.stamped("input_required", round.to_result())
    }

    async fn report(&self, report: Report, caller: &Caller) {
        if let Some(notification) = caller.notification(report, None) {
            self.send(notification).await;
        }
    }
}

/// Changes no more of a tool's result than the caller's revision demands.
pub fn fit(mut result: CallToolResult, caller: &Caller) -> CallToolResult {
    if caller.is_modern() {
        result.extra.insert("resultType".into(), "complete".into());
        return result;
    }
    result.extra.remove("resultType");
    if let Some(value) = result.structured_content.take_if(|value| !value.is_object())
        && result.content.is_empty()
    {
        result.content.push(Content::text(value.to_string()));
    }
    result
}

/// Whether a 2025-11-25 call asks to be a task, if the tool agrees with it.
fn asks_for_task(
    request: &mut Request,
    support: &TaskSupport,
    caller: &Caller,
) -> Result<bool, RpcError> {
    if caller.version != ProtocolVersion::V2025_11_25 {
        return Ok(false);
    }
    let refused = |message| Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message));
    match (request.take::<Option<JsonObject>>("task")?.is_some(), support) {
        (true, TaskSupport::Optional | TaskSupport::Required) => Ok(true),
        (true, _) => refused("this tool does not run as a task"),
        (false, TaskSupport::Required) => refused("this tool runs only as a task"),
        (false, _) => Ok(false),
    }
}
