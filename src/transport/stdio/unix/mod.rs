//! A child on Unix, where it leads a process group and a watchdog ends that group if we cannot.

mod descendants;
mod input;
mod launcher;
mod login_shell;
mod tree;
mod watchdog;

pub(super) use launcher::Launcher;
pub(super) use login_shell::{login_path, use_login_path};
pub(super) use tree::Tree;
