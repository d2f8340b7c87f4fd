//! Makes a deadlock fail a test, where it would otherwise hang.

/// Runs a test on a thread of its own, since a deadlock would stop this thread's timers too.
pub fn without_deadlock(test: impl Future<Output = ()> + Send + 'static) {
    let (finished, outcome) = std::sync::mpsc::channel();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    std::thread::spawn(move || {
        runtime.block_on(test);
        finished.send(())
    });
    outcome.recv_timeout(std::time::Duration::from_secs(60)).expect("it failed or deadlocked");
}
