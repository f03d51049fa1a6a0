//! The site's part in a hand-over. The leader is always at place 0, so it changes places with its successor.

use std::io;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use mvx_abi::handover::PidAlias;
use mvx_ring::pages::Phase;

use super::{Log, LogId, Site};
use crate::os::shared::Shared;

impl Site {
    /// The log of the program's process, if it has only one.
    pub fn sole_log(&self) -> Option<(LogId, &Log)> {
        let (id, log) = self.logs.first_key_value().filter(|_| self.logs.len() == 1)?;
        log.members[0].running().map(|_| (*id, log))
    }

    /// The places of the followers that run here.
    pub fn local_followers(&self) -> impl Iterator<Item = usize> {
        self.followers().filter(|place| self.variants[*place].local.is_some())
    }

    /// Makes the follower at `successor` the leader of a new log under the old one's id. That goes on where the old
    /// one ends, so a follower on another host notices nothing.
    pub fn hand_over(&mut self, id: LogId, successor: usize) -> io::Result<PidAlias> {
        let followers: Vec<_> = self.local_followers().collect();
        let log = self.logs.get_mut(&id).ok_or(io::ErrorKind::NotFound)?;
        let real = log.members[successor].running().ok_or(io::ErrorKind::NotFound)?.child.0;
        let (old, new) = (log.page.clone(), Shared::log()?);
        new.side.resume_at(&old.side);
        new.status.set(Phase::InCall);
        new.handover.set_lock_step(old.handover.needs_lock_step());
        let counts = new.counts.iter().zip(&old.counts).chain([(&new.held_bytes, &old.held_bytes)]);
        counts.for_each(|(new, old)| new.store(old.load(Relaxed), Relaxed));

        log.members.swap(0, successor);
        log.members[0].cursor = None;
        for place in followers {
            let cursor = Shared::cursor()?;
            cursor.side.resume_at(&old.side);
            cursor.status.set(Phase::InCall);
            log.members[place].cursor = Some(Rc::new(cursor));
        }
        let known = *log.known_pid.get_or_insert(log.pid);
        (log.page, log.pid) = (Rc::new(new), real);
        if let Ok([leader, follower]) = self.variants.get_disjoint_mut([0, successor]) {
            std::mem::swap(&mut leader.local, &mut follower.local);
        }
        self.settings.pid_alias = PidAlias { known, real };
        Ok(self.settings.pid_alias)
    }
}

impl Log {
    /// The process whose id the program knows, while it lives.
    pub fn known_process(&self) -> Option<u32> {
        let living = self.members.iter().filter(|member| !member.is_dropped).filter_map(|member| member.running());
        living.map(|process| process.child.0).find(|pid| *pid == self.known_pid.unwrap_or(self.pid))
    }
}
