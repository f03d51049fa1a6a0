//! All variants of a run, local and remote, and the changes that must reach both kinds.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use nix::errno::Errno;

use super::exec::Counterparts;
use crate::model::{FIRST_LOG, LogId, Options, VariantId};
use crate::os::shared::Waker;
use crate::remote::Remotes;
use crate::remote::wire::ToPeer;
use crate::stream::Log;
use crate::trace::Tracer;
use crate::variants::{Replier, VariantEvent, VariantSet};

/// An exec that waits until every peer has said whether its follower can make it too.
struct PendingExec {
    replier: Replier,
    unanswered: Vec<VariantId>,
    is_refused: bool,
}

/// What becomes of a follower's process after a divergence that the run survives.
#[derive(Clone, Copy)]
pub enum Release {
    Excuse,
    Abandon,
}

pub struct Cluster {
    pub variants: VariantSet,
    pub remotes: Remotes,
    pub options: Options,
    next_log: LogId,
    execs: HashMap<LogId, PendingExec>,
    /// For the followers of contained processes whose leaders have yet to die.
    deferred: Vec<(LogId, VariantId, Release)>,
}

impl Cluster {
    pub fn new(variants: VariantSet, remotes: Remotes, options: Options) -> Self {
        Self { variants, remotes, options, next_log: FIRST_LOG + 1, execs: HashMap::new(), deferred: Vec::new() }
    }

    /// Makes the log of a new process or parallel thread, attaches its readers, and sends it to the leader.
    pub fn open_log(&mut self, parent: LogId, is_thread: bool, replier: Replier, tracer: &mut Tracer) {
        let (id, VariantSet { logs, lifecycle, mappings, .. }) = (self.next_log, &mut self.variants);
        let (leader, process) = (logs.roster().leader(), logs.process_of(parent));
        let Ok(log) = logs.open(id, parent, is_thread).and_then(|log| tracer.attach(id, log).map(|()| log)) else {
            logs.remove(id);
            return replier.refuse(Errno::EAGAIN);
        };
        for follower in self.remotes.variants().filter(|follower| !log[*follower].is_dropped) {
            self.remotes.send(follower, ToPeer::Open { log: id, parent, is_thread });
        }
        self.remotes.attach(id, log);
        (!is_thread).then(|| mappings.files.inherit((process, leader), (id, leader)));
        lifecycle.expect_child(id, log, leader, replier);
        // An id names the holder of a turn, which has room for 30 bits.
        self.next_log = (id + 1..(1 << 29)).chain(2..).find(|next| !logs.contains_key(next)).unwrap_or(2);
    }

    /// The leader of this log is gone. Releases its turn; its followers check what it left, and then exit.
    pub fn close_log(&mut self, id: LogId) -> Result<(), VariantEvent> {
        let VariantSet { logs, locals, .. } = &self.variants;
        let Some(log) = logs.get(&id) else { return Ok(()) };
        let (ticket, shared) = (log.page.status.ticket.load(Relaxed), &locals[&logs.roster().leader()].page);
        if shared.turn.holder() == Some(id) {
            if ticket == shared.tickets.count().wrapping_add(1) {
                shared.tickets.advance::<Waker>(ticket);
            }
            shared.turn.release::<Waker>();
        }
        let relayed = self.remotes.close_log(id, ticket, logs);
        log.page.side.close(&mut Waker);
        relayed
    }

    /// Gives each variant its next program. The leader gets its reply once every peer has answered.
    pub fn prepare_exec(&mut self, id: LogId, Counterparts { mut local, name, rules }: Counterparts, replier: Replier) {
        let (process, leader) = (self.variants.logs.process_of(id), self.variants.logs.roster().leader());
        let Some(log) = self.variants.logs.get_mut(process) else { return };
        log.members
            .iter_mut()
            .for_each(|member| (member.program, member.rules) = (local.remove(&member.variant), rules.clone()));
        self.remotes.broadcast(|| ToPeer::Prepare { log: id, path: name.clone(), rules: (*rules).clone() });
        self.execs
            .insert(id, PendingExec { replier, unanswered: self.remotes.variants().collect(), is_refused: false });
        self.count_exec_answer(id, leader, true);
    }

    pub fn count_exec_answer(&mut self, id: LogId, variant: VariantId, can_follow: bool) {
        let Some(mut exec) = self.execs.remove(&id) else { return };
        exec.unanswered.retain(|other| *other != variant);
        exec.is_refused |= !can_follow;
        let leader = self.variants.logs.roster().leader();
        if !exec.unanswered.is_empty() {
            self.execs.insert(id, exec);
        } else if exec.is_refused {
            exec.replier.refuse(Errno::EACCES);
        } else if let Some(member) = self.variants.logs.member(id, leader) {
            self.variants.locals[&leader].send_program(member, &exec.replier, false);
        }
    }

    /// Kills the leader's process, with all that it holds.
    pub fn contain(&mut self, id: LogId) {
        let (process, leader) = (self.variants.logs.process_of(id), self.variants.logs.roster().leader());
        if let Some(log) = self.variants.logs.get_mut(process) {
            log.is_contained = true;
            log[leader].kill();
        }
    }

    /// Either way the leader stops waiting for the follower, so that of a contained process must be dead first.
    /// Returns whether the follower misses turns on shared memory.
    pub fn release(&mut self, id: LogId, follower: VariantId, how: Release) -> bool {
        let (logs, process) = (&self.variants.logs, self.variants.logs.process_of(id));
        if logs.get(&process).is_some_and(|log| log.is_contained && log.leader().is_some()) {
            self.deferred.push((id, follower, how));
            return false;
        }
        match (how, logs.roster().is_local(follower)) {
            (Release::Abandon, _) => return self.abandon(process, follower),
            (Release::Excuse, true) => logs.excuse(id, follower),
            (Release::Excuse, false) => self.remotes.send(follower, ToPeer::Excuse { log: id }),
        }
        false
    }

    /// After a leader's process has died. Returns as `release` does.
    pub fn release_deferred(&mut self) -> bool {
        let deferred = std::mem::take(&mut self.deferred);
        deferred.into_iter().filter(|(id, follower, how)| self.release(*id, *follower, *how)).count() > 0
    }

    fn abandon(&mut self, process: LogId, follower: VariantId) -> bool {
        let VariantSet { logs, lifecycle, .. } = &mut self.variants;
        let is_unborn = |log: &Log| log.parent == process && log[follower].agreed() == 0 && !log[follower].is_dropped;
        let children =
            logs.iter().filter(|(_, log)| is_unborn(log) && logs.get(&process).is_some_and(|it| !it.is_contained));
        let ids = Vec::from_iter(logs.threads_of(process).chain(children).map(|(id, _)| *id));
        let mut misses_turns = false;
        for id in ids {
            let Some(log) = logs.get_mut(id) else { continue };
            let mut tickets = log.unread_tickets(follower);
            misses_turns |= !tickets.is_empty();
            log.drop_follower(follower);
            // The leader may have taken one that is not in the log yet.
            tickets.extend(log.shares_memory().then(|| log.page.status.ticket.load(Acquire)));
            match logs.roster().is_local(follower) {
                true => lifecycle.abandon(logs, id, follower, tickets),
                false => self.remotes.abandon(follower, id, tickets),
            }
        }
        lifecycle.review(logs);
        misses_turns
    }

    /// Kills a follower that has been suspended, and stops waiting for its answers.
    pub fn kill(&mut self, variant: VariantId) {
        self.variants.logs.kill(variant);
        self.remotes.disconnect(variant);
        for id in Vec::from_iter(self.execs.keys().copied()) {
            self.count_exec_answer(id, variant, true);
        }
        self.variants.lifecycle.review(&self.variants.logs);
    }
}
