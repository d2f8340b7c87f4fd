//! Drives the `mcp-dial` binary. The tests that need Node are ignored: `cli/tests/run` runs them.

#![cfg(unix)]

mod arguments;
mod commands;
mod config;
mod console;
mod doctor;
mod fixture;
mod login;
mod node;
mod processes;
#[expect(dead_code)]
#[path = "../../../tests/oauth/mock.rs"]
mod provider;
mod serve;
mod user;
