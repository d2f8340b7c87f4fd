use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use mcp_dial::{Client, ErrorKind, Stdio};

const ROLE: &str = "MCP_DIAL_TEST_ROLE";

/// The arguments that run the current test alone. A test's thread bears its name.
fn this_test() -> [String; 3] {
    [thread::current().name().unwrap().into(), "--exact".into(), "--nocapture".into()]
}

/// The error of a child that prints something and ends.
async fn last_words(child: Stdio) -> String {
    let error = Client::builder().legacy_protocol_only().connect(child).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectionLost, "{error}");
    error.to_string()
}

fn write_shim(folder: &Path, says: &str) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("server.cmd"), format!("@echo {says} %1 1>&2\r\n")).unwrap();
    // npm puts a script for Unix beside each shim.
    fs::write(folder.join("server"), "#!/bin/sh\n").unwrap();
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(45), "the condition never held");
        thread::sleep(Duration::from_millis(50));
    }
}

#[tokio::test]
async fn a_child_gets_the_folders_of_windows_and_no_other_variable() {
    const NAMES: [&str; 5] =
        ["ProgramData", "windir", "ProgramFiles(x86)", "ProgramW6432", "SystemRoot"];
    if env::var_os(ROLE).is_some() {
        return eprintln!("{:?} {:?}", NAMES.map(env::var_os), env::var_os("CARGO_PKG_NAME"));
    }
    assert!(env::var_os("CARGO_PKG_NAME").is_some());
    let child = Stdio::command(env::current_exe().unwrap()).args(this_test()).env(ROLE, "child");
    let expected = format!("{:?} None", NAMES.map(|name| Some(env::var_os(name).unwrap())));
    let words = last_words(child).await;
    assert!(words.contains(&expected), "{words}");
}

#[tokio::test]
async fn a_shim_is_looked_up_on_the_childs_path() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("my tools");
    write_shim(&folder, "found");
    for name in ["PATH", "Path"] {
        let words = last_words(Stdio::command("server").arg("it").env(name, &folder)).await;
        assert!(words.contains("found it"), "{words}");
    }
    let error = Client::connect(Stdio::command("server")).await.unwrap_err();
    assert!(error.to_string().contains("install it"), "{error}");
}

#[tokio::test]
async fn a_relative_program_starts_from_the_childs_directory() {
    let dir = tempfile::tempdir().unwrap();
    write_shim(&dir.path().join("bin"), "relative");
    for program in [r"bin\server.cmd", "bin/server", r".\bin\server", r"bin\..\bin\server"] {
        let words = last_words(Stdio::command(program).current_dir(dir.path())).await;
        assert!(words.contains("relative"), "{words}");
    }
    let missing = Stdio::command(r"bin\absent").current_dir(dir.path());
    assert_eq!(Client::connect(missing).await.unwrap_err().kind(), ErrorKind::Connect);
}

/// The server and its helper ignore the end of their input. Each holds a lock while it lives.
#[tokio::test]
async fn no_process_outlives_its_client_or_its_host() {
    let again = |role: &str| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(this_test()).env(ROLE, role).stdout(std::process::Stdio::null());
        command
    };
    let is_held = |path: &Path| File::open(path).is_ok_and(|file| file.try_lock().is_err());
    match env::var(ROLE).as_deref() {
        Ok(role @ ("server" | "helper")) => {
            let lock = File::create(role).unwrap();
            lock.lock().unwrap();
            let _helper = (role == "server").then(|| again("helper").spawn().unwrap());
            return thread::sleep(Duration::from_secs(90));
        }
        Ok(ending) => {
            let server = Stdio::command(env::current_exe().unwrap()).args(this_test());
            let client =
                Client::new(server.env(ROLE, "server").shutdown_timeout(Duration::from_secs(1)));
            client.start().await.unwrap();
            wait_until(|| Path::new("go").exists());
            match ending {
                "abort" => std::process::abort(),
                "exit" => std::process::exit(3),
                "close" => client.close().await.unwrap(),
                _ => {}
            }
            return thread::sleep(Duration::from_secs(90));
        }
        Err(_) => {}
    }
    for ending in ["close", "kill", "abort", "exit"] {
        let dir = tempfile::tempdir().unwrap();
        let locks = ["server", "helper"].map(|name| dir.path().join(name));
        let mut host = again(ending).current_dir(&dir).spawn().unwrap();
        wait_until(|| locks.iter().all(|lock| is_held(lock)));
        fs::write(dir.path().join("go"), "").unwrap();
        if ending == "kill" {
            host.kill().unwrap();
        }
        wait_until(|| !locks.iter().any(|lock| is_held(lock)));
        let _ = host.kill();
        host.wait().unwrap();
    }
}
