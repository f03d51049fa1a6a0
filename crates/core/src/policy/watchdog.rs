//! Times the stalls of a run. A leader that is blocked in a call is never late.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::PolicyAction::{self, Diagnose, Interrupt};
use super::{Fault, LeaderSample, Stall};
use crate::model::{LogId, VariantId};

/// A signal waits for a call for the timeout divided by this.
const SIGNAL_DIVISOR: u32 = 5;
/// Covers the steps in which the kernel counts processor time.
const LEAST_ALLOWANCE: Duration = Duration::from_millis(20);

/// A follower has faulted, and the leader has not come to a call. The leader may only be behind, on its way to the same
/// fault. So it gets about as much processor time as the follower can have used since their last call, and no more.
pub struct Grace {
    fault: Fault,
    allowance: Duration,
    /// The leader's processor time in the first sample that found it computing.
    start: Option<Duration>,
    was_asleep: bool,
}

pub struct Watchdog {
    timeout: Duration,
    /// Stalls are timed in ticks, so that time stands still while the core is stopped.
    tick: Duration,
    /// For each stall, the progress at which it began and the ticks since.
    stalls: HashMap<(LogId, Stall), (u64, u32)>,
    /// For each log, its leader's position at the last tick, and a time before it got there.
    positions: BTreeMap<LogId, (u64, Instant)>,
    last_tick: Instant,
    pub faults: BTreeMap<(LogId, VariantId), Grace>,
}

impl Watchdog {
    pub fn new(timeout: Duration, tick: Duration, now: Instant) -> Self {
        let (stalls, positions, faults) = Default::default();
        Self { timeout, tick, stalls, positions, last_tick: now, faults }
    }

    pub fn tick(&mut self, stalls: Vec<(LogId, Stall, u64)>) -> Vec<PolicyAction> {
        let (before, mut actions) = (std::mem::take(&mut self.stalls), Vec::new());
        for (log, stall, progress) in stalls {
            let ticks = before.get(&(log, stall)).filter(|(old, _)| *old == progress).map_or(0, |(_, ticks)| ticks + 1);
            let lasted = self.tick.saturating_mul(ticks);
            if stall != Stall::Signal && lasted >= self.timeout {
                actions.push(Diagnose(log, stall));
                continue;
            } else if stall == Stall::Signal && lasted.saturating_mul(SIGNAL_DIVISOR) >= self.timeout {
                actions.push(Interrupt(log));
            }
            self.stalls.insert((log, stall), (progress, ticks));
        }
        actions
    }

    pub fn note_positions(&mut self, positions: BTreeMap<LogId, u64>, now: Instant) {
        self.positions = positions.into_iter().map(|(log, at)| (log, (at, self.time_before(log, at)))).collect();
        self.last_tick = now;
    }

    /// A time before the leader of `log` came to `position`.
    fn time_before(&self, log: LogId, position: u64) -> Instant {
        self.positions.get(&log).filter(|(seen, _)| *seen == position).map_or(self.last_tick, |(_, time)| *time)
    }

    pub fn add_fault(&mut self, log: LogId, variant: VariantId, fault: Fault, now: Instant) {
        let used = fault.used.min(now - self.time_before(log, fault.leaders_position));
        let allowance = used.saturating_mul(2).saturating_add(LEAST_ALLOWANCE);
        self.faults.insert((log, variant), Grace { fault, allowance, start: None, was_asleep: false });
    }

    pub fn check_faults(&mut self, leaders: &BTreeMap<LogId, LeaderSample>) -> Vec<PolicyAction> {
        // Once the leader has logged a call, the follower compares it.
        self.faults.retain(|(log, _), grace| leaders.get(log).is_some_and(|leader| leader.calls <= grace.fault.agreed));
        let overdue = self.faults.extract_if(.., |(log, _), grace| {
            let Some((used, is_asleep)) = leaders[log].usage else { return false };
            // A leader that stays asleep is not on its way: each of the program's calls that sleeps has a record.
            let sleeps = std::mem::replace(&mut grace.was_asleep, is_asleep) && is_asleep;
            sleeps || used.saturating_sub(*grace.start.get_or_insert(used)) > grace.allowance
        });
        overdue.map(|((log, it), grace)| Diagnose(log, Stall::LeaderAfterFault(it, grace.fault.signal))).collect()
    }
}
