//! A gateway's callers and their own connections: how many may have them, and when they end.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::mailbox::{Owner, SessionLine, Upstreams, any_capabilities};
use super::relay::for_caller;
use super::view::GatewayState;
use crate::config::Config;
use crate::hub::{HubBuilder, Lease, Usage, Use};
use crate::protocol::{ClientCapabilities, RpcError, Tool};
use crate::server::error::internal_error;
use crate::server::{Caller, Session};
use crate::util::lock;

/// At the limit, a session that has had no request and no stream for this long makes room.
const ABANDONED_TIME: Duration = Duration::from_secs(5);

/// How long an identity can still be told that its idle connections were ended.
const REMEMBERED_TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Who {
    /// A legacy session, or a pipe.
    Session(u64),
    /// The name of an identity. All anonymous requests are one caller.
    Identity(Option<String>),
}

type All = HashMap<Who, Arc<OwnConnections>>;

pub struct Callers {
    common: Arc<GatewayState>,
    /// For each caller's hub.
    builder: HubBuilder,
    /// Uses begin and connections are added under this lock, so neither can cross with an end.
    all: Arc<Mutex<All>>,
    closing: CancellationToken,
    _close_on_drop: DropGuard,
    tasks: TaskTracker,
}

impl Callers {
    pub fn new(common: Arc<GatewayState>, builder: HubBuilder) -> Self {
        let builder = builder.for_copies_of(&common.upstreams.hub, common.options.is_attended);
        let (all, closing, tasks): (_, CancellationToken, _) = Default::default();
        Self { common, builder, all, _close_on_drop: closing.clone().drop_guard(), closing, tasks }
    }

    /// The caller's connections, if any, which are not idle until the `Use` is dropped.
    pub fn of(&self, caller: &Caller) -> (Arc<OwnConnections>, Use) {
        let mut all = lock(&self.all);
        let own = all.entry(who(caller)).or_insert_with_key(|who| {
            let (builder, stop) = (self.builder.clone(), self.closing.child_token());
            let own = Arc::new(OwnConnections::new(self.common.clone(), builder, caller, stop));
            let idle_timeout = self.common.options.caller_idle_timeout;
            self.tasks.spawn(run(who.clone(), own.clone(), self.all.clone(), idle_timeout));
            own
        });
        let (own, in_use) = (own.clone(), own.usage.begin());
        drop(all);
        own.follow();
        (own, in_use)
    }

    pub fn all(&self) -> Vec<Arc<OwnConnections>> {
        lock(&self.all).values().cloned().collect()
    }

    /// Starts a caller's connection to a server, unless it is running.
    pub fn connect(&self, own: &OwnConnections, server: &str) -> Result<(), RpcError> {
        if own.is_running(server) {
            return Ok(());
        }
        // What is wrong with the hub's own connection would be wrong with this one too.
        self.common
            .upstreams
            .hub
            .check_usable(server)
            .map_err(|error| for_caller(server, &error))?;
        let mut all = lock(&self.all);
        if !own.has_connections() {
            make_room(&mut all, self.common.options.max_callers)?;
        }
        own.connect(server);
        Ok(())
    }

    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

fn who(caller: &Caller) -> Who {
    match caller.session() {
        Some(session) => Who::Session(session.id()),
        None => Who::Identity(caller.identity().map(|identity| identity.name().to_owned())),
    }
}

/// Many clients go away without ending their session, and must not keep others out.
fn make_room(all: &mut All, max: usize) -> Result<(), RpcError> {
    let connected = Vec::from_iter(all.iter().filter(|(_, own)| own.has_connections()));
    if connected.len() < max {
        return Ok(());
    }
    let abandoned = connected.into_iter().filter_map(|(who, own)| {
        let session = own.session.as_ref().filter(|_| !own.usage.is_used())?;
        let idle =
            session.idle_time().filter(|idle| *idle >= ABANDONED_TIME || session.has_hung_up())?;
        Some((idle, who))
    });
    let who = abandoned.max_by_key(|(idle, _)| *idle).map(|(_, who)| who.clone());
    let own = who.and_then(|who| all.remove(&who)).ok_or_else(|| {
        internal_error(format!("{max} callers have connections of their own (session_per_caller)"))
    })?;
    // Its client then starts anew, and does not count on state that is gone.
    own.session.iter().for_each(|session| session.close());
    Ok(())
}

/// Keeps a caller's hub current until the caller or the gateway ends.
async fn run(who: Who, own: Arc<OwnConnections>, all: Arc<Mutex<All>>, idle_timeout: Duration) {
    let session_ended = async {
        OptionFuture::from(own.session.as_ref().map(|session| session.closed())).await?;
        // A task outlives its session.
        own.usage.unused().await;
        Some(())
    };
    tokio::select! {
        () = own.stop.cancelled() => {}
        Some(()) = session_ended => {}
        () = end_when_idle(&who, &own, &all, idle_timeout) => {}
        never = own.keep_following() => match never {},
    }
    if own.session.is_some() || own.stop.is_cancelled() {
        lock(&all).remove(&who);
    }
    own.close().await;
}

/// Ends idle connections. Returns once it has forgotten an identity, for having nothing to tell it.
async fn end_when_idle(who: &Who, own: &OwnConnections, all: &Mutex<All>, idle_timeout: Duration) {
    let mut disconnected = Instant::now();
    loop {
        own.usage.unused_for(idle_timeout.max(Duration::from_millis(1))).await;
        let mut all = lock(all);
        match &own.session {
            _ if own.usage.is_used() => {}
            Some(session) => {
                if own.has_connections()
                    && session.idle_time().is_some_and(|idle| idle >= idle_timeout)
                {
                    session.close();
                }
            }
            None => {
                if own.has_connections() {
                    own.disconnect();
                    disconnected = Instant::now();
                }
                if !own.has_state() || disconnected.elapsed() > REMEMBERED_TIME {
                    return drop(all.remove(who));
                }
            }
        }
    }
}

/// One caller's connections. They are a hub of the servers that the caller has used, which follows
/// the entries, filters and pins of the gateway's hub.
pub struct OwnConnections {
    pub upstreams: Upstreams,
    pub session: Option<Arc<Session>>,
    /// The caller's requests and tasks.
    pub usage: Usage,
    pub stop: CancellationToken,
    common: Arc<GatewayState>,
    /// Marks how far the gateway's hub has been followed. It is locked while servers are changed.
    followed: Mutex<watch::Receiver<()>>,
    /// The legacy servers on which a tool call has succeeded, each with its id in the hub then.
    /// The client tells of a connection that it replaces; this covers a client that is replaced.
    has_state_on: Mutex<HashMap<Arc<str>, u64>>,
}

impl OwnConnections {
    pub fn new(
        common: Arc<GatewayState>,
        builder: HubBuilder,
        caller: &Caller,
        stop: CancellationToken,
    ) -> Self {
        let (session, declared) = (caller.session().cloned(), caller.capabilities().clone());
        let (owner, capabilities) = match &session {
            Some(session) => (Owner::Session(SessionLine::new(Some(session.clone()))), declared),
            // Each of an identity's requests may come from another program.
            None => {
                let ClientCapabilities { elicitation, sampling, roots, .. } = any_capabilities();
                (Owner::Identity, ClientCapabilities { elicitation, sampling, roots, ..declared })
            }
        };
        Self {
            upstreams: Upstreams::new(builder, capabilities, owner),
            session,
            usage: Usage::default(),
            stop,
            followed: Mutex::new(common.upstreams.hub.changes()),
            common,
            has_state_on: Mutex::default(),
        }
    }

    pub fn has_connections(&self) -> bool {
        self.upstreams.hub.has_servers()
    }

    /// Whether the caller's connection to a server is up, or is being made.
    pub fn is_running(&self, server: &str) -> bool {
        self.upstreams.hub.check_usable(server).is_ok()
    }

    /// Starts the connection to a server, or starts it again if it has failed.
    pub fn connect(&self, server: &str) {
        let _changing = lock(&self.followed);
        let has_failed =
            self.upstreams.hub.snapshot(server).is_some_and(|own| !own.state.is_usable());
        self.copy_hub(Some(server));
        if has_failed && !self.is_running(server) && !self.stop.is_cancelled() {
            self.upstreams.hub.reconnect(server);
        }
    }

    /// Starts closing every connection.
    pub fn disconnect(&self) {
        let _changing = lock(&self.followed);
        self.upstreams.hub.apply(Config::default());
    }

    pub async fn close(&self) {
        self.stop.cancel();
        self.disconnect();
        self.upstreams.hub.close().await;
    }

    /// Takes on what has changed in the gateway's hub. The caller must hold no lock.
    pub fn follow(&self) {
        self.copy_changes();
        self.upstreams.hub.refilter();
    }

    /// Like [`follow`](Self::follow), without running a new filter.
    pub fn copy_changes(&self) {
        let mut followed = lock(&self.followed);
        if followed.borrow_and_update().has_changed() && self.has_connections() {
            self.copy_hub(None);
        }
    }

    pub async fn keep_following(&self) -> Infallible {
        let mut changed = self.common.upstreams.hub.changes();
        loop {
            self.follow();
            // The sender lives as long as `self.common` does.
            let _ = changed.changed().await;
        }
    }

    /// Notes that a call has left state on the leased server, or that the caller knows it is gone.
    pub fn set_has_state(&self, server: &Arc<str>, lease: &Lease, has_state: bool) {
        let mut servers = lock(&self.has_state_on);
        match lease.server_id().filter(|_| has_state) {
            Some(id) => drop(servers.entry(server.clone()).or_insert(id)),
            None => drop(servers.remove(server)),
        }
    }

    pub fn has_state(&self) -> bool {
        !lock(&self.has_state_on).is_empty()
    }

    /// Whether this call must fail, to tell the caller that its state is gone. That happens once,
    /// and to the calls that the client fails after a restart.
    pub fn must_report_loss(&self, server: &str, lease: &Lease, tool: &Tool) -> bool {
        let mut servers = lock(&self.has_state_on);
        let is_lost = servers.get(server).is_some_and(|id| lease.server_id() != Some(*id));
        let hints = tool.annotations.clone().filter(|_| is_lost).unwrap_or_default();
        let is_child = || lease.client().transport::<crate::Stdio>().is_some();
        is_lost
            && hints.read_only_hint != Some(true)
            && (hints.destructive_hint == Some(true) || is_child())
            && servers.remove(server).is_some()
    }

    /// Copies the policy, and the entries of the servers in use and of `added`.
    fn copy_hub(&self, added: Option<&str>) {
        if self.stop.is_cancelled() {
            return;
        }
        let GatewayState { options, upstreams } = &*self.common;
        let is_own = |server: &str, entry: &_| !options.shares(server, Some(entry));
        self.upstreams.hub.copy_from(&upstreams.hub, added, is_own);
    }
}
