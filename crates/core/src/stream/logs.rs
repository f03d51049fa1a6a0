//! The table of a run's logs, and what is done to all processes of a variant at once.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use mvx_abi::Call;
use mvx_abi::handover::PidAlias;
use mvx_ring::pages::Phase;

use super::text::Record;
use super::{Log, Member};
use crate::model::report::Counts;
use crate::model::{LogId, ProgramRules, Roster, Start, VariantId};
use crate::os::shared::Waker;
use crate::os::signal;

/// Reads as the map of its logs.
pub struct Logs {
    by_id: BTreeMap<LogId, Log>,
    roster: Roster,
    /// Of the logs that have been removed.
    pub earlier_counts: Counts,
}

impl std::ops::Deref for Logs {
    type Target = BTreeMap<LogId, Log>;

    fn deref(&self) -> &Self::Target {
        &self.by_id
    }
}

impl Logs {
    pub fn new(roster: Roster) -> Self {
        Self { by_id: BTreeMap::new(), roster, earlier_counts: Counts::default() }
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    pub fn open(&mut self, id: LogId, parent: LogId, is_thread: bool) -> io::Result<&mut Log> {
        let process = self.get(&parent).filter(|_| is_thread).map(|log| log.process.unwrap_or(parent));
        let pid = process.and_then(|process| self.get(&process)).map_or(0, |process| process.pid);
        let mut log = Log::new(&self.roster, parent, process, pid)?;
        log.rules = self.rules(parent);
        let dropped = self.get(&parent).into_iter().flat_map(|parent| &parent.members).filter(|it| it.is_dropped);
        dropped.for_each(|member| log.drop_follower(member.variant));
        for member in log.members.iter_mut().filter(|_| is_thread) {
            self.member(parent, member.variant).inspect(|process| member.rules = process.rules.clone());
        }
        Ok(self.by_id.entry(id).or_insert(log))
    }

    pub fn get_mut(&mut self, id: LogId) -> Option<&mut Log> {
        self.by_id.get_mut(&id)
    }

    pub fn remove(&mut self, id: LogId) {
        self.earlier_counts = self.by_id.remove(&id).iter().fold(self.earlier_counts, add_counts);
    }

    /// Of the whole run so far.
    pub fn counts(&self) -> Counts {
        self.values().fold(self.earlier_counts, add_counts)
    }

    /// The log of the process that `id` belongs to.
    pub fn process_of(&self, id: LogId) -> LogId {
        self.get(&id).and_then(|log| log.process).unwrap_or(id)
    }

    /// The log of a process, and those of its parallel threads.
    pub fn threads_of(&self, process: LogId) -> impl Iterator<Item = (&LogId, &Log)> {
        self.iter().filter(move |(id, log)| **id == process || log.process == Some(process))
    }

    /// A variant's part in the process that `id` belongs to.
    pub fn member(&self, id: LogId, variant: VariantId) -> Option<&Member> {
        Some(&self.get(&self.process_of(id))?[variant])
    }

    pub fn member_mut(&mut self, id: LogId, variant: VariantId) -> Option<&mut Member> {
        Some(&mut self.get_mut(self.process_of(id))?[variant])
    }

    /// Whether `id` is the log to which the privileged program moves that was last inspected for its process.
    pub fn is_for_privileged_program(&self, id: LogId, variant: VariantId) -> bool {
        let both = self.get(&id).filter(|log| log.process.is_some()).zip(self.member(id, variant));
        both.is_some_and(|(log, process)| {
            process.rules.start == Start::Privileged && Rc::ptr_eq(&log[variant].rules, &process.rules)
        })
    }

    pub fn rules(&self, id: LogId) -> Rc<ProgramRules> {
        self.get(&self.process_of(id)).map(|log| log.rules.clone()).unwrap_or_default()
    }

    pub fn pid(&self, id: LogId, variant: VariantId) -> Option<u32> {
        self.member(id, variant)?.pid()
    }

    /// Whether the process of `id` has a living parent in the run, which could replace it.
    pub fn has_parent(&self, id: LogId) -> bool {
        let parent = self.get(&self.process_of(id)).and_then(|log| self.get(&self.process_of(log.parent)));
        parent.is_some_and(|parent| parent.leader().is_some())
    }

    /// The leader's processes that have none: the first, or the daemons that it has left.
    pub fn roots(&self) -> impl Iterator<Item = u32> {
        let roots = self.iter().filter(|(id, log)| log.process.is_none() && !self.has_parent(**id));
        roots.filter_map(|(_, log)| log.leader()?.pid())
    }

    /// The log of the program's process, if it has only one.
    pub fn sole(&self) -> Option<(LogId, &Log)> {
        let (id, log) = self.first_key_value().filter(|_| self.len() == 1)?;
        log.leader()?.process().map(|_| (*id, log))
    }

    pub fn hand_over(&mut self, id: LogId, successor: VariantId) -> io::Result<PidAlias> {
        self.by_id.get_mut(&id).ok_or(io::ErrorKind::NotFound)?.hand_over(successor, &mut self.roster)
    }

    /// From now on the leader does without this follower's agreement, in every log that there is or will be.
    pub fn set_dropped(&mut self, variant: VariantId) {
        self.roster.set_dropped(variant);
        self.by_id.values_mut().for_each(|log| log.drop_follower(variant));
    }

    /// Sends `SIGSTOP` to every process of a variant.
    pub fn freeze(&self, variant: VariantId) {
        self.values().filter_map(|log| log[variant].pid()).for_each(|pid| signal::kill(pid, libc::SIGSTOP));
    }

    pub fn kill(&mut self, variant: VariantId) {
        self.by_id.values_mut().for_each(|log| log[variant].kill());
    }

    /// Lets a local follower go on from a mismatch.
    pub fn excuse(&self, id: LogId, variant: VariantId) {
        self.get(&id).and_then(|log| log.follower(variant)).into_iter().for_each(|cursor| cursor.excuse::<Waker>());
    }

    /// Kills every process, the leader's first.
    pub fn kill_all(&mut self) {
        Vec::from_iter(self.roster.all()).into_iter().for_each(|variant| self.kill(variant));
    }

    /// Makes the variant's running thread enter its shim, wherever it is.
    pub fn interrupt(&self, id: LogId, variant: VariantId) {
        if let Some((log, pid)) = self.get(&id).zip(self.pid(id, variant)) {
            signal::interrupt(pid, log.status(variant).runner.load(Relaxed));
        }
    }

    /// Interrupts each local follower that computes, and whose next record says that the leader was interrupted.
    pub fn interrupt_followers(&self) {
        for (id, log) in self.iter() {
            for (variant, cursor) in log.followers().filter(|(_, cursor)| cursor.status.phase() == Phase::Computing) {
                let is_behind = self.roster.is_local(variant) && cursor.side.calls() < log.page.side.calls();
                let next = is_behind.then(|| log.page.call_after(cursor.side.position())).flatten();
                if next.is_some_and(|next| {
                    [Call::INTERRUPT, Call::PREEMPT].iter().any(|line| Record::is_of_line(next.as_bytes(), *line))
                }) {
                    self.interrupt(*id, variant);
                }
            }
        }
    }
}

fn add_counts(mut counts: Counts, log: &Log) -> Counts {
    let Counts { calls, masked, unchecked } = &mut counts;
    *unchecked = unchecked.saturating_add(log.unchecked_after.map_or(0, |it| log.page.side.calls().saturating_sub(it)));
    let totals = [&mut calls.lockstep, &mut calls.held, &mut calls.r#async, &mut calls.local, masked];
    for (total, count) in totals.into_iter().zip(log.page.counts.iter().chain([&log.page.masked])) {
        *total = total.saturating_add(count.load(Relaxed));
    }
    counts
}
