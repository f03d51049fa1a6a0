//! Finds a variant that stays away from a call which another has reached. A leader blocked in a call is not late.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use mvx_ring::pages::Phase;

use super::clock::Clock;
use super::verdict::{Ground, Stop};
use crate::os::children::is_stopped;
use crate::site::{Log, LogId, Site};
use crate::{Error, ErrorKind, diagnosis};

/// A signal waits for a call for the timeout divided by this.
const SIGNAL_PATIENCE: u32 = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Delay {
    /// The follower at this place has not come to a call that the leader has made.
    Follower(usize),
    /// The follower at this place is at a call, and the leader is not.
    Leader(usize),
    /// Another thread or process waits for the leader's turn, and the leader makes no call.
    Spinning,
    /// A signal waits for the leader to make a call.
    Signal,
    /// The shim has not started in the leader's new program.
    Loading,
}

pub struct Watchdog {
    /// For each delay, the progress at which it began and the ticks since.
    delays: HashMap<(LogId, Delay), (u64, u32)>,
    /// For each log, its leader's position at the last look, and a time before it got there.
    positions: HashMap<LogId, (u64, Instant)>,
    last_look: Instant,
}

impl Watchdog {
    pub(super) fn new() -> Self {
        Self { delays: HashMap::new(), positions: HashMap::new(), last_look: Instant::now() }
    }

    pub(super) fn look(&mut self, site: &Site, clock: &Clock, timeout: Duration) -> Vec<Stop> {
        site.interrupt_followers();
        let (before, mut verdicts) = (std::mem::take(&mut self.delays), Vec::new());
        for (id, log) in &site.logs {
            for (delay, progress) in delays(site, *id, log) {
                let ticks =
                    before.get(&(*id, delay)).filter(|(since, _)| *since == progress).map_or(0, |(_, ticks)| ticks + 1);
                if ticks > 0 && !matches!(delay, Delay::Follower(_)) && is_stopped(log.pid) {
                    continue;
                }
                if delay == Delay::Signal && clock.is_overdue(ticks * SIGNAL_PATIENCE) {
                    site.interrupt(*id, 0);
                }
                match clock.is_overdue(ticks).then(|| verdict(*id, log, delay, timeout)).flatten() {
                    Some(verdict) => verdicts.push(verdict),
                    None => drop(self.delays.insert((*id, delay), (progress, ticks))),
                }
            }
        }
        let now = Instant::now();
        let position = |(id, log): (&LogId, &Log)| (*id, self.standing(*id, log));
        (self.positions, self.last_look) = (site.logs.iter().map(position).collect(), now);
        verdicts
    }

    fn standing(&self, id: LogId, log: &Log) -> (u64, Instant) {
        let position = log.page.side.position();
        self.positions.get(&id).copied().filter(|(seen, _)| *seen == position).unwrap_or((position, self.last_look))
    }

    /// The longest that can have passed since the leader of this log ended its last record.
    pub(super) fn longest_stretch(&self, id: LogId, log: &Log) -> Duration {
        self.standing(id, log).1.elapsed()
    }
}

/// Each delay that holds now, with a number that changes when the late one gets on.
fn delays(site: &Site, id: LogId, log: &Log) -> Vec<(Delay, u64)> {
    let (leader, phase) = (&log.page.side, log.page.status.phase());
    let is_computing = phase == Phase::Computing && !log.members[0].is_gone() && log.pid != 0;
    let mut delays = Vec::new();
    for (place, cursor) in log.followers() {
        let is_awaited = cursor.side.calls() < leader.calls() || cursor.side.position() < leader.wanted().0;
        match cursor.status.phase() {
            Phase::AwaitingTurn => {}
            _ if is_awaited => {
                delays.push((Delay::Follower(place), cursor.side.position().wrapping_add(cursor.side.calls())))
            }
            Phase::Arrived if is_computing => delays.push((Delay::Leader(place), leader.position())),
            _ => {}
        }
    }
    let shared = site.variants[0].local.as_ref().map(|local| &local.page.turn).filter(|turn| turn.holder() == Some(id));
    if is_computing && shared.into_iter().chain([&log.page.turn]).any(|turn| turn.is_slice_spent()) {
        delays.push((Delay::Spinning, leader.position()));
    }
    if is_computing && log.has_signal_waiting() {
        delays.push((Delay::Signal, leader.position()));
    }
    if phase == Phase::Loading && !log.members[0].is_gone() {
        delays.push((Delay::Loading, leader.position()));
    }
    delays
}

fn verdict(id: LogId, log: &Log, delay: Delay, timeout: Duration) -> Option<Stop> {
    Some(match delay {
        Delay::Signal => return None,
        Delay::Follower(place) => {
            Stop::diverged(diagnosis::late_follower(log, place, timeout), id, place, Ground::Alone)
        }
        Delay::Leader(place) => {
            Stop::diverged(diagnosis::late_leader(log, place, timeout), id, place, Ground::LateLeader)
        }
        Delay::Spinning => Stop::diverged(diagnosis::spinning(log, timeout), id, 0, Ground::Spinning),
        Delay::Loading => Error::new(
            ErrorKind::Unmonitorable,
            format_args!("the shim did not start in process {} within {timeout:?}", log.pid),
        )
        .into(),
    })
}
