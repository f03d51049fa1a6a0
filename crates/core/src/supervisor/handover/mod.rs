//! The core's side of a hand-over: when the leader must resign, who succeeds it, and the steps in between.

mod privileges;
mod steps;

use std::time::Duration;

use bytemuck::Contiguous;
use mvx_abi::handover::Obstacle;
use tokio::time::Instant;

use super::Run;
use super::verdict::{Dissent, End, Ground};
use crate::diagnosis::Scene;
use crate::job::{OnDivergence, Relayed};
use crate::os::shared::Waker;
use crate::site::{Line, LogId};
use crate::{Error, ErrorKind};

#[derive(Default)]
pub struct HandOver {
    next_rotation: Option<Instant>,
    deposal: Option<Deposal>,
    transfer: Option<Transfer>,
}

/// The leader has been outvoted.
struct Deposal {
    dissent: Dissent,
    /// The followers that go with it.
    minority: Vec<usize>,
    since: Instant,
}

/// The leader has resigned.
struct Transfer {
    log: LogId,
    successor: usize,
    /// The places that have come to the end of the old log, until all have.
    arrivals: Vec<(usize, Line)>,
    has_new_log: bool,
    /// They wait for the new leader.
    signals: Vec<Relayed>,
    since: Instant,
}

impl HandOver {
    pub fn is_transferring(&self) -> bool {
        self.transfer.is_some()
    }

    pub fn is_under_way(&self) -> bool {
        self.transfer.is_some() || self.deposal.is_some()
    }

    /// Returns when it is time for a rotation. Cancel-safe.
    pub async fn next_rotation(&mut self) {
        match self.next_rotation {
            Some(time) => tokio::time::sleep_until(time).await,
            None => std::future::pending().await,
        }
        self.next_rotation = None;
    }
}

fn random_below(limit: u64) -> u64 {
    // So few bytes never come short, and the kernel has them once it has booted.
    crate::os::random().unwrap_or(0) % limit.max(1)
}

impl Run<'_> {
    /// The leader resigns at its next call, so an idle program stays asleep.
    pub(super) fn ask_for_rotation(&mut self) {
        match self.site.sole_log() {
            Some((_, log)) => log.page.handover.set_rotating(self.ballots.is_empty()),
            None => self.note(&format!("the leader does not rotate while {}", Obstacle::Children.reason())),
        }
    }

    /// Called after whatever has happened in the run.
    pub(super) async fn tend_hand_over(&mut self) -> Result<(), End> {
        if !self.options.may_hand_over() {
            return Ok(());
        }
        if self.hand_over.is_under_way() {
            return self.push_hand_over().await;
        }
        let is_cautious = self.options.on_divergence == OnDivergence::Vote && self.obstacle_to_deposal().is_none();
        self.site.logs.values().for_each(|log| log.page.handover.set_lock_step(is_cautious));
        let is_asked = self.site.logs.values().any(|log| log.page.handover.is_due());
        let is_open = !is_asked && self.hand_over.next_rotation.is_none() && self.site.local_followers().count() > 0;
        if let Some(mean) = self.options.rotate_leader.filter(|_| is_open) {
            let interval = mean / 2 + Duration::from_micros(random_below(mean.as_micros() as u64));
            self.hand_over.next_rotation = Instant::now().checked_add(interval);
        }
        Ok(())
    }

    async fn push_hand_over(&mut self) -> Result<(), End> {
        let HandOver { deposal, transfer, .. } = &self.hand_over;
        let since = transfer.as_ref().map(|it| it.since).or(deposal.as_ref().map(|it| it.since));
        let problem = match self.site.sole_log() {
            None => "the leader has died".into(),
            _ if since.is_some_and(|since| since.elapsed() > self.options.timeout) => {
                format!("the variants did not pause within {:?}", self.options.timeout)
            }
            Some((id, _)) => {
                if transfer.is_none() && deposal.as_ref().is_some_and(|it| it.dissent.ground == Ground::LateLeader) {
                    self.site.interrupt(id, 0);
                }
                return Ok(());
            }
        };
        Err(self.fail_hand_over(&problem).await)
    }

    pub(super) async fn fail_hand_over(&mut self, problem: &str) -> End {
        match self.hand_over.deposal.take() {
            Some(deposal) => self.abort_for_leader(deposal.dissent, problem).await,
            None => Error::new(ErrorKind::System, format_args!("cannot rotate the leader: {problem}")).into(),
        }
    }

    async fn abort_for_leader(&mut self, dissent: Dissent, problem: &str) -> End {
        self.abort(dissent, Some(format!("the leader is the minority, and cannot be replaced: {problem}"))).await
    }

    /// What the core knows to be in the way, before the leader has looked at itself.
    fn obstacle_to_deposal(&self) -> Option<&'static str> {
        if !self.options.may_hand_over() {
            return Some(self.options.obstacle_to_hand_over().unwrap_or(TOO_FEW));
        }
        let Some((_, log)) = self.site.sole_log() else { return Some(Obstacle::Children.reason()) };
        let anchor = log.page.handover.obstacle().and_then(Obstacle::from_integer).map(Obstacle::reason);
        anchor.or((self.site.local_followers().count() < 2).then_some(TOO_FEW))
    }

    /// The followers at `majority` have all done as the one of `dissent` has, after agreeing to `agreed` calls.
    pub(super) async fn depose(&mut self, mut dissent: Dissent, majority: &[usize], agreed: u64) -> Result<(), End> {
        let heirs: Vec<_> = self.site.local_followers().filter(|place| majority.contains(place)).collect();
        let has_waited = self.site.sole_log().is_some_and(|(_, log)| {
            log.page.handover.needs_lock_step() && log.page.side.calls() <= agreed.saturating_add(1)
        });
        let obstacle = (self.obstacle_to_deposal().or((heirs.len() < 2).then_some(TOO_FEW)))
            .or((!has_waited).then_some("it has acted on calls that were not agreed"));
        if let Some(obstacle) = obstacle {
            return Err(self.abort_for_leader(dissent, obstacle).await);
        }
        dissent.scene = Some(Scene::capture(&self.site, dissent.log, &mut dissent.divergence, false));
        let minority: Vec<_> = self.site.followers().filter(|place| !heirs.contains(place)).collect();
        for place in &minority {
            self.site.freeze(*place);
            self.site.stop_waiting_for(*place);
            self.remotes.dismiss(*place);
        }
        self.site.logs.values().for_each(|log| log.page.handover.outvote::<Waker>());
        self.hand_over.deposal = Some(Deposal { dissent, minority, since: Instant::now() });
        Ok(())
    }
}

const TOO_FEW: &str = "that takes two followers that agree and read the log in shared memory";
