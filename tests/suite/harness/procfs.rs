//! Finds processes through `/proc`.

use nix::unistd::Pid;
use std::fs;

/// A process. Its start time tells it from a later one with the same id.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    session: Pid,
    started: u64,
    zombie: bool,
}

/// The fields of `/proc/PID/stat` from the third on: the name before them may hold spaces.
pub fn stat(pid: Pid) -> Option<Vec<String>> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    Some(String::from_utf8_lossy(&line).rsplit_once(')')?.1.split_whitespace().map(String::from).collect())
}

impl Process {
    pub fn find(pid: Pid) -> Option<Self> {
        let fields = stat(pid)?;
        Some(Self {
            pid,
            parent: Pid::from_raw(fields.get(1)?.parse().ok()?),
            session: Pid::from_raw(fields.get(3)?.parse().ok()?),
            started: fields.get(19)?.parse().ok()?,
            // A process whose main thread has exited shows as a zombie while its other threads run.
            zombie: fields.first()? == "Z" && fields.get(17)? == "1",
        })
    }

    pub fn is_alive(&self) -> bool {
        Self::find(self.pid).is_some_and(|now| now.started == self.started && !now.zombie)
    }
}

/// `roots`, the members of the sessions that they lead, and all their descendants.
pub fn family(roots: &[Pid]) -> Vec<Process> {
    let (mut members, mut others): (Vec<_>, Vec<_>) = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| Process::find(Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?)))
        .partition(|process| roots.contains(&process.pid) || roots.contains(&process.session));
    while let Some(at) = others.iter().position(|other| members.iter().any(|member| member.pid == other.parent)) {
        members.push(others.swap_remove(at));
    }
    members
}
