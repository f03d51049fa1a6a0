//! Finds a variant that stays away from a call which another has reached. A leader blocked in a call is not late.

use std::collections::HashMap;
use std::time::Duration;

use mvx_ring::pages::Phase;

use super::Stop;
use super::clock::Clock;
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

/// For each delay, the progress at which it began and the ticks since.
#[derive(Default)]
pub struct Watchdog(HashMap<(LogId, Delay), (u64, u32)>);

impl Watchdog {
    pub(super) fn look(&mut self, site: &Site, clock: &Clock, timeout: Duration) -> Result<(), Stop> {
        site.interrupt_followers();
        let before = std::mem::take(&mut self.0);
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
                if let Some(verdict) = clock.is_overdue(ticks).then(|| verdict(log, delay, timeout)).flatten() {
                    return Err(verdict);
                }
                self.0.insert((*id, delay), (progress, ticks));
            }
        }
        Ok(())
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

fn verdict(log: &Log, delay: Delay, timeout: Duration) -> Option<Stop> {
    Some(match delay {
        Delay::Signal => return None,
        Delay::Follower(place) => diagnosis::late_follower(log, place, timeout).into(),
        Delay::Leader(place) => diagnosis::late_leader(log, place, timeout).into(),
        Delay::Spinning => diagnosis::spinning(log, timeout).into(),
        Delay::Loading => Error::new(
            ErrorKind::Unmonitorable,
            format_args!("the shim did not start in process {} within {timeout:?}", log.pid),
        )
        .into(),
    })
}
