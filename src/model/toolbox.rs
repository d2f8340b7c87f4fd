//! Offers a source's tools to a model, and runs its calls.

use std::fmt;
use std::sync::{Arc, Mutex};

use futures::future::{BoxFuture, FutureExt, join_all};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::calls::{self, ModelCall};
use super::catalog::Catalog;
use super::definitions::Definitions;
use super::provider::{Api, Provider};
use super::reply::{Limits, Writer};
use super::source::ToolSource;
use super::turn::{Outcome, Turn};
use super::{messages, search_mode};
use crate::error::{BoxError, Error, ErrorKind, Result, excerpt};
use crate::protocol::{CallToolResult, JsonObject, Tool};
use crate::util::lock;

type Caller =
    dyn Fn(String, JsonObject) -> BoxFuture<'static, Result<CallToolResult>> + Send + Sync;
type Ranker =
    dyn Fn(Arc<[Tool]>, String) -> BoxFuture<'static, Result<Vec<String>, BoxError>> + Send + Sync;

/// The tools of a client or a hub, in the form of one provider.
///
/// Put [`definitions`](Self::definitions) in each request, and hand each answer to
/// [`run`](Self::run). It holds no conversation, so many can share it.
///
/// ```no_run
/// use mcp_dial::model::{Provider, Toolbox};
/// use mcp_dial::{json, serde_json::Value};
///
/// # async fn ask_model(_: Value) -> Value { Value::Null }
/// # async fn run(client: mcp_dial::Client, mut messages: Vec<Value>) -> mcp_dial::Result<()> {
/// let toolbox = Toolbox::new(client, Provider::OpenAiChat);
/// let request = json!({"messages": messages, "tools": toolbox.definitions().await?});
/// let message = ask_model(request).await;
///
/// let turn = toolbox.run(&message).await?;
/// messages.push(message);
/// messages.extend(turn.messages);
/// # Ok(()) }
/// ```
#[must_use]
pub struct Toolbox {
    source: Box<dyn ToolSource>,
    provider: Provider,
    concurrency: usize,
    search_above: usize,
    limits: Limits,
    caller: Option<Box<Caller>>,
    ranker: Option<Box<Ranker>>,
    search_tools: Definitions,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    catalog: Option<Arc<Catalog>>,
    /// Whether the last definitions were those of search mode.
    offered_search: Option<bool>,
}

/// A call of the model's that was understood.
enum Action {
    Search(JsonObject),
    Call(String, JsonObject),
}

impl Toolbox {
    /// Takes a [`Client`](crate::Client), a `Hub`, or another source. It sends nothing yet.
    pub fn new(source: impl ToolSource, provider: Provider) -> Self {
        // Most of OpenAI's models refuse a request that holds audio.
        let hears = !matches!(provider.api(), Api::Chat | Api::Responses);
        let allows_media =
            Arc::new(move |mime_type: &str| hears || !mime_type.starts_with("audio/"));
        Self {
            source: Box::new(source),
            provider,
            concurrency: 8,
            search_above: provider.max_tools(),
            limits: Limits { text: 50_000, media: 5_000_000, allows_media },
            caller: None,
            ranker: None,
            search_tools: Definitions::new(provider, &search_mode::tools()),
            state: Mutex::default(),
        }
    }

    /// Sets how many calls of one message run at once. The default is 8. With 1, they run in the
    /// model's order.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.concurrency = calls.clamp(1, Semaphore::MAX_PERMITS);
        self
    }

    /// Sets how many bytes of text of one result the model is shown. The default is 50,000.
    pub fn max_text_size(mut self, bytes: usize) -> Self {
        self.limits.text = bytes;
        self
    }

    /// Sets how many bytes of images, audio and PDFs of one result the model is shown, counted in
    /// base64. The default is 5,000,000. Pass 0 for a model that reads only text.
    pub fn max_media_size(mut self, bytes: usize) -> Self {
        self.limits.media = bytes;
        self
    }

    /// Says which media types the model takes, of those that the provider has a form for. By
    /// default that is all of them, except audio for OpenAI.
    pub fn allow_media(mut self, allows: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.limits.allows_media = Arc::new(allows);
        self
    }

    /// With more tools than this, the model is offered only `search_tools` and `call_tool`. The
    /// default is the most that the provider takes: 128 for Chat Completions, 512 for Gemini, and
    /// otherwise no limit.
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

    /// Makes each call through `call`, to ask for approval or to set a [`Call`](crate::Call)'s
    /// options. It gets the tool's real name and arguments, in search mode too.
    ///
    /// ```no_run
    /// # use mcp_dial::model::{Provider, Toolbox};
    /// # use std::time::Duration;
    /// # fn run(client: mcp_dial::Client) {
    /// let toolbox = Toolbox::new(client.clone(), Provider::Anthropic);
    /// let toolbox = toolbox.call_with(move |name, arguments| {
    ///     client.call_tool(name, arguments).timeout(Duration::from_secs(300))
    /// });
    /// # }
    /// ```
    pub fn call_with<F>(
        mut self,
        call: impl Fn(String, JsonObject) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<CallToolResult>> + Send + 'static,
    {
        self.caller = Some(Box::new(move |name, arguments| call(name, arguments).boxed()));
        self
    }

    /// The `tools` for the next request, from the source's tools as they are now. It fails only
    /// if the source cannot list them.
    pub async fn definitions(&self) -> Result<Definitions> {
        let catalog = self.catalog().await?;
        let searches = catalog.visible.len() > self.search_above;
        lock(&self.state).offered_search = Some(searches);
        Ok(if searches { &self.search_tools } else { catalog.definitions(self.provider) }.clone())
    }

    /// Runs the tool calls in a model's message, or in the whole response around it, and words
    /// their results. Dropping the future cancels the calls.
    ///
    /// A call that fails becomes a message like any other. `Err` means that `message` is not in
    /// the provider's form, and that nothing ran.
    pub async fn run(&self, message: &Value) -> Result<Turn> {
        let calls = calls::read(self.provider, message)?;
        if calls.is_empty() {
            return Ok(Turn::default());
        }
        let catalog = self.catalog().await.map_err(|error| error.with_may_have_run(false));
        let permits = Semaphore::new(self.concurrency);
        let runs = calls.iter().map(|call| async {
            let _permit = permits.acquire().await;
            self.run_one(call, &catalog).await
        });
        let mut outcomes = join_all(runs).await;

        let mut writer = Writer::new(self.provider.api(), &self.limits);
        let mut replies = Vec::new();
        for (call, Outcome { result, is_partial, .. }) in calls.iter().zip(&mut outcomes) {
            let reply = writer.reply(result);
            *is_partial = reply.is_partial;
            replies.push((call, reply));
        }
        Ok(Turn { messages: messages::write(self.provider.api(), &replies), outcomes })
    }

    /// The source's present tools. What was worked out for them is kept while they stay the same.
    async fn catalog(&self) -> Result<Arc<Catalog>> {
        let listed = self.source.tools().await?;
        let known = lock(&self.state).catalog.clone().filter(|known| known.is_of(&listed));
        let catalog = known.unwrap_or_else(|| Arc::new(Catalog::new(listed)));
        lock(&self.state).catalog = Some(Arc::clone(&catalog));
        Ok(catalog)
    }

    async fn run_one(&self, call: &ModelCall, catalog: &Result<Arc<Catalog>>) -> Outcome {
        let (mut tool_name, mut arguments) = (call.name.clone(), JsonObject::new());
        let run = async {
            let catalog = catalog.as_ref().map_err(Error::clone)?;
            match self.understand(call, catalog).await? {
                Action::Search(query) => {
                    arguments = query;
                    self.search(&arguments, catalog).await.map_err(|it| it.with_may_have_run(false))
                }
                Action::Call(name, restored) => {
                    (tool_name, arguments) = (name.clone(), restored.clone());
                    match &self.caller {
                        Some(caller) => caller(name, restored).await,
                        None => self.source.call_tool(&name, restored).await,
                    }
                }
            }
        };
        let result = run.await;
        Outcome { id: call.id.clone(), tool_name, arguments, result, is_partial: false }
    }

    async fn understand(&self, call: &ModelCall, catalog: &Catalog) -> Result<Action> {
        let offered_search = lock(&self.state).offered_search;
        if !offered_search.unwrap_or(catalog.visible.len() > self.search_above) {
            let Some(definition) = catalog.definitions(self.provider).get(&call.name) else {
                return Err(self.unknown_tool(&call.name, catalog, false).await);
            };
            let arguments = definition.restore(call.arguments()?)?;
            return Ok(Action::Call(definition.tool_name().to_owned(), arguments));
        }
        let Some(definition) = self.search_tools.get(&call.name) else {
            let (search, call) = (search_mode::SEARCH, search_mode::CALL);
            let message = format!("find a tool with {search}, and call it through {call}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        let arguments = definition.restore(call.arguments()?)?;
        if call.name == search_mode::SEARCH {
            return Ok(Action::Search(arguments));
        }
        let (name, arguments) = search_mode::read_call(&arguments)?;
        match catalog.get(&name) {
            Some(_) => Ok(Action::Call(name, arguments)),
            None => Err(self.unknown_tool(&name, catalog, true).await),
        }
    }

    /// Suggests tools, by the names that the model is to use for them.
    async fn unknown_tool(&self, name: &str, catalog: &Catalog, searches: bool) -> Error {
        let similar = catalog.search().await.map(|it| it.find(name, 3)).unwrap_or_default();
        let names: Vec<String> = if searches {
            similar.iter().map(|tool| tool.name.clone()).collect()
        } else {
            Definitions::new(self.provider, similar).iter().map(|it| it.name().into()).collect()
        };
        let mut message = format!("there is no tool named {:?}", excerpt(name));
        if !names.is_empty() {
            message += &format!("; the closest are {}", names.join(", "));
        }
        Error::new(ErrorKind::InvalidInput, message)
    }

    async fn search(&self, arguments: &JsonObject, catalog: &Catalog) -> Result<CallToolResult> {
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
        Ok(search_mode::found(&found, self.limits.text))
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolbox").field("provider", &self.provider).finish_non_exhaustive()
    }
}
