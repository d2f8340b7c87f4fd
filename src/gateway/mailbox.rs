//! Delivers what servers say outside the stream of a request, which on stdio is everything.
//!
//! Such a message never has to be traced to a caller: a connection belongs to one caller, or its
//! messages go to nobody. Only a message that names a task is delivered from a shared connection.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use scopeguard::guard;
use tokio::sync::{SetOnce, mpsc};
use tokio::time::{Instant, timeout};

use super::errors::for_server;
use super::relay::{Relayed, related_task};
use crate::hub::handle::Hub;
use crate::hub::lists::List;
use crate::hub::policy::Policy;
use crate::hub::settings::Settings;
use crate::hub::table::tick;
use crate::intercept::Relay;
use crate::protocol::{
    ClientCapabilities, ElicitationCapability, InputRequest, JsonObject, ListCapability,
    LoggingLevel, Notification, NotificationKind, RawJson, RpcError, SamplingCapability, method,
};
use crate::server::errors::internal_error;
use crate::server::{Session, levels};
use crate::util::lock;
use crate::wire::json::raw;
use crate::{ClientBuilder, Context};

/// Bounds the work that callers can cause by listing.
const BETWEEN_LISTINGS: Duration = Duration::from_millis(100);

/// How many notifications outside any request may wait for a session.
const SESSION_BACKLOG: usize = 1024;

/// How long an input request waits for a single caller's handshake. The server may be holding back
/// its tools for the answer, and the handshake may be waiting for those.
const HANDSHAKE_WAIT: Duration = Duration::from_secs(5);

/// A hub, with the mailbox for what its servers say.
pub struct Upstreams {
    pub hub: Hub,
    pub mailbox: Arc<Mailbox>,
}

/// Whose connections they are.
pub enum Owner {
    /// They are the hub's own, or all callers share them.
    Nobody,
    /// A 2026-07-28 caller on HTTP, who can be reached only through a request.
    Identity,
    Session(SessionLine),
}

/// The way to a session, which a single caller has only after its servers have started.
pub struct SessionLine {
    session: Arc<SetOnce<Arc<Session>>>,
    notifications: mpsc::Sender<Notification>,
    /// A server has asked for the roots in vain.
    pub has_missed_roots: AtomicBool,
}

pub struct Mailbox {
    pub owner: Owner,
    servers: Mutex<HashMap<Arc<str>, Server>>,
}

#[derive(Default)]
struct Server {
    /// The callers' requests that are under way, oldest first.
    requests: BTreeMap<u64, Arc<Relayed>>,
    log_level: Option<LoggingLevel>,
    /// When each list was last fetched for a caller.
    listed: Vec<(List, Instant)>,
}

impl Upstreams {
    /// A hub with no servers yet, whose clients will declare `capabilities`.
    pub fn new(
        mut settings: Settings,
        policy: Policy,
        capabilities: ClientCapabilities,
        owner: Owner,
    ) -> Self {
        let is_owned = !matches!(owner, Owner::Nobody);
        let mailbox = Arc::new(Mailbox { owner, servers: Mutex::default() });
        let (asked, told) = (mailbox.clone(), mailbox.clone());
        let hook = move |server: &str, client: ClientBuilder| {
            lock(&asked.servers).get_mut(server).into_iter().for_each(|it| it.log_level = None);
            let (mailbox, server) = (asked.clone(), server.to_owned());
            let client = if is_owned { client.without_handlers() } else { client };
            client.client_capabilities(capabilities.clone()).on_request(move |question, context: Context| {
                let (mailbox, server) = (mailbox.clone(), server.clone());
                async move { Ok(mailbox.ask(&server, question, context.origin().is_some()).await?) }
            })
        };
        // The host's hooks have the last word on its own connections. On a caller's, the host's
        // handlers would answer with the host's roots, model and user.
        let place = if is_owned { settings.client_hooks.len() } else { 0 };
        settings.client_hooks.insert(place, Arc::new(hook));
        settings.listeners.push(Arc::new(move |server, it| told.notified(server, it)));
        Self { hub: Hub::new(settings, policy), mailbox }
    }
}

impl SessionLine {
    pub fn new(session: Option<Arc<Session>>) -> Self {
        let session = Arc::new(SetOnce::new_with(session));
        let (notifications, mut queued) = mpsc::channel(SESSION_BACKLOG);
        let recipient = Arc::downgrade(&session);
        tokio::spawn(async move {
            while let Some(notification) = queued.recv().await {
                if let Some(session) = recipient.upgrade().and_then(|it| it.get().cloned()) {
                    session.notify(&notification).await;
                }
            }
        });
        Self { session, notifications, has_missed_roots: AtomicBool::new(false) }
    }

    /// Makes this the session's line, unless it is another's. Returns whether it is now.
    pub fn claim(&self, session: &Arc<Session>) -> bool {
        if !self.session.initialized() {
            let _ = self.session.set(session.clone());
        }
        self.session.get().is_some_and(|owner| Arc::ptr_eq(owner, session))
    }

    async fn ask(&self, question: InputRequest) -> Result<RawJson, RpcError> {
        let Ok(session) = timeout(HANDSHAKE_WAIT, self.session.wait()).await else {
            self.has_missed_roots.fetch_or(question.method == method::LIST_ROOTS, Relaxed);
            return Err(internal_error("the gateway's caller has not connected yet"));
        };
        session.ask(question).await.map_err(for_server)
    }
}

impl Mailbox {
    /// Counts a request as under way, until the result is dropped.
    pub fn begin(self: &Arc<Self>, server: &Arc<str>, request: Arc<Relayed>) -> impl Send + use<> {
        let (mailbox, server, key) = (self.clone(), server.clone(), tick());
        lock(&self.servers).entry(server.clone()).or_default().requests.insert(key, request);
        guard((), move |()| {
            let _dropped_unlocked =
                lock(&mailbox.servers).get_mut(&server).map(|it| it.requests.remove(&key));
        })
    }

    /// Whether the server has yet to be told to send messages of this level. It counts as told.
    pub fn lower_log_level(&self, server: &Arc<str>, level: &LoggingLevel) -> bool {
        let mut servers = lock(&self.servers);
        let told = &mut servers.entry(server.clone()).or_default().log_level;
        let is_lower = !levels::is_wanted(level, told.as_ref());
        if is_lower {
            *told = Some(level.clone());
        }
        is_lower
    }

    /// Whether a list may be fetched for a caller now. It counts as fetched.
    pub fn may_list(&self, server: &Arc<str>, list: List) -> bool {
        let mut servers = lock(&self.servers);
        let listed = &mut servers.entry(server.clone()).or_default().listed;
        listed.retain(|(_, when)| when.elapsed() < BETWEEN_LISTINGS);
        let is_due = listed.iter().all(|(other, _)| *other != list);
        listed.extend(is_due.then(|| (list, Instant::now())));
        is_due
    }

    /// `is_hubs` if the input request came on the stream of one of the hub's own requests.
    async fn ask(
        &self,
        server: &str,
        question: InputRequest,
        is_hubs: bool,
    ) -> Result<RawJson, RpcError> {
        if let Some(request) =
            self.request_for(server, question.params.as_ref()).filter(|_| !is_hubs)
        {
            match request.answer(question.clone()).await {
                // The input request has outlived the request that it was sent with.
                Err(_) if request.is_answered.load(Relaxed) => {}
                outcome => return outcome,
            }
        }
        Err(internal_error(match &self.owner {
            Owner::Session(line) => return line.ask(question).await,
            Owner::Identity => "this names no request, and the caller does not have exactly one",
            Owner::Nobody => "this names no request, and the connection belongs to no one caller",
        }))
    }

    fn notified(&self, server: &str, notification: &Notification) {
        use NotificationKind::{ElicitationComplete, Log, Other, Task};
        match notification.kind() {
            Task(task) => {
                self.task(server, &task.task_id).iter().for_each(|it| it.show_status(&task))
            }
            Log(_) | ElicitationComplete(_) | Other => {
                match (self.request_for(server, notification.params()), &self.owner) {
                    (Some(request), _) => request.notified(notification),
                    (None, Owner::Session(line)) => {
                        drop(line.notifications.try_send(notification.clone()))
                    }
                    (None, _) => {
                        tracing::debug!(server, "dropped a notification that names no request")
                    }
                }
            }
            _ => {}
        }
    }

    /// The request whose task a message names, or else the one of the owner's that takes it.
    fn request_for(&self, server: &str, params: Option<&RawJson>) -> Option<Arc<Relayed>> {
        if let Some(task) = related_task(params) {
            let id: String = serde_json::from_str(raw::member(task, "taskId")?).ok()?;
            return self.task(server, &id);
        }
        let servers = lock(&self.servers);
        let all = servers.get(server)?.requests.values().rev();
        // A request whose caller has walked away from its input request must not block the others.
        let is_any_working = all.clone().any(|it| !it.is_asking());
        let mut candidates = all.filter(|it| !is_any_working || !it.is_asking());
        match self.owner {
            Owner::Nobody => None,
            Owner::Identity => only(candidates).cloned(),
            // Any of its streams reaches the same client.
            Owner::Session(_) => candidates.next().cloned(),
        }
    }

    fn task(&self, server: &str, id: &str) -> Option<Arc<Relayed>> {
        let servers = lock(&self.servers);
        let requests = servers.get(server)?.requests.values();
        // A server and its successor may both use an id.
        only(requests.filter(|it| it.task_id.get().is_some_and(|own| own == id))).cloned()
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// All that a caller might be asked for. A legacy server is told the capabilities only once.
pub fn any_capabilities() -> ClientCapabilities {
    let declared = || Some(JsonObject::new());
    ClientCapabilities {
        elicitation: Some(ElicitationCapability {
            form: declared(),
            url: declared(),
            ..Default::default()
        }),
        sampling: Some(SamplingCapability { tools: declared(), ..Default::default() }),
        roots: Some(ListCapability { list_changed: Some(true), ..ListCapability::new() }),
        ..ClientCapabilities::new()
    }
}
