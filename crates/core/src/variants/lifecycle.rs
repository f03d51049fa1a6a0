//! Tracks each process from its fork to its exit, and cleans up after a leader that has died.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Acquire;
use std::task::{Context, Poll};

use mvx_ring::pages::Phase;

use super::local::LocalVariant;
use super::{Replier, VariantEvent};
use crate::model::{Doing, LogId, VariantId};
use crate::os::children::Child;
use crate::os::exit_watch::ExitWatch;
use crate::os::proc;
use crate::os::shared::Waker;
use crate::os::signal::KillPipe;
use crate::os::stored_fd::StoredFd;
use crate::stream::{AbnormalExit, Log, Logs, Process, ProcessState};

/// A process has exited, or the socket that stood for it during the fork has closed.
pub struct Exit {
    log: LogId,
    pub variant: VariantId,
    is_fork_socket: bool,
}

pub struct Lifecycle {
    /// Exits share one queue with the other events, so that their order is kept.
    pub(super) events: VecDeque<VariantEvent>,
    exits: ExitWatch,
    /// Tickets for turns on shared memory that followers' processes held when they died.
    pub(super) lost_tickets: BTreeMap<VariantId, Vec<u32>>,
    /// Followers whose leader is gone, and that had nothing left to check at the last look.
    idle_followers: Vec<(LogId, VariantId)>,
}

impl Lifecycle {
    pub(super) fn new() -> io::Result<Self> {
        let (events, lost_tickets, idle_followers) = Default::default();
        Ok(Self { events, exits: ExitWatch::new()?, lost_tickets, idle_followers })
    }

    fn watch(&self, descriptor: OwnedFd, Exit { log, variant, is_fork_socket }: Exit) -> io::Result<StoredFd> {
        self.exits.add(descriptor, u64::from(log) << 32 | (variant.0 as u64) << 1 | u64::from(is_fork_socket))
    }

    pub(super) fn poll_exit(&mut self, context: &mut Context<'_>) -> Poll<Option<Exit>> {
        let exit = |token: u64| Exit {
            log: (token >> 32) as LogId,
            variant: VariantId(token as u32 as usize >> 1),
            is_fork_socket: token & 1 != 0,
        };
        self.exits.poll(context).map(|token| token.map(exit))
    }

    /// Sends a parent its child's log. The reply's socket closes once the child has started, or never will.
    pub fn expect_child(&mut self, id: LogId, log: &mut Log, variant: VariantId, replier: Replier) {
        if matches!(log[variant].state, ProcessState::Expected) {
            let sent = log.files(variant).and_then(|files| {
                log[variant].secret = crate::os::random()?;
                replier.answer_with(id, &log[variant].secret.to_ne_bytes(), Ok(files));
                let watch = || self.watch(replier.0, Exit { log: id, variant, is_fork_socket: true });
                log.process.is_none().then(watch).transpose()
            });
            match sent.doing("prepare for a new process") {
                Ok(watch) => watch.into_iter().for_each(|watch| log[variant].state = ProcessState::Forking(watch)),
                Err(error) => self.events.push_back(VariantEvent::Failed(variant, error)),
            }
        }
    }

    /// Watches a new process, and ties its life to the core's.
    pub(super) fn adopt(&self, id: LogId, log: &mut Log, variant: VariantId, pid: u32) -> io::Result<()> {
        let child = Child::new(pid);
        let (kill_pipe, pidfd) = match KillPipe::new(pid).and_then(|pipe| Ok((Some(pipe), proc::pidfd(pid)?))) {
            // It has been killed already, which the socket from its fork will show.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(()),
            watched => watched?,
        };
        let _exit_watch = self.watch(pidfd, Exit { log: id, variant, is_fork_socket: false })?;
        log[variant].state = ProcessState::Running(Process { child, kill_pipe, _exit_watch });
        if log[variant].cursor.is_none() {
            log.pid = pid;
        }
        Ok(())
    }

    pub(super) fn note_exit(&mut self, logs: &mut Logs, local: &LocalVariant, exit: Exit) {
        let Exit { log: id, variant, is_fork_socket } = exit;
        let Some(log) = logs.get(&id) else { return };
        if is_fork_socket && !matches!(log[variant].state, ProcessState::Forking(_)) {
            return;
        }
        let process = log[variant].process();
        // After an exec by a parallel thread, the process's last phase is in that thread's log.
        let is_agreed = logs.threads_of(id).any(|(_, log)| log.status(variant).phase() == Phase::Ended);
        let abnormal = match log.status(variant).phase() {
            _ if is_agreed || process.is_some_and(|process| process.kill_pipe.is_none()) => None,
            Phase::Loading => Some(AbnormalExit::CannotLoad(local.loader_message())),
            _ => Some(AbnormalExit::Died(process.and_then(|process| process.child.status()))),
        };
        self.set_gone(logs, id, variant, abnormal);
    }

    /// After an exec by the thread of log `id`, which is the process's only one now.
    pub(super) fn end_other_threads(&mut self, logs: &mut Logs, id: LogId, variant: VariantId) {
        let process = logs.process_of(id);
        let others = logs
            .threads_of(process)
            .map(|(other, _)| *other)
            .filter(|other| ![id, process].contains(other) && !logs.is_for_privileged_program(*other, variant));
        for other in Vec::from_iter(others) {
            self.set_gone(logs, other, variant, None);
        }
        if let Some(log) = logs.get(&process).filter(|_| process != id) {
            log.status(variant).set(Phase::InCall);
        }
    }

    /// Also ends the process's parallel threads, and the children that it never came to fork.
    pub fn set_gone(&mut self, logs: &mut Logs, id: LogId, variant: VariantId, exit: Option<AbnormalExit>) {
        let is_local = logs.roster().is_local(variant);
        let Some(log) = logs.get_mut(id).filter(|log| !log[variant].is_gone()) else { return };
        let (ticket, member) = (log.page.status.ticket.load(Acquire), &mut log[variant]);
        let status = member.process().and_then(|process| process.child.status());
        (member.state, member.program) = (ProcessState::Gone(exit), None);

        if let Some(cursor) = member.cursor.as_ref().filter(|_| is_local && !member.is_dropped) {
            // On another host a follower may die before the leader's last ticket is known.
            for ticket in [ticket, cursor.status.ticket.load(Acquire)].into_iter().filter(|ticket| *ticket != 0) {
                self.lost_tickets.entry(variant).or_default().push(ticket);
            }
        }
        self.events.push_back(VariantEvent::Gone(id, variant, status));
        let is_dependent = |log: &Log| match log.process {
            Some(process) => process == id,
            None => log.parent == id && matches!(log[variant].state, ProcessState::Expected),
        };
        let dependents = logs.iter().filter(|(_, log)| is_local && is_dependent(log));
        for (dependent, is_child) in Vec::from_iter(dependents.map(|(id, log)| (*id, log.process.is_none()))) {
            self.set_gone(logs, dependent, variant, is_child.then_some(AbnormalExit::Died(None)));
        }
    }

    /// Kills one process of a follower, which is to skip the turns that it has not come to.
    pub fn abandon(&mut self, logs: &mut Logs, id: LogId, variant: VariantId, tickets: Vec<u32>) {
        logs.get_mut(id).into_iter().for_each(|log| log[variant].kill());
        if !tickets.is_empty() {
            self.lost_tickets.entry(variant).or_default().extend(tickets);
        }
    }

    /// Has every log looked at again: a finding against one follower may have hidden the exit of another, or kept a
    /// finished log from being removed.
    pub fn review(&mut self, logs: &Logs) {
        self.events.extend(logs.keys().copied().map(VariantEvent::Review));
    }

    /// Whether `VariantSet::tidy` has work, and should be called every few milliseconds.
    pub fn needs_tidying(&self, logs: &Logs) -> bool {
        !self.lost_tickets.is_empty() || orphaned_followers(logs).next().is_some()
    }

    /// Kills followers that have checked all that their dead leader logged, and might compute for ever.
    pub(super) fn kill_idle_followers(&mut self, logs: &mut Logs, has_parallel_threads: bool) {
        let has_checked_all = |log: &Log, variant| {
            log.follower(variant).is_none_or(|cursor| {
                // A parallel thread that finds its log closed waits for the other threads, and not on the log.
                let waits = cursor.side.is_resting() || has_parallel_threads;
                let is_idle = matches!(cursor.status.phase(), Phase::Computing | Phase::Ended)
                    || cursor.side.position() == log.page.side.position() && waits;
                cursor.side.calls() >= log.page.side.calls() && is_idle
            })
        };
        let idle: Vec<_> = orphaned_followers(logs)
            .filter(|(id, variant)| logs.threads_of(*id).all(|(_, log)| has_checked_all(log, *variant)))
            .collect();
        // Only at the second look: most reach their next call, and exit by themselves.
        for (id, variant) in idle.iter().filter(|follower| self.idle_followers.contains(follower)) {
            logs.get_mut(*id).into_iter().for_each(|log| log[*variant].kill());
        }
        self.idle_followers = idle;
    }

    /// Skips the turns of dead processes as they come up, so that the living get theirs.
    pub(super) fn skip_lost_turns(&mut self, locals: &BTreeMap<VariantId, LocalVariant>) {
        self.lost_tickets.retain(|variant, lost| {
            let tickets = &locals[variant].page.tickets;
            lost.sort_unstable();
            lost.retain(|ticket| {
                if tickets.is_next(*ticket) && !tickets.is_used(*ticket) {
                    tickets.advance::<Waker>(*ticket);
                }
                !tickets.is_used(*ticket)
            });
            !lost.is_empty()
        });
    }
}

/// The followers' processes that still run although their log is closed.
fn orphaned_followers(logs: &Logs) -> impl Iterator<Item = (LogId, VariantId)> {
    logs.iter().filter(|(_, log)| log.page.side.is_closed()).flat_map(|(id, log)| {
        log.followers().filter(|(variant, _)| log[*variant].process().is_some()).map(|(variant, _)| (*id, variant))
    })
}
