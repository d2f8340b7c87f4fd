//! The input rounds of 2026-07-28: a request is sent again with the answers that it asked for.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;

use crate::backoff::Backoff;
use crate::client::scope::Scope;
use crate::connection::Request;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{
    ElicitAction, ElicitRequest, ElicitResult, InputRequest, InputRequiredResult, RawJson, method,
};
use crate::runtime::{Instant, sleep};
use crate::wire::{Members, Response, ResultType};

/// Between rounds, while the user is on a page that the server named.
const WHILE_VISITING: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(3));

pub(super) async fn as_is(scope: &Scope, mut request: Request) -> Result<Response> {
    Ok(send_with_input(scope, &mut request).await?.0)
}

pub(super) async fn complete(scope: &Scope, mut request: Request) -> Result<Response> {
    scope.link().await?.require(&request.method)?;
    send_to_completion(scope, &mut request).await
}

pub(super) async fn send_to_completion(scope: &Scope, request: &mut Request) -> Result<Response> {
    match send_with_input(scope, request).await? {
        (response, ResultType::Complete) => Ok(response),
        _ => Err(Error::new(ErrorKind::InvalidResponse, "only a tool call may become a task")),
    }
}

/// Sends a request, and again with the answers for as long as the server asks for input.
pub(super) async fn send_with_input(
    scope: &Scope,
    request: &mut Request,
) -> Result<(Response, ResultType)> {
    let mut rounds = None::<Box<Rounds>>;
    loop {
        let response = scope.send(request).await?;
        let is_relayed = || scope.call.relay().is_some_and(|relay| relay.takes_input_rounds());
        match response.result_type()? {
            ResultType::InputRequired if !is_relayed() => {}
            kind => return Ok((response, kind)),
        }
        let rounds = rounds.get_or_insert_with(|| Box::new(Rounds::new()));
        request.extra_params = Box::pin(rounds.next(scope, response.result()?)).await?;
    }
}

/// Puts requests to the handlers one by one, since there is one user to ask. A relay gets them all
/// at once, as the server sent them.
pub(super) async fn answer_all(
    scope: &Scope,
    requests: BTreeMap<String, InputRequest>,
    is_likely_repeat: &(impl Fn(&InputRequest) -> bool + Sync),
) -> Result<BTreeMap<String, RawJson>> {
    let answer = |(key, request): (String, InputRequest)| async move {
        let (core, origin) = (scope.core.clone(), Some(scope.call.clone()));
        let (id, is_repeat) = (key.as_str().into(), is_likely_repeat(&request));
        let answer = scope.core.handlers.answer(core, id, &request, origin, is_repeat).await;
        let answer = answer.map_err(|cause| {
            let what = format!("cannot answer the server's `{}`", excerpt(&request.method));
            Error::caused_by(ErrorKind::Handler, what, cause)
        })?;
        Result::<_>::Ok((key, answer))
    };
    if scope.call.relay().is_some() {
        return Ok(BTreeMap::from_iter(try_join_all(requests.into_iter().map(answer)).await?));
    }
    let mut answers = BTreeMap::new();
    for request in requests {
        answers.extend([answer(request).await?]);
    }
    Ok(answers)
}

struct Rounds {
    counted: u32,
    backoff: Backoff,
    /// The pages that the user has agreed to visit, with their whole URL and that answer.
    visits: BTreeMap<VisitedPage, (String, RawJson)>,
    /// When the user last agreed to one.
    visiting_since: Option<Instant>,
}

/// The message and the URL of an elicitation, less the query, which may differ in each round.
type VisitedPage = (String, String);

impl Rounds {
    fn new() -> Self {
        Self { counted: 0, backoff: Backoff::EAGER, visits: BTreeMap::new(), visiting_since: None }
    }

    /// What the next round adds to the request.
    async fn next(&mut self, scope: &Scope, needed: InputRequiredResult) -> Result<Members> {
        let (mut questions, mut answers) = (BTreeMap::new(), BTreeMap::new());
        for (key, request) in needed.input_requests.unwrap_or_default() {
            let agreed = page_of(&request).and_then(|(page, url)| {
                self.visits.get(&page).filter(|(agreed, _)| *agreed == url)
            });
            match agreed {
                Some((_, answer)) => drop(answers.insert(key, answer.clone())),
                None => drop(questions.insert(key, request)),
            }
        }
        if questions.is_empty() && answers.is_empty() && needed.request_state.is_none() {
            let message = "the server requires input, but does not say which";
            return Err(Error::new(ErrorKind::InvalidResponse, message));
        }

        let only_waits = questions.values().all(|request| self.is_likely_repeat(request));
        self.check_limit(scope, only_waits)?;
        if only_waits {
            sleep(self.backoff.fail(None)).await;
        }
        answers.append(&mut self.ask(scope, questions).await?);
        let mut step = Members::default();
        if let Some(state) = &needed.request_state {
            step = step.with("requestState", state);
        }
        Ok(if answers.is_empty() { step } else { step.with("inputResponses", &answers) })
    }

    /// A person needs minutes for a page, so the rounds that only wait for one are limited in time
    /// and not in number.
    fn check_limit(&mut self, scope: &Scope, only_waits: bool) -> Result<()> {
        let settings = scope.connection().settings();
        if let Some(since) = self.visiting_since.filter(|_| only_waits) {
            let limit = settings.max_request_time();
            let passed = || limit.passed().and("the user has not finished on the server's page");
            return if since.elapsed() < limit.0 { Ok(()) } else { Err(passed()) };
        }
        self.counted += 1;
        let limit = settings.max_input_round_trips;
        if self.counted <= limit {
            return Ok(());
        }
        let message =
            format!("the server asked for input over {limit} times (max_input_round_trips)");
        Err(Error::new(ErrorKind::Limit, message))
    }

    fn is_likely_repeat(&self, request: &InputRequest) -> bool {
        page_of(request).is_some_and(|(page, _)| self.visits.contains_key(&page))
    }

    async fn ask(
        &mut self,
        scope: &Scope,
        questions: BTreeMap<String, InputRequest>,
    ) -> Result<BTreeMap<String, RawJson>> {
        let pages = Vec::from_iter(questions.values().map(page_of));
        let answers = answer_all(scope, questions, &|it| self.is_likely_repeat(it)).await?;
        for (page, answer) in pages.into_iter().zip(answers.values()) {
            let Some((page, url)) = page else { continue };
            if !answer.parse().is_ok_and(|it: ElicitResult| it.action == ElicitAction::Accept) {
                self.visits.remove(&page);
            } else if self.visits.insert(page, (url, answer.clone())).is_none() {
                (self.visiting_since, self.backoff) = (Some(Instant::now()), WHILE_VISITING);
            }
        }
        Ok(answers)
    }
}

/// The page that a request sends the user to, and its whole URL.
fn page_of(request: &InputRequest) -> Option<(VisitedPage, String)> {
    let params = request.params.as_ref().filter(|_| request.method == method::ELICIT)?;
    let ElicitRequest { message, url, .. } = params.parse().ok()?;
    let url = url?;
    Some(((message, url.split(['?', '#']).next()?.to_owned()), url))
}
