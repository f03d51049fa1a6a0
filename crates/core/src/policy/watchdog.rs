//! Times the stalls of a run. A leader that is blocked in a call is never late, and nor is a variant that is starved.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::PolicyAction::{self, Diagnose, Interrupt, Preempt};
use super::{Fault, LeaderSample, LogSample, Stall, Stalled};
use crate::model::{LogId, Options, Usage, VariantId};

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

struct Timed {
    /// At which the stall began.
    progress: u64,
    /// At the last tick.
    usage: Option<Usage>,
    lasted: Duration,
    needed: Duration,
}

impl Timed {
    /// A process that is ready to run is late only by the processor time that it gets.
    fn after(self, tick: Duration, usage: Option<Usage>) -> Self {
        let used = usage
            .zip(self.usage)
            .filter(|(now, _)| now.is_runnable)
            .map(|(now, then)| now.used.saturating_sub(then.used));
        Self { usage, lasted: self.lasted.saturating_add(used.map_or(tick, |used| used.min(tick))), ..self }
    }
}

pub struct Watchdog {
    timeout: Duration,
    /// Stalls are timed in ticks, so that time stands still while the core is stopped.
    tick: Duration,
    /// How many times the other's need a late variant gets, beside the timeout.
    slowness: u32,
    stalls: HashMap<(LogId, Stall), Timed>,
    /// For each log, the ticks for which its leader computed after so many calls, until every follower is past that.
    stretches: BTreeMap<LogId, BTreeMap<u64, u32>>,
    /// For each log, its leader's position at the last tick, and a time before it got there.
    positions: BTreeMap<LogId, (u64, Instant)>,
    last_tick: Instant,
    pub faults: BTreeMap<(LogId, VariantId), Grace>,
}

impl Watchdog {
    pub fn new(options: &Options, tick: Duration, now: Instant) -> Self {
        let (stalls, stretches, positions, faults) = Default::default();
        let (timeout, slowness) = (options.timeout, if options.sysroots.is_empty() { 2 } else { 30 });
        Self { timeout, tick, slowness, stalls, stretches, positions, last_tick: now, faults }
    }

    pub fn tick(&mut self, stalls: Vec<Stalled>) -> Vec<PolicyAction> {
        let (mut before, mut actions) = (std::mem::take(&mut self.stalls), Vec::new());
        for Stalled { log, stall, progress, usage } in stalls {
            let timed = match before.remove(&(log, stall)).filter(|timed| timed.progress == progress) {
                Some(timed) => timed.after(self.tick, usage),
                None => Timed { progress, usage, lasted: Duration::ZERO, needed: self.needed(log, stall) },
            };
            let limit = match stall {
                Stall::Signal => self.timeout / SIGNAL_DIVISOR,
                _ => self.timeout.saturating_add(timed.needed.saturating_mul(self.slowness)),
            };
            match stall {
                _ if timed.lasted < limit => {}
                Stall::Signal => actions.push(Interrupt(log)),
                Stall::Computing => actions.push(Preempt(log)),
                _ => {
                    actions.push(Diagnose(log, stall));
                    continue;
                }
            }
            self.stalls.insert((log, stall), timed);
        }
        actions
    }

    /// The most that the other variant can have needed for what the late one is computing.
    fn needed(&self, log: LogId, stall: Stall) -> Duration {
        let mut stretches = self.stretches.get(&log).into_iter().flat_map(BTreeMap::values).copied();
        let ticks = match stall {
            Stall::Follower(_) => stretches.max(),
            // The follower began no sooner than the leader.
            Stall::Leader(_) => stretches.next_back(),
            _ => None,
        };
        self.tick.saturating_mul(ticks.unwrap_or(0))
    }

    pub fn note_stretches(&mut self, logs: &BTreeMap<LogId, LogSample>) {
        self.stretches.retain(|log, _| logs.contains_key(log));
        for (log, sample) in logs {
            let stretches = self.stretches.entry(*log).or_default();
            *stretches = stretches.split_off(&sample.least_agreed);
            if sample.is_computing {
                let ticks = stretches.entry(sample.calls).or_default();
                *ticks = ticks.saturating_add(1);
            }
        }
    }

    pub fn note_positions(&mut self, logs: &BTreeMap<LogId, LogSample>, now: Instant) {
        self.positions =
            logs.iter().map(|(log, it)| (*log, (it.position, self.time_before(*log, it.position)))).collect();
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
