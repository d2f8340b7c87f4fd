//! Finds the processes that descend from a child, in whatever group or session they are.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Stdio;

use nix::unistd::Pid;
use tokio::process::Command;

/// A process that has not ended.
#[derive(Debug, Clone)]
pub(super) struct Process {
    pub id: Pid,
    pub group: Pid,
    parent: Pid,
    /// Tells it from a later process with the same id.
    start_time: String,
}

/// Of `child` and the `known` processes, those that still run, and all their descendants.
pub(super) async fn find(child: Option<Pid>, known: &[Process]) -> Vec<Process> {
    if child.is_none() && known.is_empty() {
        return Vec::new();
    }
    let has_proc = Path::new("/proc/thread-self/children").exists();
    let table = if has_proc { Table::Proc } else { Table::from_ps().await };
    table.family(child, known)
}

enum Table {
    /// Linux lists the children of each thread, so only the family itself has to be read.
    Proc,
    Listed(Vec<Process>),
}

impl Table {
    async fn from_ps() -> Self {
        let columns = ["pid=", "state=", "ppid=", "pgid=", "lstart="].map(|name| ["-o", name]);
        let mut ps = Command::new("/bin/ps");
        let output = ps.arg("-A").args(columns.as_flattened()).stdin(Stdio::null()).output().await;
        let output = output.map(|output| output.stdout).unwrap_or_default();
        let parse = |line: &str| {
            let fields = Vec::from_iter(line.split_whitespace());
            let (id, fields) = fields.split_first()?;
            Process::new(parse_id(id)?, fields, fields.get(3..)?.concat())
        };
        Self::Listed(String::from_utf8_lossy(&output).lines().filter_map(parse).collect())
    }

    fn family(&self, child: Option<Pid>, known: &[Process]) -> Vec<Process> {
        let still_running =
            |old: &Process| self.get(old.id).filter(|now| now.start_time == old.start_time);
        let mut unvisited = Vec::from_iter(known.iter().filter_map(still_running));
        unvisited.extend(child.and_then(|child| self.get(child)));
        let mut family = BTreeMap::new();
        while let Some(process) = unvisited.pop() {
            let id = process.id;
            if family.insert(id, process).is_none() {
                unvisited.extend(self.children(id));
            }
        }
        family.into_values().collect()
    }

    fn get(&self, id: Pid) -> Option<Process> {
        match self {
            Self::Listed(all) => all.iter().find(|process| process.id == id).cloned(),
            Self::Proc => {
                let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
                let stat = String::from_utf8_lossy(&stat);
                // The fields follow the program's name, which may hold anything.
                let fields = Vec::from_iter(stat.rsplit_once(')')?.1.split_whitespace());
                Process::new(id, &fields, (*fields.get(19)?).to_owned())
            }
        }
    }

    fn children(&self, parent: Pid) -> Vec<Process> {
        let is_child = |process: &Process| process.parent == parent;
        match self {
            Self::Listed(all) => all.iter().filter(|process| is_child(process)).cloned().collect(),
            Self::Proc => {
                let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten();
                let lists = threads.flatten().map(|thread| thread.path().join("children"));
                // Each id is followed by a space.
                let ids = String::from_iter(lists.flat_map(fs::read_to_string));
                let children = ids.split_whitespace().filter_map(|id| self.get(parse_id(id)?));
                children.filter(is_child).collect()
            }
        }
    }
}

impl Process {
    /// `fields` start with the state, the parent and the group. A zombie gives `None`.
    fn new(id: Pid, fields: &[&str], start_time: String) -> Option<Self> {
        let [state, parent, group, ..] = fields else { return None };
        let (parent, group) = (parse_id(parent)?, parse_id(group)?);
        (!state.starts_with('Z')).then_some(Self { id, group, parent, start_time })
    }
}

fn parse_id(text: &str) -> Option<Pid> {
    text.parse().ok().map(Pid::from_raw)
}

/// The public API never reads `ps` on Linux, where the tests run, so that is tested here.
#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, BufReader};

    use super::*;

    #[tokio::test]
    async fn ps_finds_a_family_and_tells_it_from_a_later_one() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "exec 3<&0; cat <&3 & echo $!; wait"]).process_group(0);
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(shell.stdout.take().unwrap()).lines();
        let cat = parse_id(&lines.next_line().await.unwrap().unwrap()).unwrap();
        let child = Pid::from_raw(shell.id().unwrap().cast_signed());

        let table = Table::from_ps().await;
        let mut family = table.family(Some(child), &[]);
        let found = Vec::from_iter(family.iter().map(|process| (process.id, process.group)));
        assert_eq!(found, [(child.min(cat), child), (child.max(cat), child)]);
        assert_eq!(table.family(None, &family).len(), 2);
        family.iter_mut().for_each(|process| process.start_time.push('0'));
        assert!(table.family(None, &family).is_empty());
    }
}
