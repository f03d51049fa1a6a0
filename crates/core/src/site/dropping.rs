//! Takes a follower out of a run that goes on.

use super::{Happening, Life, Log, Site, Variant};
use crate::os::shared::Waker;
use crate::os::tether;

impl Log {
    pub(super) fn leave_out_dropped(&mut self, variants: &[Variant]) {
        for (member, _) in self.members.iter_mut().zip(variants).filter(|(_, variant)| variant.is_dropped) {
            member.is_dropped = true;
            member.cursor.iter().for_each(|cursor| cursor.side.close(&mut Waker));
            // A child that has been forked already gets no answer to its first word, and ends.
            if member.running().is_none() {
                member.life = Life::Gone(None);
            }
        }
    }
}

impl Site {
    /// The places of the followers that the run has not dropped.
    pub fn followers(&self) -> impl Iterator<Item = usize> {
        let variants = self.variants.iter().enumerate();
        variants.filter(|(_, variant)| variant.index != 0 && !variant.is_dropped).map(|(place, _)| place)
    }

    /// Stops every process of a variant where it is.
    pub fn freeze(&self, place: usize) {
        for process in self.logs.values().filter_map(|log| log.members[place].running()) {
            tether::signal(process.child.0, libc::SIGSTOP);
        }
    }

    /// From now on the leader does without this follower's agreement, in every log that there is or will be.
    pub fn stop_waiting_for(&mut self, place: usize) {
        self.variants[place].is_dropped = true;
        self.logs.values_mut().for_each(|log| log.leave_out_dropped(&self.variants));
        self.variants[place].local.iter_mut().for_each(|local| local.lost_tickets.clear());
    }

    pub fn kill_variant(&mut self, place: usize) {
        self.logs.values_mut().for_each(|log| log.members[place].kill());
    }

    /// Tells of every log once more, since the verdict on the follower at `place` may have hidden another's, or kept
    /// a log from being forgotten.
    pub fn review(&mut self, place: usize) {
        self.happenings.extend(self.logs.keys().map(|log| Happening::Gone { log: *log, place, status: None }));
    }
}
