//! Runs a test in a process of its own, and reads what Linux knows of that process.

use std::time::Duration;
use std::{env, fs, thread};

const ROLE: &str = "STRESS_ROLE";

/// The command that runs one test of this binary again, in a role that [`role`] tells it.
pub struct Rerun {
    pub program: std::path::PathBuf,
    pub args: [String; 3],
    pub env: [(&'static str, &'static str); 1],
}

impl Rerun {
    /// Call it on the test's own thread, which bears the test's name.
    pub fn new(role: &'static str) -> Self {
        let test = thread::current().name().unwrap().to_owned();
        let args = [test, "--exact".into(), "--nocapture".into()];
        Self { program: env::current_exe().unwrap(), args, env: [(ROLE, role)] }
    }

    pub fn command(&self) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(&self.program);
        command.args(&self.args).envs(self.env).kill_on_drop(true);
        command
    }
}

pub fn role() -> Option<String> {
    env::var(ROLE).ok()
}

/// Runs the body of a test where no other test shares its memory, descriptors or children.
pub async fn isolated(test: impl Future<Output = ()>) {
    if role().is_some() {
        return test.await;
    }
    let output = Rerun::new("alone").command().output().await.unwrap();
    print!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "the test failed in its own process: {}", output.status);
    assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "the test did not run");
}

/// A figure of `/proc/self/status`, in bytes.
pub fn memory(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024
}

pub fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

/// Counts those that have ended and were not reaped, too.
pub fn children() -> usize {
    let us = std::process::id().to_string();
    let parent_is_us = |stat: &String| {
        stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.split(' ').nth(1) == Some(&us))
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let stats = processes.flat_map(|process| fs::read_to_string(process.path().join("stat")));
    stats.filter(parent_is_us).count()
}

pub fn thread_cpu_time() -> Duration {
    // The figure is brought up to date when the thread leaves the processor.
    thread::yield_now();
    let stat = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())
}
