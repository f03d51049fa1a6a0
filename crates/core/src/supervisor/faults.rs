//! A follower has faulted, and the leader has not come to a call. It may only be behind, on its way to the same
//! fault. So it gets about as much processor time as the follower can have used since their last call, and no more.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mvx_ring::pages::Phase;

use super::Run;
use super::verdict::{Ground, Stop};
use crate::diagnosis;
use crate::os::children::ThreadState;
use crate::site::{Log, LogId};

/// Covers the steps in which the kernel counts processor time.
const LEAST_ALLOWANCE: Duration = Duration::from_millis(20);

pub struct Fault {
    log: LogId,
    place: usize,
    signal: i64,
    /// The calls that the follower had agreed to.
    agreed: u64,
    allowance: Duration,
    /// The leader's running thread at the first look that found it computing.
    start: Option<ThreadState>,
    was_asleep: bool,
}

impl Fault {
    /// Whether the leader has had its chance.
    fn is_overdue(&mut self, log: &Log) -> bool {
        let status = &log.page.status;
        let now = ThreadState::of(log.pid, status.runner.load(Relaxed));
        let Some(now) = now.filter(|_| status.phase() == Phase::Computing) else { return false };
        // No call of the program's sleeps without a record.
        let sleeps = std::mem::replace(&mut self.was_asleep, now.is_asleep) && now.is_asleep;
        sleeps || now.used.saturating_sub(self.start.get_or_insert(now).used) > self.allowance
    }
}

impl Run<'_> {
    pub(super) fn note_fault(&mut self, id: LogId, place: usize, signal: i64) {
        let Some(log) = self.site.logs.get(&id) else { return };
        let Some((_, cursor)) = log.followers().find(|(other, _)| *other == place) else { return };
        let process = self.site.logs.get(&self.site.process_of(id)).and_then(|log| log.members[place].running());
        let own = process.and_then(|process| ThreadState::of(process.child.0, cursor.status.runner.load(Relaxed)));
        let stretch = self.watchdog.longest_stretch(id, log).min(own.map_or(Duration::MAX, |own| own.used));
        let allowance = stretch.saturating_mul(2).saturating_add(LEAST_ALLOWANCE);
        self.faults.retain(|fault| (fault.log, fault.place) != (id, place));
        self.faults.push(Fault {
            log: id,
            place,
            signal,
            agreed: cursor.side.calls(),
            allowance,
            start: None,
            was_asleep: false,
        });
    }

    pub(super) fn look_at_faults(&mut self) -> Vec<Stop> {
        let mut stops = Vec::new();
        self.faults.retain_mut(|fault| {
            // Once the leader has logged a call, the follower compares it.
            let is_open = |log: &&Log| log.page.side.calls() <= fault.agreed && !log.members[0].is_gone();
            let Some(log) = self.site.logs.get(&fault.log).filter(is_open) else { return false };
            let is_overdue = fault.is_overdue(log) && log.page.side.calls() <= fault.agreed;
            if is_overdue {
                let divergence = diagnosis::lone_fault(log, fault.place, fault.signal);
                stops.push(Stop::diverged(divergence, fault.log, fault.place, Ground::LateLeader));
            }
            !is_overdue
        });
        stops
    }
}
