//! The client without `async`.

use std::fmt;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{
    CallToolResult, CompleteRequest, CompleteResult, DiscoverResult, GetPromptResult,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListTasksResult,
    ListToolsResult, LoggingLevel, Notification, Prompt, ReadResourceResult, Resource,
    ResourceTemplate, SubscriptionFilter, Task, Tool,
};
use crate::transport::IntoTransport;
use crate::{Change, ClientBuilder, Lagged};

/// A client whose calls block the calling thread.
///
/// It runs an asynchronous [`Client`](crate::Client) on a thread of its own, so it works with or
/// without a runtime around it. Clones share the connection, and may call at the same time.
/// Callbacks and handlers run on that thread, where a blocking call fails with an error.
///
/// Inside an async runtime a call blocks that thread, so a server that needs the same thread cannot
/// answer. A handler can await its context's client in place of a blocking call.
///
/// ```no_run
/// let client = mcp_dial::blocking::Client::connect("http://127.0.0.1:8080/mcp")?;
/// for tool in client.iter_tools() {
///     println!("{}", tool?.name);
/// }
/// println!("{}", client.call_tool("echo", mcp_dial::json!({"text": "hi"}))?.text());
/// client.close()?;
/// # Ok::<(), mcp_dial::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Client {
    inner: crate::Client,
    worker: Arc<Worker>,
}

macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!("See [`crate::Client::", stringify!($name), "`].")]
        pub fn $name(&self, $($argument: $type),*) -> Result<$output> {
            self.wait(self.inner.$name($($argument),*))
        }
    )*};
}

macro_rules! iterators {
    ($($name:ident -> $item:ty;)*) => {$(
        #[doc = concat!("See [`crate::Client::", stringify!($name), "`].")]
        pub fn $name(&self) -> Iter<$item> {
            self.iter(self.inner.$name())
        }
    )*};
}

impl Client {
    /// Connects to a URL or over a transport, and initializes.
    pub fn connect(target: impl IntoTransport) -> Result<Self> {
        Self::connect_with(crate::Client::builder(), target)
    }

    /// Like [`connect`](Self::connect), with a builder's options and handlers.
    pub fn connect_with(builder: ClientBuilder, target: impl IntoTransport) -> Result<Self> {
        let worker = Arc::new(Worker::start()?);
        Ok(Self { inner: worker.run(builder.connect(target.into_transport()?))??, worker })
    }

    /// The asynchronous client: for its getters and callbacks, and to make a call for
    /// [`wait`](Self::wait).
    pub fn as_async(&self) -> &crate::Client {
        &self.inner
    }

    /// Runs a call that has options, or any other future of this client, to its end.
    ///
    /// ```no_run
    /// # fn run(client: mcp_dial::blocking::Client) -> mcp_dial::Result<()> {
    /// let call = client.as_async().call_tool("build", ()).on_progress(|p| println!("{p:?}"));
    /// let result = client.wait(call)?;
    /// # Ok(()) }
    /// ```
    pub fn wait<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.worker.run(call)?
    }

    /// Ends the session or the child process in good order. If you drop the last clone instead, a
    /// child ends [as it does with your program](crate::Stdio#when-your-program-ends).
    pub fn close(&self) -> Result<()> {
        let client = self.inner.clone();
        self.wait(async move { client.close().await })
    }

    calls! {
        discover() -> DiscoverResult;
        ping() -> ();
        list_tools() -> Vec<Tool>;
        list_tools_by_page(cursor: Option<&str>) -> ListToolsResult;
        list_prompts() -> Vec<Prompt>;
        list_prompts_by_page(cursor: Option<&str>) -> ListPromptsResult;
        list_resources() -> Vec<Resource>;
        list_resources_by_page(cursor: Option<&str>) -> ListResourcesResult;
        list_resource_templates() -> Vec<ResourceTemplate>;
        list_resource_templates_by_page(cursor: Option<&str>) -> ListResourceTemplatesResult;
        list_tasks() -> Vec<Task>;
        list_tasks_by_page(cursor: Option<&str>) -> ListTasksResult;
        call_tool(name: impl AsRef<str>, arguments: impl Serialize) -> CallToolResult;
        get_prompt(name: impl AsRef<str>, arguments: impl Serialize) -> GetPromptResult;
        read_resource(uri: impl AsRef<str>) -> ReadResourceResult;
        complete(request: CompleteRequest) -> CompleteResult;
        set_level(level: LoggingLevel) -> ();
        subscribe(uri: impl Into<String>) -> ();
        unsubscribe(uri: impl Into<String>) -> ();
        listen(filter: SubscriptionFilter) -> ();
        root_list_changes() -> ();
        get_task(id: impl AsRef<str>) -> Task;
        wait_for_task(id: impl AsRef<str>, fallback_interval: Duration) -> Task;
        task_result(id: impl AsRef<str>) -> CallToolResult;
        cancel_task(id: impl AsRef<str>) -> ();
        notify(method: impl Into<std::borrow::Cow<'static, str>>, params: impl Serialize) -> ();
    }

    /// See [`crate::Client::request`].
    pub fn request<T: DeserializeOwned + Send + 'static>(
        &self,
        method: impl Into<std::borrow::Cow<'static, str>>,
        params: impl Serialize,
    ) -> Result<T> {
        self.wait(self.inner.request(method, params))
    }

    iterators! {
        iter_tools -> Tool;
        iter_prompts -> Prompt;
        iter_resources -> Resource;
        iter_resource_templates -> ResourceTemplate;
        iter_tasks -> Task;
    }

    /// See [`crate::Client::watch`].
    pub fn watch(&self, filter: SubscriptionFilter) -> Result<Iter<Change>> {
        self.wait(self.inner.watch(filter)).map(|changes| self.iter(changes))
    }

    /// See [`crate::Client::notifications`]. Falling behind yields an error of kind
    /// [`Limit`](ErrorKind::Limit), with [`Lagged`] as its [`detail`](Error::detail), and goes on.
    pub fn notifications(&self) -> Iter<Notification> {
        let behind = |lag: Lagged| Error::new(ErrorKind::Limit, lag.to_string()).with_detail(lag);
        self.iter(self.inner.notifications().map_err(behind))
    }

    /// Makes an iterator of a listing that has options, or any other stream of this client.
    ///
    /// ```no_run
    /// # fn run(client: mcp_dial::blocking::Client, cursor: &str) -> mcp_dial::Result<()> {
    /// for tool in client.iter(client.as_async().iter_tools().starting_at(cursor)) {
    ///     println!("{}", tool?.name);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn iter<T>(&self, items: impl Stream<Item = Result<T>> + Send + 'static) -> Iter<T> {
        Iter { rest: Some(items.boxed()), worker: Arc::clone(&self.worker) }
    }
}

/// The items of a listing, a watch or another stream. `next` blocks until there is one.
#[must_use = "iterators do nothing unless consumed"]
pub struct Iter<T> {
    rest: Option<futures::stream::BoxStream<'static, Result<T>>>,
    worker: Arc<Worker>,
}

impl<T: Send + 'static> Iterator for Iter<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        match self.worker.run(self.rest.take()?.into_future()) {
            Ok((item, rest)) => item.inspect(|_| self.rest = Some(rest)),
            Err(error) => Some(Err(error)),
        }
    }
}

impl<T> fmt::Debug for Iter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

/// A runtime that lives and dies on its own thread, since Tokio panics if one is blocked on or
/// dropped inside another.
#[derive(Debug)]
struct Worker {
    runtime: tokio::runtime::Handle,
    thread: Option<(JoinHandle<()>, oneshot::Sender<()>)>,
}

impl Worker {
    fn start() -> Result<Self> {
        let (started, start) = mpsc::sync_channel(1);
        let (stop, stopped) = oneshot::channel();
        let run = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
                runtime.shutdown_background();
            }
            Err(cause) => drop(started.send(Err(cause))),
        };
        let failed = |cause| Error::caused_by(ErrorKind::Io, "cannot start a runtime", cause);
        let thread = thread::Builder::new().name("mcp-dial".into()).spawn(run).map_err(failed)?;
        let runtime = start.recv().map_err(|_| Error::closed())?.map_err(failed)?;
        Ok(Self { runtime, thread: Some((thread, stop)) })
    }

    fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        if self.is_current_thread() {
            let message = "a callback cannot block on its own client: use the context's client";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let (done, outcome) = mpsc::sync_channel(1);
        let work = AssertUnwindSafe(work.in_current_span().with_current_subscriber());
        self.runtime.spawn(work.catch_unwind().map(move |caught| drop(done.send(caught))));
        // A panic in the caller's own future goes back to the caller.
        Ok(outcome.recv().map_err(|_| Error::closed())?.unwrap_or_else(|p| resume_unwind(p)))
    }

    fn is_current_thread(&self) -> bool {
        self.thread.as_ref().is_some_and(|(own, _)| own.thread().id() == thread::current().id())
    }
}

/// Waits for the thread, so that a child process is gone before `main` returns.
impl Drop for Worker {
    fn drop(&mut self) {
        let can_join = !self.is_current_thread();
        if let Some((thread, stop)) = self.thread.take() {
            drop(stop);
            if can_join {
                let _ = thread.join();
            }
        }
    }
}
