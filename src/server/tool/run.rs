//! Runs a handler as a series of steps. Whoever takes the steps decides what they mean on the
//! wire, which is how one handler serves both eras, tasks and direct calls.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::{ToolCall, ToolDefinition, ToolResult};
use crate::error::Result;
use crate::protocol::{InputRequest, LoggingLevel, TaskSupport, Tool};
use crate::server::caller::Caller;
use crate::validator::Validator;
use crate::wire::headers::Mirror;

/// How far a handler may run ahead of the one who takes its steps.
const QUEUED_EVENTS: usize = 32;

type Handler = Box<dyn Fn(ToolCall) -> BoxFuture<'static, ToolResult> + Send + Sync>;

/// A tool that is ready to run.
pub struct Entry {
    pub tool: Tool,
    pub mirrors: Vec<Mirror>,
    validator: Option<Validator>,
    handler: Handler,
}

pub enum Step {
    Event(Event),
    Done(ToolResult),
}

pub enum Event {
    Report(Report),
    Question(Question),
    /// The handler waits until this is dropped.
    BecomeTask(oneshot::Sender<()>),
}

pub enum Report {
    Progress { progress: f64, total: Option<f64>, message: Option<String> },
    Log(LoggingLevel, Value),
}

pub struct Question {
    pub request: InputRequest,
    pub answer: oneshot::Sender<Result<Value>>,
}

/// The detail of an error that says which client capabilities a call needed.
pub struct Missing(pub Value);

impl Entry {
    pub fn checked<F>(
        definition: &ToolDefinition,
        handler: impl Fn(ToolCall) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = ToolResult> + Send + 'static,
    {
        let (validator, mirrors) = definition.compile()?;
        let handler = Box::new(move |call| handler(call).boxed());
        Ok(Self { tool: definition.tool.clone(), mirrors, validator: Some(validator), handler })
    }

    pub fn unchecked<F>(tool: Tool, handler: impl Fn(ToolCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ToolResult> + Send + 'static,
    {
        let mirrors = Mirror::find_all(&tool.input_schema).unwrap_or_default();
        Self {
            tool,
            mirrors,
            validator: None,
            handler: Box::new(move |call| handler(call).boxed()),
        }
    }

    pub fn task_support(&self) -> &TaskSupport {
        let declared = self.tool.execution.as_ref().and_then(|it| it.task_support.as_ref());
        declared.unwrap_or(&TaskSupport::Forbidden)
    }

    pub fn start(self: Arc<Self>, arguments: Value, caller: Arc<Caller>) -> Running {
        let (sender, events) = mpsc::channel(QUEUED_EVENTS);
        let run = async move {
            let checked = self.validator.as_ref().map_or(Ok(()), |it| it.check(&arguments));
            checked.map_err(|mistakes| format!("invalid arguments: {mistakes}"))?;
            let Value::Object(arguments) = arguments else {
                return Err("invalid arguments: they must be a JSON object".into());
            };
            (self.handler)(ToolCall::new(self.tool.name.clone(), arguments, caller, sender)).await
        };
        // The panic's own words may hold anything, so they go to the panic hook alone.
        let handler = AssertUnwindSafe(run)
            .catch_unwind()
            .map(|caught| caught.unwrap_or_else(|_| Err("the tool's handler panicked".into())));
        Running { events, handler: handler.boxed(), outcome: None }
    }
}

/// A handler in progress. It runs only while its next step is awaited, and ends when dropped.
pub struct Running {
    // Dropped first, so that the handler's own destructors see the call as cancelled.
    events: mpsc::Receiver<Event>,
    handler: BoxFuture<'static, ToolResult>,
    outcome: Option<ToolResult>,
}

impl Running {
    /// Every event comes before `Done`, which is the last step. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Step {
        let outcome = match self.outcome.take() {
            Some(outcome) => outcome,
            None => tokio::select! {
                biased;
                Some(event) = self.events.recv() => return Step::Event(event),
                outcome = &mut self.handler => outcome,
            },
        };
        self.events.close();
        let Some(event) = self.queued() else { return Step::Done(outcome) };
        self.outcome = Some(outcome);
        Step::Event(event)
    }

    /// An event that has already happened.
    pub fn queued(&mut self) -> Option<Event> {
        self.events.try_recv().ok()
    }
}
