//! Puts a server's request for input to the handler for it, however the request arrived.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use serde::Deserialize;
use serde_json::Value;

use super::client::Client;
use super::handlers::{Context, ElicitationHandler, Origin, RootsHandler, SamplingHandler};
use super::state::{Answerer, ClientState};
use crate::connection::CallState;
use crate::error::{BoxError, excerpt};
use crate::protocol::json::lenient::Lenient;
use crate::protocol::{
    ClientCapabilities, CreateMessageRequest, ElicitAction, ElicitMode, ElicitRequest,
    ElicitResult, ElicitationCapability, ExactObject, FormField, InputRequest, JsonObject,
    ListCapability, ListRootsResult, RawJson, RequestId, RpcError, SamplingCapability,
    SamplingContent, keys, method,
};
use crate::wire;

type Fields = Vec<FormField>;
type Answer<'a> = BoxFuture<'a, Result<RawJson, BoxError>>;

type Handler = Arc<dyn Fn(InputRequest, Context) -> Answer<'static> + Send + Sync>;

/// Each is a closure, so that a program holds the code of only those that it sets.
#[derive(Clone, Default)]
pub(super) struct Handlers {
    elicitation: Option<(Handler, ElicitationCapability)>,
    sampling: Option<(Handler, SamplingCapability)>,
    roots: Option<Handler>,
    pub other: Option<Handler>,
}

impl Answerer for Handlers {
    fn answer<'a>(
        &'a self,
        core: Arc<ClientState>,
        id: RequestId,
        request: &'a InputRequest,
        origin: Option<Arc<CallState>>,
        is_likely_repeat: bool,
    ) -> Answer<'a> {
        let (client, origin) = (Client::guest(core), origin.map(Origin));
        let context = Context { client, id, origin, is_likely_repeat };
        let answer = AssertUnwindSafe(self.ask_handler(request, context)).catch_unwind();
        answer.map(|answer| answer.unwrap_or_else(|_| Err("the handler panicked".into()))).boxed()
    }
}

impl Handlers {
    pub fn set_elicitation(&mut self, handler: Arc<dyn ElicitationHandler>) {
        let capability = handler.capability();
        let ask = move |request, context| elicit(handler.clone(), request, context).boxed();
        self.elicitation = Some((Arc::new(ask), capability));
    }

    pub fn set_sampling(&mut self, handler: Arc<dyn SamplingHandler>) {
        let capability = handler.capability();
        let ask = move |request, context| sample(handler.clone(), request, context).boxed();
        self.sampling = Some((Arc::new(ask), capability));
    }

    pub fn set_roots(&mut self, handler: Arc<dyn RootsHandler>) {
        let ask = move |request, context| list_roots(handler.clone(), request, context).boxed();
        self.roots = Some(Arc::new(ask));
    }

    pub fn declare(&self, capabilities: &mut ClientCapabilities) {
        if let Some((_, capability)) = &self.elicitation {
            capabilities.elicitation.get_or_insert_with(|| capability.clone());
        }
        if let Some((_, capability)) = &self.sampling {
            capabilities.sampling.get_or_insert_with(|| capability.clone());
        }
        if self.roots.is_some() {
            let announced = ListCapability { list_changed: Some(true), ..Default::default() };
            capabilities.roots.get_or_insert(announced);
        }
    }

    async fn ask_handler(
        &self,
        request: &InputRequest,
        context: Context,
    ) -> Result<RawJson, BoxError> {
        if let Some(relay) = context.origin.as_ref().and_then(|origin| origin.0.relay()) {
            return Ok(relay.answer(request.clone()).await?);
        }
        let own = match request.method.as_str() {
            method::ELICIT => self.elicitation.as_ref().map(|(handler, _)| handler),
            method::CREATE_MESSAGE => self.sampling.as_ref().map(|(handler, _)| handler),
            method::LIST_ROOTS => self.roots.as_ref(),
            _ => None,
        };
        let none = || RpcError::new(RpcError::METHOD_NOT_FOUND, "the client has no handler for it");
        own.or(self.other.as_ref()).ok_or_else(none)?(request.clone(), context).await
    }
}

async fn elicit(
    handler: Arc<dyn ElicitationHandler>,
    request: InputRequest,
    context: Context,
) -> Result<RawJson, BoxError> {
    let question: ElicitRequest = params(&request)?;
    let fields = form_fields(&question, context.client.client_capabilities())?;
    let mut answer = finish(handler.elicit(question, context).await?, fields)?;
    answer.meta = name_task(&request, answer.meta);
    Ok(RawJson::new(&answer)?)
}

async fn sample(
    handler: Arc<dyn SamplingHandler>,
    request: InputRequest,
    context: Context,
) -> Result<RawJson, BoxError> {
    let question: CreateMessageRequest = params(&request)?;
    let declared = context.client.client_capabilities();
    let takes_tools = declared.sampling.as_ref().is_some_and(|it| it.tools.is_some());
    let has_tools = question.tools.as_ref().is_some_and(|tools| !tools.is_empty());
    if (has_tools || question.tool_choice.is_some()) && !takes_tools {
        return Err(invalid("the client has not declared sampling with tools"));
    }
    let mut answer = handler.create_message(question, context).await?;
    // Revisions without tools have no list of blocks either.
    if let SamplingContent::Many(blocks) = &mut answer.content
        && blocks.len() == 1
        && !has_tools
    {
        answer.content = blocks.remove(0).into();
    }
    answer.meta = name_task(&request, answer.meta);
    Ok(RawJson::new(&answer)?)
}

async fn list_roots(
    handler: Arc<dyn RootsHandler>,
    request: InputRequest,
    context: Context,
) -> Result<RawJson, BoxError> {
    let mut answer = ListRootsResult::new(handler.list_roots(context).await?);
    answer.extra.extend(name_task(&request, None).map(|meta| ("_meta".into(), meta.into())));
    Ok(RawJson::new(&answer)?)
}

fn params<T: Lenient>(request: &InputRequest) -> Result<T, BoxError> {
    let json = request.params.as_ref().map_or("{}", RawJson::as_str);
    wire::decode_lenient(json.as_bytes()).map_err(invalid)
}

/// The answer to a task's input request must name the task too.
fn name_task(question: &InputRequest, mut meta: Option<ExactObject>) -> Option<ExactObject> {
    #[derive(Deserialize)]
    struct Params {
        _meta: JsonObject,
    }
    let asked = question.params.as_ref().and_then(|params| params.parse::<Params>().ok());
    if let Some(task) = asked.and_then(|mut asked| asked._meta.remove(keys::RELATED_TASK)) {
        meta.get_or_insert_default().insert(keys::RELATED_TASK.into(), task);
    }
    meta
}

fn invalid(message: impl ToString) -> BoxError {
    RpcError::new(RpcError::INVALID_PARAMS, message.to_string()).into()
}

/// The fields of a form, or `None` for a URL. A mode that was not declared is refused.
fn form_fields(
    question: &ElicitRequest,
    declared: &ClientCapabilities,
) -> Result<Option<Fields>, BoxError> {
    let modes = declared.elicitation.clone().unwrap_or_default();
    match question.mode.as_ref().unwrap_or(&ElicitMode::Form) {
        ElicitMode::Form if modes.form.is_some() || modes.url.is_none() => {
            Ok(Some(question.fields()))
        }
        ElicitMode::Url if modes.url.is_some() => Ok(None),
        mode => Err(invalid(format!(
            "the client has not declared `{}` elicitation",
            excerpt(mode.as_str())
        ))),
    }
}

/// Fills in a form's defaults, and checks its values. Only an accepted form has content.
fn finish(mut answer: ElicitResult, fields: Option<Fields>) -> Result<ElicitResult, BoxError> {
    let content = answer.content.take();
    if let Some(fields) = fields.filter(|_| answer.action == ElicitAction::Accept) {
        let mut values: ExactObject = match content {
            Some(Value::Object(values)) => values.into(),
            None | Some(Value::Null) => ExactObject::new(),
            Some(_) => return Err("the content of an accepted form must be a JSON object".into()),
        };
        for field in fields {
            let checked = match (values.get(&field.name), &field.default) {
                (None, Some(default)) => {
                    values.insert_raw(field.name.clone(), default.clone());
                    Ok(())
                }
                (None | Some(Value::Null), _) if field.required => Err("It is required.".into()),
                (None | Some(Value::Null), _) => Ok(()),
                (Some(value), _) => field.check(value),
            };
            let name = || excerpt(&field.name);
            checked
                .map_err(|mistake| format!("the form's field `{}` is wrong. {mistake}", name()))?;
        }
        values.retain(|_, value| !value.is_null());
        // As text, so that a default keeps its digits.
        answer.extra.insert_raw("content".into(), RawJson::new(&values)?);
    }
    Ok(answer)
}
