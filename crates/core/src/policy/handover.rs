//! The steps of a hand-over, in which the leader's role passes to a local follower.
//!
//! The leader is asked to resign, for a rotation or because it is outvoted. It resigns, every local variant rejoins
//! at the end of the old log, the log is switched, and the successor says that it is done. Any other order is ignored.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use mvx_abi::handover::Obstacle;
use nix::errno::Errno;

use super::PolicyAction::{self, *};
use super::{Cause, Finding, Situation};
use crate::model::{Error, ErrorKind, LogId, OnDivergence, Options, Roster, VariantId};

const TOO_FEW: &str = "that takes two followers that agree and read the log in shared memory";
const OTHER_PRIVILEGES: &str = "its ids, capabilities, root or namespaces are not its followers'";

pub struct HandOver<'a> {
    options: &'a Options,
    /// Set once the leader has been outvoted: why, the followers that go with it, and since when.
    deposal: Option<(Finding, Vec<VariantId>, Instant)>,
    transfer: Option<Transfer>,
    /// How many rotations in a row have been put off, and since when.
    postponed: Option<(u32, Instant)>,
}

/// The leader has resigned.
struct Transfer {
    log: LogId,
    old_leader: VariantId,
    successor: VariantId,
    /// The variants that have come to the end of the old log. `None` once the log has been switched.
    rejoined: Option<BTreeSet<VariantId>>,
    since: Instant,
}

impl<'a> HandOver<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, deposal: None, transfer: None, postponed: None }
    }

    pub fn is_transferring(&self) -> bool {
        self.transfer.is_some()
    }

    pub fn is_under_way(&self) -> bool {
        self.transfer.is_some() || self.deposal.is_some()
    }

    /// Keeps a hand-over within its time, or else prepares for the next one.
    pub fn idle(&mut self, is_scheduled: bool, at: Situation<'_>) -> Vec<PolicyAction> {
        let (Options { timeout, on_divergence, rotate_leader, .. }, deposal) = (self.options, self.deposal.as_ref());
        let Some(since) = self.transfer.as_ref().map(|it| it.since).or(deposal.map(|(.., since)| *since)) else {
            let can_outvote = *on_divergence == OnDivergence::Vote && self.obstacle(at).is_none();
            let mean = rotate_leader.filter(|_| !is_scheduled && at.roster.local_followers().count() > 0);
            return [SetLockStep(can_outvote)].into_iter().chain(mean.map(ScheduleRotation)).collect();
        };
        let is_late = self.transfer.is_none() && deposal.is_some_and(|(it, ..)| it.cause == Cause::LateLeader);
        let problem = match at.sole_log {
            None => "the leader has died".into(),
            Some(_) if at.now - since > *timeout => format!("the variants did not pause within {timeout:?}"),
            Some(log) => return Vec::from_iter(is_late.then_some(Interrupt(log.id))),
        };
        vec![self.fail(&problem)]
    }

    /// What is known to be in the way of a deposal, before the leader has looked at itself.
    fn obstacle(&self, at: Situation<'_>) -> Option<&'static str> {
        if !self.options.may_hand_over() {
            return Some(self.options.obstacle_to_hand_over().unwrap_or(TOO_FEW));
        }
        let obstacle = at.sole_log.map_or(Some(Obstacle::Children), |log| log.obstacle);
        obstacle.map(Obstacle::reason).or((at.roster.local_followers().count() < 2).then_some(TOO_FEW))
    }

    /// The followers in `majority` have all done as the one of `finding` has, after `agreed` calls.
    pub fn depose(&mut self, finding: Finding, agreed: u64, majority: &[VariantId], at: Situation<'_>) -> PolicyAction {
        let is_candidate = |variant: &VariantId| majority.contains(variant) && at.roster.is_local(*variant);
        let (candidates, minority): (Vec<_>, Vec<_>) = at.roster.followers().partition(is_candidate);
        let has_waited = at.sole_log.is_some_and(|log| log.is_in_lock_step && log.calls <= agreed.saturating_add(1));
        let obstacle = (self.obstacle(at).or((candidates.len() < 2).then_some(TOO_FEW)))
            .or((!has_waited).then_some("it has acted on calls that were not agreed"));
        self.deposal = Some((finding.clone(), minority.clone(), at.now));
        obstacle.map_or(Depose(finding, minority), |obstacle| self.fail(obstacle))
    }

    pub fn resign(&mut self, successor: Option<(VariantId, bool)>, at: Situation<'_>) -> Vec<PolicyAction> {
        let (errno, reason, is_temporary) = match at.sole_log.zip(successor) {
            _ if self.transfer.is_some() => return Vec::new(),
            None => (Errno::EBUSY, Obstacle::Children.reason(), true),
            Some((_, (_, false))) => (Errno::EPERM, OTHER_PRIVILEGES, false),
            Some((log, (successor, true))) => {
                let (old_leader, rejoined) = (at.roster.leader(), Some(BTreeSet::new()));
                self.transfer = Some(Transfer { log: log.id, old_leader, successor, rejoined, since: at.now });
                return vec![AnswerResignation(Ok(()))];
            }
        };
        [AnswerResignation(Err(errno))].into_iter().chain(self.keep_leader(reason, is_temporary, at.now)).collect()
    }

    pub fn keep_leader(&mut self, reason: &'static str, is_temporary: bool, now: Instant) -> Vec<PolicyAction> {
        match (&self.transfer, &self.deposal) {
            (Some(_), _) => Vec::new(),
            (None, Some(_)) => vec![self.fail(reason)],
            (None, None) if is_temporary => self.postpone(reason, now),
            (None, None) => vec![PostponeRotation(reason), Warn(format!("the leader does not rotate: {reason}"))],
        }
    }

    /// A child that lives for a moment is no cause for a warning.
    pub fn postpone(&mut self, reason: &'static str, now: Instant) -> Vec<PolicyAction> {
        let (count, since) = self.postponed.get_or_insert((0, now));
        *count = count.saturating_add(1);
        let warning = (*count >= 3 && now - *since >= Duration::from_secs(1))
            .then(|| Warn(format!("the rotation of the leader keeps being put off, since {reason}")));
        [PostponeRotation(reason)].into_iter().chain(warning).collect()
    }

    pub fn rejoin(&mut self, variant: VariantId, roster: &Roster) -> Vec<PolicyAction> {
        let Some(Transfer { log, successor, rejoined, .. }) = &mut self.transfer else { return Vec::new() };
        let Some(variants) = rejoined else { return Vec::new() };
        variants.insert(variant);
        let all = rejoined.take_if(|variants| variants.len() > roster.local_followers().count());
        [DeferReply(variant)].into_iter().chain(all.map(|_| SwitchLog(*log, *successor))).collect()
    }

    pub fn finish(&mut self) -> Option<PolicyAction> {
        let Transfer { log, old_leader, .. } = self.transfer.take_if(|transfer| transfer.rejoined.is_none())?;
        let outvoted = self.deposal.take().map(|(it, minority, _)| (it, [vec![old_leader], minority].concat()));
        self.postponed = None;
        Some(Install(log, old_leader, outvoted))
    }

    /// A hand-over cannot be undone, so its failure ends the run.
    pub fn fail(&mut self, problem: &str) -> PolicyAction {
        match self.deposal.take() {
            Some((it, ..)) => Abort(it, Some(format!("the leader is the minority, and cannot be replaced: {problem}"))),
            None => Fail(Error::new(ErrorKind::System, format_args!("cannot rotate the leader: {problem}"))),
        }
    }
}
