//! Runs a request on the backend, and gives its steps the form of the caller's era.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::json;
use tracing::Instrument;

use super::link::{Link, Outcome};
use super::tasks;
use crate::protocol::{InputRequiredResult, RawJson, RpcError, method};
use crate::server::error::{internal_error, invalid_params};
use crate::server::message::revisions;
use crate::server::pending::request_state::{RequestState, Resume, fingerprint};
use crate::server::pending::rounds::{Answers, Paused, Round};
use crate::server::request::Request;
use crate::server::request::running::{Event, PendingInput, Report, Running, Step};
use crate::wire::json::raw;

pub async fn run(link: &Link, request: &Request) -> Outcome {
    if let Some(name) = method::name_parameter(request.method())
        && request.name().is_empty()
    {
        request.param::<String>(name)?;
    }
    if request.caller().is_modern() {
        run_round(link, request).await
    } else {
        run_to_end(link, request).await
    }
}

fn start(link: &Link, request: &Request) -> Running {
    let (backend, own) = (link.core.backend.clone(), request.clone());
    // A task runs on after its request has been answered, and stays in its trace.
    Running::new(request.clone(), async move { backend.handle(own).await }.in_current_span())
}

/// Counts a result before it is copied into the form of the caller's revision.
fn counted(request: &Request, outcome: Result<RawJson, RpcError>) -> Result<RawJson, RpcError> {
    let result = outcome?;
    request.count_result(result.as_str().len())?;
    Ok(result)
}

async fn report(link: &Link, request: &Request, report: Report) {
    if let Some(notification) = request.notification(report, None) {
        link.outlet.send(notification).await;
    }
}

/// Before 2026-07-28, an input request is a request to the client, and the handler waits.
async fn run_to_end(link: &Link, request: &Request) -> Outcome {
    let mut running = start(link, request);
    let mut inputs = None::<FuturesUnordered<_>>;
    loop {
        let step = tokio::select! {
            biased;
            Some(()) = async { inputs.as_mut()?.next().await } => continue,
            step = running.next() => step,
        };
        match step {
            Step::Event(Event::Report(said)) => report(link, request, said).await,
            Step::Event(Event::Input(input)) => {
                inputs.get_or_insert_default().push(ask(link, input))
            }
            Step::Event(Event::BecomeTask(_waiting)) => {
                return tasks::start(link, request, running);
            }
            Step::Done(outcome) => {
                let version = request.caller().protocol_version();
                let result = counted(request, outcome)?;
                return revisions::to_legacy(result.as_str(), request.method(), version)
                    .ok_or_else(|| internal_error(format!("{version} has no input rounds")));
            }
        }
    }
}

/// The input request is withdrawn if its asker stops waiting.
async fn ask(link: &Link, PendingInput { request, mut answer, .. }: PendingInput) {
    let answered = tokio::select! {
        answered = link.session.inputs.ask(&link.outlet, &request) => answered,
        () = answer.closed() => None,
    };
    if let Some(outcome) = answered {
        let _ = answer.send(outcome);
    }
}

/// On 2026-07-28, an input request ends the request, and the client sends it again with the answer.
async fn run_round(link: &Link, request: &Request) -> Outcome {
    let has_rounds =
        matches!(request.method(), method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE);
    let (mut running, mut round) =
        if has_rounds { resume(link, request)? } else { (start(link, request), Round::default()) };
    while !round.needs_input() {
        match running.next().await {
            Step::Event(Event::Report(said)) => report(link, request, said).await,
            Step::Event(Event::Input(input)) if has_rounds => round.put(input),
            Step::Event(Event::Input(_fails)) => {}
            Step::Event(Event::BecomeTask(_waiting)) => match request.caller().require_tasks() {
                Ok(()) => return tasks::start(link, request, running),
                Err(missing) if running.request().is_task_required() => return Err(missing),
                Err(_) => {}
            },
            Step::Done(outcome) => {
                return finish(link, request, &counted(request, outcome)?, round);
            }
        }
    }
    // Input requests that were asked side by side share a round.
    let asked = running.request().clone();
    while let Some(event) = asked.events().pop_if(|event| !matches!(event, Event::BecomeTask(_))) {
        match event {
            Event::Input(input) => round.put(input),
            Event::Report(said) => report(link, request, said).await,
            Event::BecomeTask(_) => {}
        }
    }
    input_required(link, request, running, round)
}

fn resume(link: &Link, request: &Request) -> Result<(Running, Round), RpcError> {
    let responses: Answers = request.param::<Option<_>>("inputResponses")?.unwrap_or_default();
    if responses.values().any(|answer| !answer.as_str().starts_with('{')) {
        return Err(invalid_params("each of `inputResponses` must be an object"));
    }
    let round = match RequestState::open(request, &link.core.options)? {
        None => {
            request.set_backend_round(None);
            Round::first(responses)
        }
        Some(RequestState { answers, resume: Resume::Rerun(names) }) => {
            Round::rerun(answers, &names, responses)
        }
        Some(RequestState { answers, resume: Resume::Backend(state) }) => {
            request.set_backend_round(state);
            Round::rerun(answers, &Default::default(), Answers::new())
        }
        Some(RequestState { resume: Resume::Paused(id), .. }) => {
            let mut paused = link.core.shared.paused.resume(&id, fingerprint(request)?)?;
            paused.round.resume(responses);
            return Ok((paused.running, paused.round));
        }
    };
    Ok((start(link, request), round))
}

fn input_required(link: &Link, request: &Request, running: Running, mut round: Round) -> Outcome {
    let (options, input_requests) = (&link.core.options, Some(round.requests()));
    let state = if running.request().is_kept_between_rounds() {
        let call = Paused { running, round, fingerprint: fingerprint(request)? };
        let id = link.core.shared.paused.pause(call, options, &link.lifetime)?;
        RequestState { answers: Answers::new(), resume: Resume::Paused(id) }
    } else {
        // Dropped before its input requests, so that it does not see them fail.
        drop(running);
        RequestState { answers: round.take_used(), resume: Resume::Rerun(round.names()) }
    };
    let request_state = Some(state.seal(request, options)?);
    let result = raw::encode(&InputRequiredResult { input_requests, request_state })?;
    let result = raw::with_member(result.as_str(), "resultType", r#""input_required""#);
    Ok(link.to_modern(request, &result).json)
}

/// The state of a round that the backend asks for itself travels inside the server's.
fn finish(link: &Link, request: &Request, result: &RawJson, mut round: Round) -> Outcome {
    let result = link.to_modern(request, result.as_str());
    if result.is_complete || raw::member(&result.json, "resultType") != Some(r#""input_required""#)
    {
        return Ok(result.json);
    }
    let own = raw::member(&result.json, "requestState")
        .and_then(|state| serde_json::from_str(state).ok());
    let state = RequestState { answers: round.take_used(), resume: Resume::Backend(own) };
    let state = json!(state.seal(request, &link.core.options)?).to_string();
    Ok(raw::with_member(&result.json, "requestState", &state))
}
