//! Delivers what servers say outside the stream of a request, which on stdio is everything.
//!
//! Such a message never has to be traced to a caller: a connection belongs to one caller, or its
//! messages go to nobody. Only a message that names a task is delivered from a shared connection.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use scopeguard::guard;
use tokio::sync::{SetOnce, mpsc};
use tokio::time::{Instant, timeout};

use super::relay::{Relayed, for_server, related_task};
use crate::config::Config;
use crate::hub::{Hub, HubBuilder, List};
use crate::intercept::Relay;
use crate::protocol::{
    ClientCapabilities, ElicitationCapability, InputRequest, JsonObject, ListCapability,
    LoggingLevel, Notification, NotificationKind, RawJson, RpcError, SamplingCapability, method,
};
use crate::server::error::internal_error;
use crate::server::{Caller, Session};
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

/// Whom a hub's connections belong to.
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
    servers: Mutex<HashMap<Arc<str>, Activity>>,
}

/// What callers have sent to one server.
#[derive(Default)]
struct Activity {
    /// The callers' requests that are under way, oldest first.
    requests: BTreeMap<u64, Arc<Relayed>>,
    log_level: Option<LoggingLevel>,
    /// When each list was last fetched for a caller.
    listed: Vec<(List, Instant)>,
}

impl Upstreams {
    /// A hub with no servers yet, whose clients will declare `capabilities`.
    pub fn new(builder: HubBuilder, capabilities: ClientCapabilities, owner: Owner) -> Self {
        let is_owned = !matches!(owner, Owner::Nobody);
        let mailbox = Arc::new(Mailbox { owner, servers: Mutex::default() });
        let (asked, told) = (mailbox.clone(), mailbox.clone());
        let hook = move |server: &str, client: ClientBuilder| {
            lock(&asked.servers)
                .get_mut(server)
                .into_iter()
                .for_each(|activity| activity.log_level = None);
            let (mailbox, server) = (asked.clone(), server.to_owned());
            let client = if is_owned { client.without_handlers() } else { client };
            client.client_capabilities(capabilities.clone()).on_request(move |input, context: Context| {
                let (mailbox, server) = (mailbox.clone(), server.clone());
                async move { Ok(mailbox.ask(&server, input, context.origin().is_some()).await?) }
            })
        };
        // The host's hooks run last on its own connections. On a caller's, the host's
        // handlers would answer with the host's roots, model and user.
        let builder = if is_owned {
            builder.configure_client(hook)
        } else {
            builder.configure_client_first(hook)
        };
        let builder = builder
            .on_notification(move |server, notification| told.notified(server, notification));
        Self { hub: builder.start(Config::default()), mailbox }
    }
}

impl SessionLine {
    pub fn new(session: Option<Arc<Session>>) -> Self {
        let session = Arc::new(SetOnce::new_with(session));
        let (notifications, mut queued) = mpsc::channel(SESSION_BACKLOG);
        let recipient = Arc::downgrade(&session);
        tokio::spawn(async move {
            while let Some(notification) = queued.recv().await {
                if let Some(session) =
                    recipient.upgrade().and_then(|session| session.get().cloned())
                {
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

    async fn ask(&self, input: InputRequest) -> Result<RawJson, RpcError> {
        let Ok(session) = timeout(HANDSHAKE_WAIT, self.session.wait()).await else {
            self.has_missed_roots.fetch_or(input.method == method::LIST_ROOTS, Relaxed);
            return Err(internal_error("the gateway's caller has not connected yet"));
        };
        session.ask(input).await.map_err(for_server)
    }
}

impl Mailbox {
    /// Counts a request as under way, until the result is dropped.
    pub fn begin(self: &Arc<Self>, server: &Arc<str>, request: Arc<Relayed>) -> impl Send + use<> {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        let (mailbox, server, key) = (self.clone(), server.clone(), NEXT_KEY.fetch_add(1, Relaxed));
        lock(&self.servers).entry(server.clone()).or_default().requests.insert(key, request);
        guard((), move |()| {
            let _dropped_unlocked = lock(&mailbox.servers)
                .get_mut(&server)
                .map(|activity| activity.requests.remove(&key));
        })
    }

    /// Whether the server has yet to be told to send messages of the caller's level. From now on it
    /// counts as told.
    pub fn lower_log_level(&self, server: &Arc<str>, caller: &Caller) -> bool {
        let Some(level) = caller.log_level() else { return false };
        let mut servers = lock(&self.servers);
        let told = &mut servers.entry(server.clone()).or_default().log_level;
        let is_lower = told.as_ref().is_none_or(|told| told != level && caller.wants_log(told));
        if is_lower {
            *told = Some(level.clone());
        }
        is_lower
    }

    /// Whether a list may be fetched for a caller now. If so, it counts as fetched.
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
        input: InputRequest,
        is_hubs: bool,
    ) -> Result<RawJson, RpcError> {
        if let Some(request) = self.request_for(server, input.params.as_ref()).filter(|_| !is_hubs)
        {
            match request.answer(input.clone()).await {
                // The input request has outlived the request that it was sent with.
                Err(_) if request.is_answered.load(Relaxed) => {}
                outcome => return outcome,
            }
        }
        Err(internal_error(match &self.owner {
            Owner::Session(line) => return line.ask(input).await,
            Owner::Identity => "this names no request, and the caller does not have exactly one",
            Owner::Nobody => "this names no request, and the connection belongs to no one caller",
        }))
    }

    fn notified(&self, server: &str, notification: &Notification) {
        use NotificationKind::{ElicitationComplete, Log, Other, Task};
        match notification.kind() {
            Task(task) => self
                .task(server, &task.task_id)
                .iter()
                .for_each(|request| request.show_status(&task)),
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
        let is_any_working = all.clone().any(|request| !request.is_asking());
        let mut candidates = all.filter(|request| !is_any_working || !request.is_asking());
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
        only(requests.filter(|request| request.task_id.get().is_some_and(|own| own == id))).cloned()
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
