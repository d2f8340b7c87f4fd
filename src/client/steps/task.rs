//! Follows a task to its end.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use scopeguard::{ScopeGuard, guard};

use super::rounds;
use crate::backoff::Backoff;
use crate::client::scope::Scope;
use crate::connection::{Expects, Request};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{Task, TaskStatus, method};
use crate::runtime::{Instant, sleep, timeout};
use crate::wire::Response;

/// For a server that names no interval.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// A `tasks/result` that breaks after this long was cut by a proxy, which is no outage.
const PROXY_CUT_TIME: Duration = Duration::from_secs(15);

pub(super) async fn state(scope: &Scope, request: Request) -> Result<Response> {
    Ok(Response::of(&read(&rounds::complete(scope, request).await?)?))
}

/// Polls until the task is over, and gives its last state.
pub(super) async fn poll_to_end(
    scope: &Scope,
    request: Request,
    interval: Duration,
) -> Result<Response> {
    let id = request.params.get::<String>("taskId")?;
    let follower = Follower::new(scope, &id, interval);
    let mut task = follower.poll().await?;
    while !task.status.is_terminal() {
        // An error of the tool's shows in the task's state.
        let _ = follower.held_result().await;
        task = follower.poll().await?;
        if !task.status.is_terminal() {
            follower.rest(&task).await;
        }
    }
    Ok(Response::of(&task))
}

pub(super) async fn result(scope: &Scope, request: Request) -> Result<Response> {
    let id = &request.params.get::<String>("taskId")?;
    let follower = Follower::new(scope, id, POLL_INTERVAL);
    follower.collect(follower.poll().await?).await.map(Response::without_secrets_in_failure)
}

/// Waits for the task that a call has become, and cancels it if the call ends first.
pub(super) async fn wait_or_cancel(scope: &Scope, task: Box<Task>) -> Result<Response> {
    let follower = Follower::new(scope, &task.task_id, POLL_INTERVAL);
    let cancel = guard((), |()| {
        let own = scope.clone();
        let cancel = Request::about(method::CANCEL_TASK, follower.id);
        scope
            .connection()
            .clean_up(async move { own.connection().send_quietly(&cancel, &own.call).await });
    });
    follower.tell_relay(&task).await;
    if task.status == TaskStatus::Working {
        follower.rest(&task).await;
    }
    let task = follower.poll().await?;
    let was_over = task.status.is_terminal();
    let outcome = follower.collect(task).await;
    if was_over || outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Rpc) {
        ScopeGuard::into_inner(cancel);
    }
    outcome
}

/// The words of a task that failed are an error's, so secrets are blanked out of them.
fn read(response: &Response) -> Result<Task> {
    let (mut task, secrets): (Task, _) = (response.lenient()?, &response.secrets);
    task.error = task.error.map(|error| secrets.redact_error(error));
    if matches!(task.status, TaskStatus::Failed | TaskStatus::Cancelled) {
        task.status_message = task.status_message.map(|words| secrets.redact(&words));
    }
    Ok(task)
}

struct Follower<'a> {
    scope: &'a Scope,
    id: &'a str,
    /// For where the server names none.
    interval: Duration,
    /// The number of the last notification that ended a wait.
    last_notice: AtomicU64,
}

impl<'a> Follower<'a> {
    fn new(scope: &'a Scope, id: &'a str, interval: Duration) -> Self {
        Self { scope, id, interval, last_notice: AtomicU64::new(0) }
    }

    /// Polls until the task is over, or needs input that only a `tasks/result` will bring.
    async fn poll(&self) -> Result<Task> {
        self.scope.link().await?.require(method::GET_TASK)?;
        let answered = self.scope.core.answered.of(self.id);
        loop {
            let mut task = self.get().await?;
            // Healing may have changed the dialect.
            let link = self.scope.connection().last_link();
            let blocked = task.status == TaskStatus::InputRequired
                && link.is_some_and(|link| link.has(method::TASK_RESULT));
            if task.status.is_terminal() || blocked {
                return Ok(task);
            }
            if let Some(mut questions) = task.input_requests.take() {
                let mut answered = answered.lock().await;
                questions.retain(|key, _| !answered.contains(key));
                if !questions.is_empty() {
                    let keys: Vec<String> = questions.keys().cloned().collect();
                    let answers = tokio::select! {
                        biased;
                        answers = rounds::answer_all(self.scope, questions, &|_| false) => answers?,
                        withdrawn = self.withdrawal(&task, &keys) => {
                            withdrawn?;
                            continue;
                        }
                    };
                    let update = Request::about(method::UPDATE_TASK, self.id);
                    self.persist(&update.with("inputResponses", &answers)).await?;
                    answered.extend(keys);
                }
            }
            self.rest(&task).await;
        }
    }

    /// Polls while the user is being asked, and finishes once the task wants none of the answers.
    async fn withdrawal(&self, task: &Task, keys: &[String]) -> Result<()> {
        let mut task = task.clone();
        loop {
            self.rest(&task).await;
            task = self.get().await?;
            let open = task.input_requests.as_ref().filter(|_| !task.status.is_terminal());
            if !open.is_some_and(|open| keys.iter().any(|key| open.contains_key(key))) {
                return Ok(());
            }
        }
    }

    /// The result of a task that [`poll`](Self::poll) has returned.
    async fn collect(&self, task: Task) -> Result<Response> {
        let words = excerpt(task.status_message.as_deref().unwrap_or("it gave no reason"));
        let failed = |kind, how| Err(Error::new(kind, format!("the task {how}: {words}")));
        match task {
            Task { status: TaskStatus::Cancelled, .. } => {
                failed(ErrorKind::Cancelled, "was cancelled")
            }
            Task { error: Some(error), .. } => Err(Error::from(error)),
            Task { result: Some(result), .. } => Ok(self.scope.response_of(&result)),
            _ if !self.scope.link().await?.has(method::TASK_RESULT) => {
                failed(ErrorKind::InvalidResponse, "ended without a result")
            }
            _ if task.status.is_terminal() => {
                self.persist(&Request::about(method::TASK_RESULT, self.id)).await
            }
            _ => self.held_result().await,
        }
    }

    /// A `tasks/result` that the server holds back until the task is over. It has no time limit,
    /// so a poll now and then shows that there is still something to wait for.
    async fn held_result(&self) -> Result<Response> {
        let request = Request::about(method::TASK_RESULT, self.id).expecting(Expects::LateResponse);
        let connection = self.scope.connection();
        let mut result = pin!(self.persist(&request));
        let ended = async {
            let (mut last_heard, limit) =
                (Instant::now(), connection.settings().max_request_time());
            loop {
                sleep(connection.settings().request_timeout).await;
                match self.get().await {
                    Ok(task) if task.status.is_terminal() => return Ok(()),
                    Ok(_) => last_heard = Instant::now(),
                    Err(error) if error.kind() != ErrorKind::Timeout => return Err(error),
                    Err(_) if last_heard.elapsed() >= limit.0 => return Err(limit.passed()),
                    // A server that does one thing at a time is busy with the `tasks/result`.
                    Err(_) => {}
                }
            }
        };
        tokio::select! {
            biased;
            outcome = &mut result => return outcome,
            ended = ended => ended?,
        }
        connection.bounded(&self.scope.call, result).await
    }

    async fn get(&self) -> Result<Task> {
        let task = read(&self.persist(&Request::about(method::GET_TASK, self.id)).await?)?;
        self.tell_relay(&task).await;
        Ok(task)
    }

    async fn tell_relay(&self, task: &Task) {
        if let Some(relay) = self.scope.call.relay() {
            relay.task_seen(task).await;
        }
    }

    /// Sends a request, and keeps at it through an outage no longer than the request timeout.
    async fn persist(&self, request: &Request) -> Result<Response> {
        let connection = self.scope.connection();
        let (mut outage_began, mut backoff) = (None, Backoff::EAGER);
        loop {
            let began = Instant::now();
            let error = match self.scope.send(request).await {
                Err(error) if connection.may_recover(&error) => error,
                outcome => return outcome,
            };
            let was_held = matches!(request.expects, Expects::LateResponse) && error.may_have_run();
            if was_held && began.elapsed() > PROXY_CUT_TIME {
                (outage_began, backoff) = (None, Backoff::EAGER);
            }
            let wait = backoff.fail(error.retry_after());
            let outage = outage_began.get_or_insert_with(Instant::now).elapsed();
            if outage.saturating_add(wait) > connection.settings().request_timeout {
                return Err(error);
            }
            sleep(wait).await;
        }
    }

    /// Waits until the next poll is due, or the server announces that the task has stopped working.
    async fn rest(&self, task: &Task) {
        let interval = task.poll_interval().unwrap_or(self.interval);
        sleep(SHORTEST_INTERVAL).await;
        let notice = self.scope.core.task_notices.after(self.last_notice.load(Relaxed), self.id);
        if let Ok(number) = timeout(interval.saturating_sub(SHORTEST_INTERVAL), notice).await {
            self.last_notice.store(number, Relaxed);
        }
    }
}
