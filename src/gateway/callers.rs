//! Who a gateway's callers are, how many may have connections, and when those end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::errors::for_caller;
use super::own::Own;
use super::view::Common;
use crate::hub::settings::Settings;
use crate::hub::usage::Use;
use crate::protocol::RpcError;
use crate::server::Caller;
use crate::server::errors::internal_error;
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

type All = HashMap<Who, Arc<Own>>;

pub struct Callers {
    common: Arc<Common>,
    /// For each caller's hub.
    settings: Settings,
    /// Uses begin and connections are added under this lock, so neither can cross with an end.
    all: Arc<Mutex<All>>,
    closing: CancellationToken,
    _close_on_drop: DropGuard,
    tasks: TaskTracker,
}

impl Callers {
    pub fn new(common: Arc<Common>, mut settings: Settings) -> Self {
        // The lists depend on the caller, and stopping a server would lose the caller's state.
        (settings.catalogue, settings.idle_timeout) = (None, None);
        settings.is_unattended = !common.options.is_attended;
        #[cfg(feature = "oauth")]
        if settings.logins.take().is_some() {
            // A login holds for all connections to its server.
            let hub = common.upstreams.hub.clone();
            let authorize = move |server: &str, _: &_, http| {
                Ok(hub.oauth(server).into_iter().fold(http, crate::Http::authorizer))
            };
            settings.http_hooks.insert(0, Arc::new(authorize));
        }
        let (all, closing, tasks): (_, CancellationToken, _) = Default::default();
        Self { common, settings, all, _close_on_drop: closing.clone().drop_guard(), closing, tasks }
    }

    /// The caller's connections, if any, which are not idle until the `Use` is dropped.
    pub fn of(&self, caller: &Caller) -> (Arc<Own>, Use) {
        let mut all = lock(&self.all);
        let own = all.entry(who(caller)).or_insert_with_key(|who| {
            let (settings, stop) = (self.settings.clone(), self.closing.child_token());
            let own = Arc::new(Own::new(self.common.clone(), settings, caller, stop));
            let idle_timeout = self.common.options.caller_idle_timeout;
            self.tasks.spawn(run(who.clone(), own.clone(), self.all.clone(), idle_timeout));
            own
        });
        let (own, in_use) = (own.clone(), own.usage.begin());
        drop(all);
        own.follow();
        (own, in_use)
    }

    pub fn all(&self) -> Vec<Arc<Own>> {
        lock(&self.all).values().cloned().collect()
    }

    /// Starts a caller's connection to a server, unless it is running.
    pub fn connect(&self, own: &Own, server: &str) -> Result<(), RpcError> {
        if own.is_running(server) {
            return Ok(());
        }
        // What is wrong with the hub's own connection would be wrong with this one too.
        let table = lock(&self.common.upstreams.hub.shared.table);
        if !table.slots.get(server).is_some_and(|slot| slot.state.is_usable()) {
            return Err(for_caller(server, &table.no_client(server)));
        }
        drop(table);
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
        None => Who::Identity(caller.identity().map(|it| it.name().to_owned())),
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
            session.idle_time().filter(|it| *it >= ABANDONED_TIME || session.has_hung_up())?;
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
async fn run(who: Who, own: Arc<Own>, all: Arc<Mutex<All>>, idle_timeout: Duration) {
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
async fn end_when_idle(who: &Who, own: &Own, all: &Mutex<All>, idle_timeout: Duration) {
    let mut disconnected = Instant::now();
    loop {
        own.usage.unused_for(idle_timeout.max(Duration::from_millis(1))).await;
        let mut all = lock(all);
        match &own.session {
            _ if own.usage.is_used() => {}
            Some(session) => {
                if own.has_connections() && session.idle_time().is_some_and(|it| it >= idle_timeout)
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
