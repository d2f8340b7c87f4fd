//! Offers a source's tools to a model, and runs its calls.

pub mod resources;
mod schedule;
mod search_mode;
pub mod source;
pub mod turn;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use futures::future::{BoxFuture, FutureExt, pending};
use serde::Serialize;
use tokio::sync::OnceCell;

use self::source::ToolSource;
use self::turn::{Action, Outcome, Reply, ToolCall, Turn, Version};
use super::converter::Converter;
use super::definitions::{Definitions, is_for_model};
use super::messages::shown;
use super::provider::Provider;
use super::response::{self, WrittenCall, invalid};
use super::search::Search;
use super::{json, messages};
use crate::error::{BoxError, Error, ErrorKind, Result, excerpt};
use crate::protocol::{CallToolResult, ExactObject, RawJson, Tool};
use crate::util::lock;

type Caller =
    dyn Fn(String, ExactObject) -> BoxFuture<'static, Result<CallToolResult>> + Send + Sync;
type Ranker =
    dyn Fn(Arc<[Tool]>, String) -> BoxFuture<'static, Result<Vec<String>, BoxError>> + Send + Sync;

/// The tools of a client or a hub, in the form of one provider.
///
/// Put [`definitions`](Self::definitions) in each request, and hand each response to
/// [`run`](Self::run). To ask a person in between, take its steps yourself: [`read`](Self::read),
/// [`execute_all`](Self::execute_all) and [`answer`](Self::answer). A toolbox holds no
/// conversation, so many can share it.
///
/// `definitions`, `read` and the methods that execute each ask the source for its tools. A hub
/// answers from memory. A client sends `tools/list`, unless the server lets it cache that. A tool
/// that MCP Apps keeps from the model is not offered, found or called.
///
/// ```no_run
/// use mcp_dial::model::{Provider, Toolbox};
/// use mcp_dial::{json, serde_json::Value};
///
/// # async fn ask_model(_: Value) -> Value { Value::Null }
/// # async fn run(client: mcp_dial::Client, mut messages: Vec<Value>) -> mcp_dial::Result<()> {
/// let toolbox = Toolbox::new(client, Provider::OpenAiChat);
/// let request = json!({"messages": messages, "tools": toolbox.definitions().await?});
/// let response = ask_model(request).await;
///
/// let turn = toolbox.run(&response).await?;
/// messages.extend(turn.history());
/// # Ok(()) }
/// ```
#[must_use]
pub struct Toolbox {
    source: Box<dyn ToolSource>,
    provider: Provider,
    concurrency: usize,
    search_above: usize,
    converter: Converter,
    caller: Option<Box<Caller>>,
    ranker: Option<Box<Ranker>>,
    search_tools: Definitions,
    last_listing: Mutex<LastListing>,
}

/// What the toolbox remembers from the last time that it listed the source's tools.
#[derive(Default)]
struct LastListing {
    catalog: Option<Arc<Catalog>>,
    /// Whether the last definitions were those of search mode.
    offered_search: Option<bool>,
}

impl Toolbox {
    /// Takes a [`Client`](crate::Client), a `Hub`, or another source. It sends nothing yet.
    pub fn new(source: impl ToolSource, provider: Provider) -> Self {
        Self {
            source: Box::new(source),
            provider,
            concurrency: 8,
            search_above: provider.max_tools(),
            converter: Converter::new(provider),
            caller: None,
            ranker: None,
            search_tools: Definitions::new(provider, &search_mode::tools()),
            last_listing: Mutex::default(),
        }
    }

    /// Sets how many calls of one message may run at once. The default is 8. With 1, all of them
    /// run in the model's order.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.concurrency = calls.max(1);
        self
    }

    /// Limits the text of one result, as [`Converter::max_text_size`] does.
    pub fn max_text_size(self, bytes: usize) -> Self {
        Self { converter: self.converter.max_text_size(bytes), ..self }
    }

    /// Limits the media of one result, as [`Converter::max_media_size`] does.
    pub fn max_media_size(self, bytes: usize) -> Self {
        Self { converter: self.converter.max_media_size(bytes), ..self }
    }

    /// Limits an image's width and height, as [`Converter::max_image_side`] does.
    pub fn max_image_side(self, pixels: usize) -> Self {
        Self { converter: self.converter.max_image_side(pixels), ..self }
    }

    /// Says which media types the model takes, as [`Converter::allow_media`] does.
    pub fn allow_media(self, allows: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { converter: self.converter.allow_media(allows), ..self }
    }

    /// With more tools than this, the model is offered only `search_tools` and `call_tool`. The
    /// default is the most that the provider takes: 128 for Chat Completions, 512 for Gemini, and
    /// otherwise no limit.
    ///
    /// A search gives the name, description and original schema of the five best tools, or of up to
    /// 25 if the model asks. The two definitions never change, and each search sees the current
    /// tools.
    pub fn search_above(mut self, tools: usize) -> Self {
        self.search_above = tools;
        self
    }

    /// Replaces the ranking of `search_tools`. `rank` gets the tools and the query, and gives tool
    /// names, best first. The tools are the same `Arc` until they change, so an index can be kept.
    pub fn rank_with<F>(
        mut self,
        rank: impl Fn(Arc<[Tool]>, String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<String>, BoxError>> + Send + 'static,
    {
        self.ranker = Some(Box::new(move |tools, query| rank(tools, query).boxed()));
        self
    }

    /// Makes each call through `call`, say to set a [`Call`](crate::Call)'s options. It gets the
    /// tool's real name and arguments, in search mode too. To refuse a call, give an error of the
    /// kind [`Refused`](ErrorKind::Refused).
    ///
    /// ```no_run
    /// # use mcp_dial::model::{Provider, Toolbox};
    /// # fn run(client: mcp_dial::Client) {
    /// let toolbox = Toolbox::new(client.clone(), Provider::Anthropic);
    /// let toolbox = toolbox.call_with(move |name, arguments| {
    ///     client.call_tool(name, arguments).on_progress(|p| eprintln!("{}", p.progress))
    /// });
    /// # }
    /// ```
    pub fn call_with<F>(
        mut self,
        call: impl Fn(String, ExactObject) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<CallToolResult>> + Send + 'static,
    {
        self.caller = Some(Box::new(move |name, arguments| call(name, arguments).boxed()));
        self
    }

    /// Returns the `tools` for the next request, from the source's current tools. It fails only
    /// if the source cannot list them.
    pub async fn definitions(&self) -> Result<Definitions> {
        let catalog = self.catalog().await?;
        let searches = catalog.visible.len() > self.search_above;
        lock(&self.last_listing).offered_search = Some(searches);
        Ok(if searches { &self.search_tools } else { catalog.definitions(self.provider) }.clone())
    }

    /// Takes a whole turn: it [reads](Self::read) a response, [executes](Self::execute_all) its
    /// calls and [answers](Self::answer) them. A call that fails is answered like any other. After
    /// `Err`, nothing has run.
    pub async fn run(&self, response: &(impl Serialize + ?Sized)) -> Result<Turn> {
        self.run_until(response, pending::<()>()).await
    }

    /// Like [`run`](Self::run), but when `stop` ends, the calls under way are cancelled. The turn
    /// keeps what has finished, and answers the other calls as interrupted.
    pub async fn run_until(
        &self,
        response: &(impl Serialize + ?Sized),
        stop: impl Future,
    ) -> Result<Turn> {
        let response = response::read(self.provider, &json::given(response)?)?;
        let mut stop = std::pin::pin!(stop);
        let Some(catalog) = self.catalog_for(response.calls.len(), &mut stop).await else {
            let reply = self.reply(response, &Err(invalid("the turn was interrupted"))).await;
            let outcomes =
                Vec::from_iter(reply.calls.iter().map(|call| Outcome::interrupted(call, false)));
            return Ok(self.answer(reply, outcomes));
        };
        let reply = self.reply(response, &catalog).await;
        let outcomes = self.schedule(&reply.calls, &catalog, stop).await;
        Ok(self.answer(reply, outcomes))
    }

    /// Reads a response and finds the tool for each call, without running any. This is the first
    /// step of a turn.
    ///
    /// `response` is the whole response: a `Value`, a `RawJson`, or its text. A `Value` has already
    /// rounded any number past 64 bits. The message alone is taken too, but does not say whether
    /// it was cut off.
    ///
    /// It fails if the provider answered with an error, if the response is malformed, or if the
    /// model was stopped before it wrote anything. A wrong call has a
    /// [`problem`](ToolCall::problem) instead.
    ///
    /// | The response | What `read` gives |
    /// | --- | --- |
    /// | An error, a failed generation, or JSON of another shape | `Err`, with the provider's message |
    /// | Cut off or filtered, with no text and no call | `Err` |
    /// | Cut off by the token limit | `Stop::Length`. The last call is answered, and not run. |
    /// | Refused or filtered | `Stop::Refused`. No call is run. |
    /// | Paused (Anthropic's `pause_turn`) | `Stop::Paused`. The turn is not final, so the loop asks again. |
    /// | Stopped for an unknown reason | `Stop::Other`, treated like `Length` |
    ///
    /// The reply's `messages` has the model's message, with its reasoning and signatures untouched,
    /// but without what would make an endpoint refuse every later request. Broken arguments become
    /// `{}`, a name that the provider refuses is replaced, and blank text and empty messages are
    /// dropped. So is a last reasoning item of Responses that led to nothing. Where arguments are
    /// an object, a number that a `Value` cannot hold is kept as a string of its digits; the tool
    /// gets the number.
    pub async fn read(&self, response: &(impl Serialize + ?Sized)) -> Result<Reply> {
        let response = response::read(self.provider, &json::given(response)?)?;
        let catalog = self.current_catalog(response.calls.len()).await;
        Ok(self.reply(response, &catalog).await)
    }

    /// Executes one call. Dropping the future cancels it.
    ///
    /// The tool does not run if it is gone, or if its schema or annotations have changed since the
    /// call was read.
    pub async fn execute(&self, call: &ToolCall) -> Outcome {
        Outcome::new(call, self.perform(call, &self.current_catalog(1).await).await)
    }

    /// Executes all calls of a reply, which is the second step of a turn. Read-only calls run
    /// concurrently. Any other call keeps its place among the calls to its server.
    ///
    /// When `stop` ends, the calls that have not finished are cancelled, and their outcomes are
    /// [`Interrupted`](crate::model::Status::Interrupted). Pass `std::future::pending::<()>()` for none.
    ///
    /// If a call finds that its server has crashed or restarted, the later calls that may write are
    /// answered without being run. Calls ask for progress, so a tool that reports it does not time
    /// out.
    pub async fn execute_all(&self, calls: &[ToolCall], stop: impl Future) -> Vec<Outcome> {
        let mut stop = std::pin::pin!(stop);
        match self.catalog_for(calls.len(), &mut stop).await {
            Some(catalog) => self.schedule(calls, &catalog, stop).await,
            None => self.schedule(calls, &Err(invalid("the turn was interrupted")), async {}).await,
        }
    }

    /// Writes the messages that answer a reply's calls, which is the third step of a turn. The
    /// outcomes may come in any order. A call that has none is answered as interrupted, and as one
    /// that may have run.
    ///
    /// | What happened | `status()` | The model reads |
    /// | --- | --- | --- |
    /// | An unknown name | `Failed` | `The tool did not run: there is no tool named "notes"; the closest are find_notes` |
    /// | Broken JSON | `Failed` | `The tool did not run: the arguments are not valid JSON: …` |
    /// | The tool's own error | `Failed` | `The tool was called, and reported an error:` and its content |
    /// | A crash or a timeout | `Failed` | `The tool may have run, so check before you call it again: …` |
    /// | `deny`, an interceptor's refusal, or `ErrorKind::Refused` from `call_with` | `Denied` | `The tool did not run:` and your reason |
    /// | The turn was stopped | `Interrupted` | That the tool did not run or, if it had started, that it may have |
    ///
    /// Of a failure to connect, a lost connection, a restart and a timeout, the model learns only
    /// the kind, since the error can hold a child's stderr.
    pub fn answer(&self, reply: Reply, outcomes: impl IntoIterator<Item = Outcome>) -> Turn {
        let mut given: HashMap<_, _> = outcomes
            .into_iter()
            .map(|outcome| ((outcome.position, outcome.id.clone()), outcome))
            .collect();
        let (mut writer, mut outcomes, mut answers) = (self.converter.writer(), vec![], vec![]);
        for call in &reply.calls {
            let mut outcome =
                given.remove(&(call.position, call.id.clone())).unwrap_or_else(|| {
                    let refused = call.refusal().map(|error| Outcome::new(call, Err(error)));
                    refused.unwrap_or_else(|| Outcome::interrupted(call, true))
                });
            let shown = writer.outcome(&outcome.result);
            outcome.is_partial = shown.is_partial;
            answers.push(messages::Answer { id: call.id.as_deref(), name: &call.name, shown });
            outcomes.push(outcome);
        }
        let messages = messages::answers(self.provider.api(), &answers);
        Turn { reply, messages, outcomes }
    }

    /// The catalog for this many calls, or `None` if `stop` ends first.
    async fn catalog_for(&self, calls: usize, stop: impl Future) -> Option<Result<Arc<Catalog>>> {
        tokio::select! {
            biased;
            catalog = self.current_catalog(calls) => Some(catalog),
            _ = stop => None,
        }
    }

    /// Without calls, the source is not asked.
    async fn current_catalog(&self, calls: usize) -> Result<Arc<Catalog>> {
        if calls == 0 {
            return Ok(Arc::new(Catalog::new(Arc::new([]))));
        }
        self.catalog().await.map_err(|error| error.with_may_have_run(false))
    }

    /// The source's present tools. What was worked out for them is kept while they stay the same.
    async fn catalog(&self) -> Result<Arc<Catalog>> {
        let listed = self.source.tools().await?;
        let known = lock(&self.last_listing).catalog.clone().filter(|known| known.is_of(&listed));
        let catalog = known.unwrap_or_else(|| Arc::new(Catalog::new(listed)));
        lock(&self.last_listing).catalog = Some(Arc::clone(&catalog));
        Ok(catalog)
    }

    async fn reply(&self, response: response::Response, catalog: &Result<Arc<Catalog>>) -> Reply {
        let response::Response { messages, text, stop, calls: written, .. } = response;
        let mut calls = Vec::new();
        for (position, written) in written.into_iter().enumerate() {
            let WrittenCall { id, name, arguments: written, .. } = written;
            let (version, tool, arguments, action) =
                (Version, None, ExactObject::new(), Action::Call);
            let mut call = ToolCall { version, position, id, name, tool, arguments, action };
            call.action = match catalog {
                Ok(catalog) => (self.resolve_call(&mut call, written, catalog).await)
                    .unwrap_or_else(|error| Action::Reject(error.to_string())),
                Err(error) => Action::Unavailable(shown::cause(error)),
            };
            calls.push(call);
        }
        Reply { version: Version, messages, text, stop, calls }
    }

    /// Sets the call's tool and arguments, as far as they can be known.
    async fn resolve_call(
        &self,
        call: &mut ToolCall,
        written: Result<RawJson, String>,
        catalog: &Catalog,
    ) -> Result<Action> {
        let offered_search = lock(&self.last_listing).offered_search;
        if !offered_search.unwrap_or(catalog.visible.len() > self.search_above) {
            let Some(definition) = catalog.definitions(self.provider).get(&call.name) else {
                return Err(self.unknown_tool(&call.name, catalog, false).await);
            };
            call.tool = catalog.get(definition.tool_name()).cloned();
            call.arguments = definition.restore(written.map_err(invalid)?)?;
            return Ok(Action::Call);
        }
        let Some(definition) = self.search_tools.get(&call.name) else {
            let (search, call) = (search_mode::SEARCH, search_mode::CALL);
            return Err(invalid(format!("find a tool with {search}, and call it through {call}")));
        };
        let arguments = definition.restore(written.map_err(invalid)?)?;
        if call.name == search_mode::SEARCH {
            (call.tool, call.arguments) = (search_mode::tools().into_iter().next(), arguments);
            return Ok(Action::Search);
        }
        let (name, arguments) = search_mode::read_call(&arguments)?;
        (call.tool, call.arguments) = (catalog.get(&name).cloned(), arguments);
        match call.tool {
            Some(_) => Ok(Action::Call),
            None => Err(self.unknown_tool(&name, catalog, true).await),
        }
    }

    async fn schedule(
        &self,
        calls: &[ToolCall],
        catalog: &Result<Arc<Catalog>>,
        stop: impl Future,
    ) -> Vec<Outcome> {
        let execute = |call| async move { Outcome::new(call, self.perform(call, catalog).await) };
        schedule::run(calls, self.concurrency, &*self.source, execute, stop).await
    }

    async fn perform(
        &self,
        call: &ToolCall,
        catalog: &Result<Arc<Catalog>>,
    ) -> Result<CallToolResult> {
        // The source's own error tells the host more than what the call has kept of it.
        let catalog = match (call.refusal(), catalog) {
            (Some(_), Err(error)) if matches!(call.action, Action::Unavailable(_)) => {
                return Err(error.clone());
            }
            (Some(refusal), _) => return Err(refusal),
            (None, catalog) => catalog.as_ref().map_err(Error::clone)?,
        };
        if call.action == Action::Search {
            let found = self.search(&call.arguments, catalog).await;
            return found.map_err(|error| error.with_may_have_run(false));
        }
        let (name, arguments) = (call.tool_name(), call.arguments.clone());
        let is_unchanged = catalog.get(name).zip(call.tool.as_ref()).is_some_and(|(now, then)| {
            now.input_schema == then.input_schema && now.annotations == then.annotations
        });
        match &self.caller {
            _ if !is_unchanged => Err(invalid("it has changed or gone since the call was made")),
            Some(caller) => caller(name.to_owned(), arguments).await,
            None => self.source.call_tool(name, arguments).await,
        }
    }

    /// Suggests tools, by the names that the model is to use for them.
    async fn unknown_tool(&self, name: &str, catalog: &Catalog, searches: bool) -> Error {
        let similar = catalog.search().await.map(|search| search.find(name, 3)).unwrap_or_default();
        let names: Vec<String> = if searches {
            similar.iter().map(|tool| tool.name.clone()).collect()
        } else {
            Definitions::new(self.provider, similar)
                .iter()
                .map(|definition| definition.name().into())
                .collect()
        };
        let mut message = format!("there is no tool named {:?}", excerpt(name));
        if !names.is_empty() {
            message += &format!("; the closest are {}", names.join(", "));
        }
        invalid(message)
    }

    async fn search(&self, arguments: &ExactObject, catalog: &Catalog) -> Result<CallToolResult> {
        let (query, limit) = search_mode::read_search(arguments)?;
        let found = match &self.ranker {
            None => catalog.search().await?.find(query, limit),
            Some(rank) => {
                let failed =
                    |cause| Error::new(ErrorKind::Handler, format!("the search failed: {cause}"));
                let names =
                    rank(Arc::clone(&catalog.visible), query.into()).await.map_err(failed)?;
                names.iter().filter_map(|name| catalog.get(name)).take(limit).collect()
            }
        };
        Ok(search_mode::found(&found, self.converter.limits.text))
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolbox").field("provider", &self.provider).finish_non_exhaustive()
    }
}

/// One version of a source's tools, with the definitions and the search index built from it.
pub struct Catalog {
    listed: Arc<[Tool]>,
    /// The tools that the model may know of.
    pub visible: Arc<[Tool]>,
    definitions: OnceLock<Definitions>,
    search: OnceCell<Search>,
}

impl Catalog {
    pub fn new(listed: Arc<[Tool]>) -> Self {
        let visible = if listed.iter().all(is_for_model) {
            Arc::clone(&listed)
        } else {
            listed.iter().filter(|tool| is_for_model(tool)).cloned().collect()
        };
        Self { listed, visible, definitions: OnceLock::new(), search: OnceCell::new() }
    }

    pub fn is_of(&self, listed: &Arc<[Tool]>) -> bool {
        Arc::ptr_eq(&self.listed, listed) || self.listed == *listed
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.visible.iter().find(|tool| tool.name == name)
    }

    pub fn definitions(&self, provider: Provider) -> &Definitions {
        self.definitions.get_or_init(|| Definitions::new(provider, self.visible.iter()))
    }

    /// The index, which is built on first use, off the async threads.
    pub async fn search(&self) -> Result<&Search> {
        let build = || {
            let tools = Arc::clone(&self.visible);
            crate::runtime::spawn_blocking(|| Search::new(tools))
        };
        let failed =
            |cause| Error::new(ErrorKind::Closed, format!("cannot index the tools: {cause}"));
        self.search.get_or_try_init(build).await.map_err(failed)
    }
}
