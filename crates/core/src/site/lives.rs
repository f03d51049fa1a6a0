//! The births and ends of a site's processes.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use mvx_ring::pages::Phase;

use super::log::{Member, Running};
use super::{Happening, Life, Line, LogId, Mishap, Site};
use crate::os::children::{self, Child};
use crate::os::shared::Waker;
use crate::os::tether::{self, Tether};
use crate::wire::Task;

pub struct End {
    log: LogId,
    place: usize,
    /// None if its lifeline has closed.
    pid: Option<u32>,
}

impl Site {
    fn watch(&self, descriptor: OwnedFd, end: End) -> io::Result<Task> {
        let (descriptor, ends) = (crate::os::readable(descriptor)?, self.ends.0.clone());
        Ok(Task(tokio::task::spawn_local(async move {
            let _ = descriptor.readable().await;
            let _ = ends.send(end);
        })))
    }

    /// Hands a parent its child's log. The line closes once the child has spoken, or never will.
    pub fn expect_child(&mut self, id: LogId, place: usize, line: Line) -> Option<()> {
        let log = self.logs.get(&id).filter(|log| matches!(log.members[place].life, Life::Expected))?;
        line.answer(id, &[], &log.files(place));
        if log.process.is_none() {
            let watch = self.watch(line.0, End { log: id, place, pid: None }).ok()?;
            self.logs.get_mut(&id)?.members[place].life = Life::Unborn(watch);
        }
        Some(())
    }

    pub(super) fn adopt(&mut self, id: LogId, place: usize, pid: u32) -> io::Result<()> {
        let (child, tether) = (Child::new(pid), Tether::new(pid));
        let watched = tether.and_then(|tether| Ok((tether, tether::watch(pid)?)));
        let (tether, process) = match watched {
            // Killed since it spoke; its lifeline tells.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(()),
            watched => watched?,
        };
        let watch = self.watch(process, End { log: id, place, pid: Some(pid) })?;
        let log = self.logs.get_mut(&id).ok_or(io::ErrorKind::InvalidInput)?;
        log.members[place].life = Life::Running(Running { child, _tether: Some(tether), _watch: watch });
        if self.variants[place].index == 0 {
            log.pid = pid;
        }
        Ok(())
    }

    pub(super) fn note_end(&mut self, End { log: id, place, pid }: End) {
        let Some(log) = self.logs.get(&id) else { return };
        // A hand-over may have moved it.
        let is_it = |member: &Member| member.running().is_some_and(|running| Some(running.child.0) == pid);
        let place = log.members.iter().position(is_it).unwrap_or(place);
        let (life, phase) = (&log.members[place].life, log.status(place).phase());
        if pid.is_none() && !matches!(life, Life::Unborn(_)) {
            return;
        }
        let status = log.members[place].running().and_then(|running| running.child.status());
        // After a parallel thread's exec, that thread's log speaks for the process.
        let has_ended = |log: &super::Log| log.process == Some(id) && log.status(place).phase() == Phase::Ended;
        let phase = if self.logs.values().any(has_ended) { Phase::Ended } else { phase };
        let mishap = match (life, phase) {
            (Life::Ending(_), _) | (_, Phase::Ended) => None,
            (_, Phase::Loading) => Some(Mishap::CannotLoad(self.loader_message(place))),
            _ => Some(Mishap::Died(status)),
        };
        self.set_gone(id, place, mishap, status);
    }

    /// After an exec by the thread of log `id`, which is the process's only one now.
    pub(super) fn end_other_threads(&mut self, id: LogId, place: usize) {
        let process = self.process_of(id);
        let others = self.logs.iter().filter(|(other, log)| **other != id && log.process == Some(process));
        for other in others.map(|(other, _)| *other).collect::<Vec<_>>() {
            self.set_gone(other, place, None, None);
        }
        if let Some(log) = self.logs.get(&process).filter(|_| process != id) {
            log.status(place).set(Phase::InCall);
        }
    }

    fn loader_message(&self, place: usize) -> String {
        let mut text = [0; 512];
        let length = self.variants[place].local.as_ref().and_then(|local| local.errors.read_at(&mut text, 0).ok());
        String::from_utf8_lossy(&text[..length.unwrap_or(0)]).trim().to_owned()
    }

    /// Also ends the process's parallel threads, and the children that it never came to fork.
    pub fn set_gone(&mut self, id: LogId, place: usize, mishap: Option<Mishap>, status: Option<i32>) {
        let Some(log) = self.logs.get_mut(&id).filter(|log| !log.members[place].is_gone()) else { return };
        let member = &mut log.members[place];
        (member.life, member.program) = (Life::Gone(mishap), None);
        member.copies.clear();
        if let (Some(local), Some(_), false) = (&mut self.variants[place].local, &member.cursor, member.is_dropped) {
            local.lost_tickets.extend(Some(log.page.status.ticket.load(Acquire)).filter(|ticket| *ticket != 0));
        }
        self.happenings.push_back(Happening::Gone { log: id, place, status });
        if self.variants[place].local.is_some() {
            let is_dependent = |log: &super::Log| {
                log.process == Some(id)
                    || log.parent == id && log.process.is_none() && matches!(log.members[place].life, Life::Expected)
            };
            let dependents: Vec<_> =
                self.logs.iter().filter(|(_, log)| is_dependent(log)).map(|(id, log)| (*id, log.process)).collect();
            for (dependent, process) in dependents {
                self.set_gone(dependent, place, process.is_none().then_some(Mishap::Died(None)), None);
            }
        }
    }

    /// The leader of this log is gone. Its followers check what it left, and then end.
    pub fn close(&mut self, id: LogId) {
        if let Some(log) = self.logs.get(&id) {
            log.page.side.close(&mut Waker);
        }
    }

    /// Whether `tidy` has work, and should be called every few milliseconds.
    pub fn needs_tidying(&self) -> bool {
        self.variants.iter().filter_map(|variant| variant.local.as_ref()).any(|local| !local.lost_tickets.is_empty())
            || self.closed_followers().next().is_some()
    }

    fn closed_followers(&self) -> impl Iterator<Item = (LogId, usize)> {
        let closed = self.logs.iter().filter(|(_, log)| log.page.side.is_closed());
        closed.flat_map(|(id, log)| {
            log.followers().filter(|(place, _)| log.members[*place].running().is_some()).map(|(place, _)| (*id, place))
        })
    }

    /// Ends followers that would compute for ever after their leader's death, and passes on the turns of the dead.
    pub fn tidy(&mut self) {
        let has_checked_all = |id: LogId, place: usize| {
            let mut logs = self.logs.iter().filter(|(other, log)| **other == id || log.process == Some(id));
            logs.all(|(_, log)| {
                log.followers().filter(|(other, _)| *other == place).all(|(_, cursor)| {
                    // A parallel thread that finds its log closed waits for the others, and not on the log.
                    let waits = cursor.side.is_resting() || self.settings.parallel_threads != 0;
                    let is_idle = matches!(cursor.status.phase(), Phase::Computing | Phase::Ended)
                        || cursor.side.position() == log.page.side.position() && waits;
                    cursor.side.calls() >= log.page.side.calls() && is_idle
                })
            })
        };
        let idle: Vec<_> = self.closed_followers().filter(|(id, place)| has_checked_all(*id, *place)).collect();
        // Only at the second look: most reach their next call, and end by themselves.
        for (id, place) in idle.iter().filter(|follower| self.idle_followers.contains(follower)) {
            self.logs.entry(*id).and_modify(|log| log.members[*place].kill());
        }
        self.idle_followers = idle;
        for local in self.variants.iter_mut().filter_map(|variant| variant.local.as_mut()) {
            local.lost_tickets.sort_unstable();
            local.lost_tickets.retain(|ticket| {
                let tickets = &local.page.tickets;
                if tickets.is_next(*ticket) && !tickets.is_used(*ticket) {
                    tickets.advance::<Waker>(*ticket);
                }
                !tickets.is_used(*ticket)
            });
        }
    }

    /// Kills every process, the leader's first.
    pub fn kill_all(&mut self) {
        for place in 0..self.variants.len() {
            self.logs.values_mut().for_each(|log| log.members[place].kill());
        }
    }

    /// Kills every process and waits until they are gone, so that none acts after the verdict is out.
    pub async fn shut_down(&mut self) {
        self.kill_all();
        let is_running =
            |site: &Self| site.logs.values().flat_map(|log| &log.members).any(|member| member.running().is_some());
        let wait = async {
            while let Some(end) = if is_running(self) { self.ends.1.recv().await } else { None } {
                self.note_end(end);
            }
        };
        // One that is stuck in the kernel runs no more of the program either.
        let _ = tokio::time::timeout(Duration::from_secs(5), wait).await;
        children::reap();
    }
}
