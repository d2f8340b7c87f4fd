//! Concurrent calls through a proxy that misbehaves, in waves that each bring one kind of fault.
//!
//! The seed fixes the waves, the calls and the proxy's choices. Scheduling still varies.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use futures::{StreamExt, stream};
use mcp_dial::{Call, Client, Error, ErrorKind, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::support::process::isolated;
use crate::support::proxy::Proxy;
use crate::support::server::{Era, Ledger, Server, echo};
use crate::support::{HANG, Wire, draw, seed, size, unless_it_hangs};

const CALLERS: usize = 24;
const WAVE: u64 = 100;
/// The client's `request_timeout`. Only the calls of a silent wave are left with it.
const SILENCE: Duration = Duration::from_secs(2);
/// What real servers say of a lost session. Here a tool says it, after it has run.
const SESSION_ERRORS: [(u16, i32, &str); 4] = [
    (200, -32603, "Session expired"),
    (200, -32000, "Server not initialized"),
    (400, -32000, "Bad Request: No valid session ID provided"),
    (404, -32001, "Session not found"),
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// Only the splits, delays and dropped futures that every wave has.
    None,
    Cuts,
    Restart,
    /// Every connection is refused.
    Outage,
    /// Connections stay open and carry no answer, and those that were used never recover.
    Silence,
}

#[derive(Debug)]
enum Outcome {
    Answered,
    /// The tool ran, and its error spoke of sessions.
    ToolFailed(Error),
    Dropped,
    /// The caller's own, very short, timeout passed.
    GaveUp(Error),
    Failed(Error),
}

struct Storm {
    wire: Wire,
    server: Server,
    running: JoinSet<()>,
    proxy: Proxy,
    client: Client,
    outcomes: Vec<(u64, Fault, Outcome)>,
    tally: BTreeMap<&'static str, u64>,
}

macro_rules! chaos {
    ($($name:ident: $wire:ident, $era:ident;)*) => {$(
        // Alone, since a child that another test starts holds our sockets open for a moment.
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $name() {
            isolated(run(Wire::$wire, Era::$era)).await;
        }
    )*};
}

chaos! {
    streamable_http_modern: Streamable, Modern;
    streamable_http_legacy: Streamable, Legacy;
    sse_modern: Sse, Modern;
    sse_legacy: Sse, Legacy;
    lines_modern: Lines, Modern;
    lines_legacy: Lines, Legacy;
}

async fn run(wire: Wire, era: Era) {
    use Fault::*;
    const FAULTS: [Fault; 9] = [Cuts, None, Restart, None, Outage, None, Silence, Cuts, Cuts];
    eprintln!("STRESS_SEED={}", seed());
    let ledger = Ledger::default();
    let mut storm = Storm::new(wire, Server { era, ledger: Some(ledger.clone()) }).await;
    for wave in 0..size(9, 170) {
        // The first waves go in order, so that even a short run meets every fault.
        let turn = if wave < 9 { wave } else { draw(("fault", wave), 9) };
        storm.wave(wave * WAVE..(wave + 1) * WAVE, FAULTS[turn as usize]).await;
    }
    unless_it_hangs(storm.client.close()).await.unwrap();
    storm.audit(&ledger);
    eprintln!("{wire:?} {era:?}: {} calls, {:?}", storm.outcomes.len(), storm.tally);
    for event in ["answered", "cuts", "dropped", "refused", "met silence", "spoke of sessions"] {
        assert!(storm.tally.get(event) > Some(&0), "the run proves nothing about {event:?}");
    }
}

impl Storm {
    async fn new(wire: Wire, server: Server) -> Self {
        let proxy = Proxy::new();
        let client =
            Client::builder().request_timeout(SILENCE).build(wire.transport(proxy.address()));
        let (running, outcomes, tally) = Default::default();
        let mut storm = Self { wire, server, running, proxy, client, outcomes, tally };
        storm.start_server().await;
        unless_it_hangs(storm.client.initialize()).await.unwrap();
        storm
    }

    async fn start_server(&mut self) {
        let address;
        (address, self.running) = self.server.clone().start(self.wire).await;
        self.proxy.go_up(address);
    }

    async fn wave(&mut self, tags: Range<u64>, fault: Fault) {
        let first = tags.start;
        let choose = |what: &str, bound| draw((what, first), bound);
        let client = self.client.clone();
        let all_fail = matches!(fault, Fault::Outage | Fault::Silence);
        let mut calls = stream::iter(tags)
            .map(|tag| tokio::spawn(call(client.clone(), tag, fault)))
            .buffer_unordered(if all_fail { WAVE as usize } else { CALLERS })
            .map(Result::unwrap);

        let mut outcomes = Vec::new();
        match fault {
            Fault::None => {}
            Fault::Cuts => {
                // Lines travel many to a read, so their wave has fewer reads.
                let spread = if self.wire == Wire::Lines { 12 } else { 80 };
                let gaps = (0..=choose("cuts", 4)).map(|cut| draw(("gap", first, cut), spread));
                self.proxy.plan_cuts(gaps);
            }
            Fault::Restart => {
                outcomes = calls.by_ref().take(choose("when", WAVE / 2) as usize).collect().await;
                self.proxy.go_down().await;
                let downtime = sleep(Duration::from_millis(choose("downtime", 20)));
                outcomes.extend(calls.by_ref().take_until(downtime).collect::<Vec<_>>().await);
                self.start_server().await;
                *self.tally.entry("restarts").or_default() += 1;
            }
            Fault::Outage => {
                self.proxy.go_down().await;
                // By the time this has failed, the client has seen its old connections close.
                unless_it_hangs(patient(client.ping())).await.unwrap_err();
            }
            Fault::Silence => self.proxy.go_silent(),
        }
        outcomes.extend(calls.collect::<Vec<_>>().await);
        let cuts = self.proxy.stop_cutting();
        *self.tally.entry("cuts").or_default() += cuts;

        // The news of a restart may come a wave late.
        let is_fault = |error: &Error| error.kind() != ErrorKind::Restarted;
        let failed =
            outcomes.iter().filter(|(_, it)| matches!(it, Outcome::Failed(e) if is_fault(e)));
        let failed: Vec<_> = failed.collect();
        let touched = match fault {
            // Where each call has a connection of its own, one cut touches one call.
            Fault::None | Fault::Cuts if cuts == 0 || self.wire == Wire::Streamable => cuts,
            _ => WAVE,
        };
        assert!(failed.len() as u64 <= touched, "{cuts} cuts, and yet these failed: {failed:#?}");
        self.outcomes.extend(outcomes.into_iter().map(|(tag, outcome)| (tag, fault, outcome)));

        if fault == Fault::Outage {
            self.start_server().await;
        }
        if fault == Fault::Silence {
            // A silent peer gets three timeouts before a call replaces it.
            unless_it_hangs(async { while client.ping().await.is_err() {} }).await;
        }
        // The first ping may wait on a reconnection that began while the fault lasted.
        if fault != Fault::None && unless_it_hangs(patient(client.ping())).await.is_err() {
            unless_it_hangs(patient(client.ping())).await.expect("the client has not healed");
        }
    }

    /// Comes last, since a request can still run after its caller has given up.
    fn audit(&mut self, ledger: &Ledger) {
        let ledger = ledger.lock().unwrap();
        for call @ (tag, fault, outcome) in &self.outcomes {
            let runs = ledger.get(tag).copied().unwrap_or_default();
            assert!(runs <= 1 || is_idempotent(*tag), "ran {runs} times: {call:?}");
            if let Outcome::Failed(error) | Outcome::GaveUp(error) | Outcome::ToolFailed(error) =
                outcome
            {
                assert!(runs == 0 || error.may_have_run(), "ran, and says it did not: {call:?}");
            }
            let event = match outcome {
                Outcome::Answered => {
                    assert!(runs > 0, "answered, and never ran: {call:?}");
                    if runs == 1 { "answered" } else { "answered on a repeat (idempotent)" }
                }
                Outcome::ToolFailed(_) => "spoke of sessions",
                Outcome::Dropped => "dropped",
                Outcome::GaveUp(_) => "timed out by the caller",
                Outcome::Failed(error) if error.kind() == ErrorKind::Restarted => {
                    assert!(runs == 0 && !is_idempotent(*tag), "held back wrongly: {call:?}");
                    "told of a restart"
                }
                Outcome::Failed(error) if *fault == Fault::Outage => {
                    assert_eq!(error.kind(), ErrorKind::Connect, "{call:?}");
                    assert!(!error.may_have_run(), "refused, and says it may have run: {call:?}");
                    "refused"
                }
                Outcome::Failed(error) if *fault == Fault::Silence => {
                    assert!(error.is_retryable(), "a silence looks final: {call:?}");
                    "met silence"
                }
                Outcome::Failed(error) => {
                    assert!(error.is_retryable(), "a passing fault looks final: {call:?}");
                    if runs > 0 { "failed after running" } else { "failed without running" }
                }
            };
            *self.tally.entry(event).or_default() += 1;
        }
    }
}

fn is_idempotent(tag: u64) -> bool {
    draw(("idempotent", tag), 8) == 0
}

/// Keeps `request_timeout` from rescuing a call that hangs.
fn patient<T>(call: Call<T>) -> Call<T> {
    call.request_timeout(2 * HANG)
}

async fn call(client: Client, tag: u64, fault: Fault) -> (u64, Outcome) {
    let choose = |what: &str, bound| draw((what, tag), bound);
    let mut arguments = json!({"tag": tag, "millis": choose("work", 4)});
    if let Some((status, code, message)) = SESSION_ERRORS.get(choose("error", 40) as usize) {
        arguments["error"] = json!({"code": code, "message": message, "data": tag});
        arguments["status"] = json!(status);
    }
    let mut call = client.call_tool("echo", arguments);
    if fault != Fault::Silence {
        call = patient(call);
    }
    if is_idempotent(tag) {
        call = call.idempotent();
    }
    let (report, reports) = std::sync::mpsc::channel();
    if choose("progress", 2) == 0 {
        call = call.on_progress(move |progress| _ = report.send(progress.message.clone()));
    }
    let patience = Duration::from_millis(choose("patience", 8));
    let (drops, gives_up) = (choose("temper", 12) == 0, choose("temper", 12) == 1);
    let result = match (drops, gives_up) {
        (true, _) => timeout(patience, call).await.ok(),
        (_, true) => Some(unless_it_hangs(call.timeout(patience)).await),
        _ => Some(unless_it_hangs(call).await),
    };
    for message in reports.try_iter() {
        assert_eq!(message, Some(echo(tag)), "another call's progress");
    }
    let outcome = match result {
        None => Outcome::Dropped,
        Some(Ok(result)) => {
            assert_eq!(result.text(), echo(tag), "another call's result");
            Outcome::Answered
        }
        Some(Err(error)) if gives_up && error.kind() == ErrorKind::Timeout => {
            Outcome::GaveUp(error)
        }
        Some(Err(error)) if error.rpc().is_some_and(|rpc| rpc.data == Some(json!(tag).into())) => {
            Outcome::ToolFailed(error)
        }
        Some(Err(error)) => Outcome::Failed(error),
    };
    (tag, outcome)
}
