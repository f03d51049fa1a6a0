//! One log: the records of one of the leader's processes or parallel threads, and all who read them.

use std::io;
use std::ops::{Index, IndexMut};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use mvx_abi::handover::PidAlias;
use mvx_abi::record::{Tag, frames};
use mvx_ring::pages::{CursorPage, LogPage, Phase, Status};

use super::Member;
use crate::model::{LogId, ProgramRules, Roster, VariantId};
use crate::os::shared::{LogReader, Shared};

pub struct Log {
    pub page: Rc<Shared<LogPage>>,
    /// In the order of the roster.
    pub members: Vec<Member>,
    pub parent: LogId,
    /// For a parallel thread, the log of its process.
    pub process: Option<LogId>,
    /// The leader's process, or 0 before it has started.
    pub pid: u32,
    /// After a hand-over, the id by which the program knows that process.
    pub known_pid: Option<u32>,
    /// For the program that the leader's process runs now.
    pub rules: Rc<ProgramRules>,
    /// Its leader has been killed for a divergence, and its followers only repeat what that had done.
    pub is_contained: bool,
    /// In a trial, after how many calls the last follower left it.
    pub unchecked_after: Option<u64>,
    /// The cursors of readers that are no variant, such as `mvx trace`.
    readers: Vec<Rc<Shared<CursorPage>>>,
}

impl Log {
    pub(super) fn new(roster: &Roster, parent: LogId, process: Option<LogId>, pid: u32) -> io::Result<Self> {
        let member = |variant| {
            let cursor = (variant != roster.leader()).then(Shared::cursor).transpose()?.map(Rc::new);
            let mut member = Member { variant, cursor, ..Member::default() };
            if roster.is_dropped(variant) {
                member.set_dropped();
            }
            Ok(member)
        };
        let (page, members) = (Rc::new(Shared::log()?), roster.all().map(member).collect::<io::Result<_>>()?);
        Ok(Self {
            page,
            members,
            parent,
            process,
            pid,
            known_pid: None,
            rules: Rc::default(),
            is_contained: false,
            unchecked_after: None,
            readers: Vec::new(),
        })
    }

    /// Adds a reader that the leader waits for as for a follower. Must come before the leader is given the log.
    pub fn attach_reader(&mut self) -> io::Result<LogReader> {
        let cursor = Rc::new(Shared::cursor()?);
        self.readers.push(cursor.clone());
        Ok(LogReader::new((self.page.clone(), cursor)))
    }

    /// The log, and every cursor for the leader or its own for a follower. Each variant can write only its own file.
    pub fn files(&self, variant: VariantId) -> io::Result<Vec<OwnedFd>> {
        let own = self[variant].cursor.as_ref();
        let all = self.members.iter().flat_map(|member| &member.cursor).chain(&self.readers).filter(|_| own.is_none());
        let cursors = all.chain(own).map(|cursor| cursor.open(own.is_some()));
        [self.page.open(own.is_none())].into_iter().chain(cursors).map(|file| file.map(OwnedFd::from)).collect()
    }

    pub fn status(&self, variant: VariantId) -> &Status {
        self[variant].cursor.as_ref().map_or(&self.page.status, |cursor| &cursor.status)
    }

    /// The variant's position among the members, which in a supervisor is its role number.
    pub fn number(&self, variant: VariantId) -> usize {
        self.members.iter().position(|member| member.variant == variant).expect("every variant is a member")
    }

    /// `None` once it is gone.
    pub fn leader(&self) -> Option<&Member> {
        self.members.first().filter(|member| member.cursor.is_none() && !member.is_gone())
    }

    /// The cursor of each follower that is neither gone nor dropped.
    pub fn followers(&self) -> impl Iterator<Item = (VariantId, &Rc<Shared<CursorPage>>)> {
        let members = self.members.iter().filter(|member| !member.is_gone() && !member.is_dropped);
        members.filter_map(|member| Some((member.variant, member.cursor.as_ref()?)))
    }

    pub fn follower(&self, variant: VariantId) -> Option<&Rc<Shared<CursorPage>>> {
        self.followers().find(|(other, _)| *other == variant).map(|(_, cursor)| cursor)
    }

    /// Whether the leader's process takes turns with others, since it shares memory with them.
    pub fn shares_memory(&self) -> bool {
        self.page.status.ticket.load(Relaxed) != 0
    }

    /// The tickets that the leader has taken, and that this follower has yet to read.
    pub fn unread_tickets(&self, variant: VariantId) -> Vec<u32> {
        let Some(cursor) = self[variant].cursor.as_ref().filter(|_| self.shares_memory()) else { return Vec::new() };
        let unread = self.page.copy_from(cursor.side.position(), usize::MAX).unwrap_or_default();
        frames(&unread).filter(|it| it.head.tag() == Tag::Leave).filter_map(|it| Some(it.word(1)? as u32)).collect()
    }

    /// From now on the leader does without this follower here, and in the processes that it forks.
    pub fn drop_follower(&mut self, variant: VariantId) {
        let agreed = self[variant].agreed();
        self[variant].set_dropped();
        if self.members.iter().all(|member| member.is_dropped || member.cursor.is_none()) {
            self.unchecked_after.get_or_insert(agreed);
            self.page.is_unchecked.store(1, Relaxed);
        }
    }

    /// Whether a signal waits for the leader's next call.
    pub fn has_signal_waiting(&self) -> bool {
        let status = &self.page.status;
        let signalled = status.signalled.load(Relaxed);
        // After a hand-over the two ids cannot be compared, as one is an alias. A needless interruption does no harm.
        signalled != 0 && (signalled == status.runner.load(Relaxed) || self.known_pid.is_some())
    }

    /// The process whose id the program knows, while it lives.
    pub fn known_process(&self) -> Option<u32> {
        let mut living = self.members.iter().filter(|member| !member.is_dropped).filter_map(Member::pid);
        living.find(|pid| *pid == self.known_pid.unwrap_or(self.pid))
    }

    /// Makes `successor` the leader of a new page, and swaps its role with the old leader's in `roster`. The new page
    /// goes on where the old one ends, so a follower on another host notices nothing.
    pub(super) fn hand_over(&mut self, successor: VariantId, roster: &mut Roster) -> io::Result<PidAlias> {
        let real = self[successor].pid().ok_or(io::ErrorKind::NotFound)?;
        let (old, new) = (self.page.clone(), Shared::log()?);
        new.side.resume_at(&old.side);
        new.status.set(Phase::InCall);
        new.handover.set_lock_step(old.handover.needs_lock_step());
        let counts =
            new.counts.iter().zip(&old.counts).chain([(&new.held_bytes, &old.held_bytes), (&new.masked, &old.masked)]);
        counts.for_each(|(new, old)| new.store(old.load(Relaxed), Relaxed));

        for variant in roster.local_followers().filter(|other| *other != successor).chain([roster.leader()]) {
            let cursor = Shared::cursor()?;
            cursor.side.resume_at(&old.side);
            cursor.status.set(Phase::InCall);
            self[variant].cursor = Some(Rc::new(cursor));
        }
        self[successor].cursor = None;
        self.members.swap(0, roster.number(successor));
        roster.promote(successor);
        let known = *self.known_pid.get_or_insert(self.pid);
        (self.page, self.pid) = (Rc::new(new), real);
        Ok(PidAlias { known, real })
    }
}

impl Index<VariantId> for Log {
    type Output = Member;

    fn index(&self, variant: VariantId) -> &Member {
        &self.members[self.number(variant)]
    }
}

impl IndexMut<VariantId> for Log {
    fn index_mut(&mut self, variant: VariantId) -> &mut Member {
        let number = self.number(variant);
        &mut self.members[number]
    }
}
