//! What callers have under way at each server. From that it finds the caller for what a server says
//! without naming a request, as on stdio.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::errors::for_server;
use super::relay::{Relayed, related_task};
use crate::hub::lists::List;
use crate::intercept::Relay;
use crate::protocol::{
    InputRequest, LoggingLevel, Notification, NotificationKind, RawJson, RpcError, method,
};
use crate::server::errors::internal_error;
use crate::server::{Session, levels, raw};
use crate::util::lock;

/// How long a server may go on with a request that was cancelled or timed out.
const ABANDONED_TIME: Duration = Duration::from_secs(10);

/// Bounds the work that callers can cause by listing.
const BETWEEN_LISTINGS: Duration = Duration::from_millis(100);

/// How many notifications outside any request may wait for a session.
const SESSION_BACKLOG: usize = 1024;

/// Who uses a set of connections.
pub enum Users {
    Anyone,
    OneIdentity,
    OneSession(Arc<Session>),
}

pub struct Traffic {
    pub users: Users,
    servers: Mutex<HashMap<Arc<str>, Server>>,
    to_session: mpsc::Sender<(Arc<Session>, Notification)>,
}

#[derive(Default)]
struct Server {
    /// The requests under way, oldest first.
    calls: BTreeMap<u64, Arc<Relayed>>,
    last_key: u64,
    /// When a request was last abandoned, and the session of all recent ones, if they had the same.
    abandoned: Option<(Instant, Option<u64>)>,
    /// The sessions that have called it.
    sessions: HashMap<u64, Weak<Session>>,
    has_had_several_callers: bool,
    is_modern: bool,
    logs_between_calls: bool,
    was_given_roots: bool,
    log_level: Option<LoggingLevel>,
    /// When each list was last fetched for a caller.
    listed: Vec<(List, Instant)>,
}

/// A request that counts as under way until this is dropped.
pub struct UnderWay {
    traffic: Arc<Traffic>,
    server: Arc<str>,
    key: u64,
}

impl Traffic {
    pub fn new(users: Users) -> Self {
        let (to_session, mut queued) = mpsc::channel::<(Arc<Session>, _)>(SESSION_BACKLOG);
        tokio::spawn(async move {
            while let Some((session, notification)) = queued.recv().await {
                session.notify(&notification).await;
            }
        });
        Self { users, servers: Mutex::default(), to_session }
    }

    pub fn begin(
        self: &Arc<Self>,
        name: &Arc<str>,
        is_modern: bool,
        call: Arc<Relayed>,
    ) -> UnderWay {
        let mut servers = lock(&self.servers);
        let server = servers.entry(name.clone()).or_default();
        server.is_modern = is_modern;
        server.note_caller(call.request.caller().session());
        server.last_key += 1;
        server.calls.insert(server.last_key, call);
        UnderWay { traffic: self.clone(), server: name.clone(), key: server.last_key }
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

    pub fn has_new_client(&self, server: &str) {
        lock(&self.servers).get_mut(server).into_iter().for_each(|it| it.log_level = None);
    }

    /// Puts a question to its caller. `is_hubs` if it came on the stream of a request of the hub's.
    pub async fn ask(
        &self,
        server: &str,
        question: InputRequest,
        is_hubs: bool,
    ) -> Result<RawJson, RpcError> {
        let (call, was_given_roots) = lock(&self.servers).get(server).map_or((None, false), |it| {
            (self.call_for(it, question.params.as_ref()).filter(|_| !is_hubs), it.was_given_roots)
        });
        let shares_roots =
            question.method == method::LIST_ROOTS && matches!(self.users, Users::Anyone);
        let session = match (&call, &self.users) {
            (Some(call), _) => match call.answer(question.clone()).await {
                // The question has outlived the request that it was sent with.
                Err(_) if call.is_settled.load(Relaxed) && !shares_roots => {
                    call.request.caller().session()
                }
                outcome => return outcome,
            },
            (None, Users::OneSession(session)) => Some(session),
            // This replaces the roots of the caller before.
            (None, _) if shares_roots && was_given_roots => {
                return Ok(json!({"roots": []}).into());
            }
            (None, _) => None,
        };
        let unknown = "the gateway cannot tell which caller this is for (session_per_caller)";
        session.ok_or_else(|| internal_error(unknown))?.ask(question).await.map_err(for_server)
    }

    pub fn notified(&self, name: &str, notification: &Notification) {
        let mut servers = lock(&self.servers);
        let (server, params) = (servers.get_mut(name), notification.params());
        let (call, only_session) = match (notification.kind(), server) {
            (NotificationKind::Task(task), Some(server)) => {
                return server.task(&task.task_id).into_iter().for_each(|it| it.show_status(&task));
            }
            (
                NotificationKind::Log(_)
                | NotificationKind::ElicitationComplete(_)
                | NotificationKind::Other,
                server,
            ) => server.map_or((None, None), |server| {
                server.logs_between_calls |= server.calls.is_empty();
                let is_sure = |call: &Arc<Relayed>| {
                    !matches!(self.users, Users::Anyone)
                        || related_task(params).is_some()
                        || !server.may_speak_of_others(call)
                };
                (self.call_for(server, params).filter(is_sure), server.only_session())
            }),
            _ => return,
        };
        drop(servers);
        match (call, &only_session, &self.users) {
            (Some(call), _, _) => call.notified(notification),
            (_, Some(session), _) | (_, _, Users::OneSession(session)) => {
                let _ = self.to_session.try_send((session.clone(), notification.clone()));
            }
            _ => tracing::debug!(server = name, "dropped a notification that has no known caller"),
        }
    }

    /// The request whose task a message names, or else the newest, if all are of one caller.
    fn call_for(&self, server: &Server, params: Option<&RawJson>) -> Option<Arc<Relayed>> {
        if let Some(task) = related_task(params) {
            let id: String = serde_json::from_str(raw::member(task, "taskId")?).ok()?;
            return server.task(&id).cloned();
        }
        let mut calls = server.calls.values().rev();
        let newest = calls.next()?;
        let is_same = |other: Option<u64>| other == session_id(newest) && other.is_some();
        let abandoned = server.abandoned.filter(|(when, _)| when.elapsed() < ABANDONED_TIME);
        let is_alone = !matches!(self.users, Users::Anyone)
            || calls.all(|other| is_same(session_id(other)))
                && abandoned.is_none_or(|(_, session)| is_same(session));
        is_alone.then(|| newest.clone())
    }
}

impl Server {
    fn task(&self, id: &str) -> Option<&Arc<Relayed>> {
        self.calls.values().find(|call| call.task_id.get().is_some_and(|own| own == id))
    }

    fn note_caller(&mut self, session: Option<&Arc<Session>>) {
        if session.is_some_and(|session| self.sessions.contains_key(&session.id())) {
            return;
        }
        self.has_had_several_callers |= self.last_key > 0;
        if let Some(session) = session {
            self.sessions.retain(|_, session| session.strong_count() > 0);
            self.sessions.insert(session.id(), Arc::downgrade(session));
        }
    }

    /// The session that has made every request so far.
    fn only_session(&self) -> Option<Arc<Session>> {
        self.sessions.values().next().filter(|_| !self.has_had_several_callers)?.upgrade()
    }

    /// A legacy server may log at any time, and so about an earlier request of another caller's.
    fn may_speak_of_others(&self, call: &Relayed) -> bool {
        let others = self.sessions.iter().filter(|(id, _)| Some(**id) != session_id(call));
        let mut connected = others.filter_map(|(_, it)| it.upgrade()).filter(|it| it.is_busy());
        !self.is_modern
            && self.has_had_several_callers
            && (self.logs_between_calls || connected.next().is_some())
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let mut servers = lock(&self.traffic.servers);
        let Some(server) = servers.get_mut(&self.server) else { return };
        let Some(call) = server.calls.remove(&self.key) else { return };
        server.was_given_roots |= call.gave_roots.load(Relaxed);
        if !call.is_settled.load(Relaxed) {
            let earlier = server.abandoned.filter(|(when, _)| when.elapsed() < ABANDONED_TIME);
            let session =
                session_id(&call).filter(|id| earlier.is_none_or(|(_, it)| it == Some(*id)));
            server.abandoned = Some((Instant::now(), session));
        }
    }
}

fn session_id(call: &Relayed) -> Option<u64> {
    call.request.caller().session().map(|session| session.id())
}
