//! The state machine itself: routes each event, and applies `--on-divergence`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mvx_abi::handover::Obstacle::Children;

use super::PolicyAction::{self, *};
use super::containment::Containment;
use super::handover::HandOver;
use super::vote::{Count, Vote};
use super::watchdog::Watchdog;
use super::{Backoff, Cause, Finding, FollowerProgress, PolicyEvent, Situation, Standing};
use crate::model::report::Action;
use crate::model::{Error, LogId, OnDivergence, Options, Roster, VariantId};

/// Lasts for one set of variants. Only `backoff` outlives a restart.
pub struct StateMachine<'a> {
    options: &'a Options,
    backoff: &'a mut Backoff,
    started: Instant,
    watchdog: Watchdog,
    votes: BTreeMap<LogId, Vote>,
    hand_over: HandOver<'a>,
    containment: Containment,
}

impl<'a> StateMachine<'a> {
    /// `tick` is the time between two `PolicyEvent::Watched`.
    pub fn new(options: &'a Options, backoff: &'a mut Backoff, tick: Duration, now: Instant) -> Self {
        let (watchdog, hand_over) = (Watchdog::new(options, tick, now), HandOver::new(options));
        Self {
            options,
            backoff,
            started: now,
            watchdog,
            votes: BTreeMap::new(),
            hand_over,
            containment: Containment::default(),
        }
    }

    /// The actions are to be carried out in order, and before the next step, since they change the roster.
    pub fn step(&mut self, event: PolicyEvent, at: Situation<'_>) -> Vec<PolicyAction> {
        let (watchdog, hand_over) = (&mut self.watchdog, &mut self.hand_over);
        match event {
            PolicyEvent::Diverged(finding) => self.diverge(finding, at),
            PolicyEvent::MissedTurns => {
                self.containment.missed_turns_at = Some(at.now);
                Vec::new()
            }
            PolicyEvent::Lost(variant, error) => Vec::from_iter(self.lose(variant, error, at)),
            PolicyEvent::Polled(followers) => self.close_vote(&followers, at),
            PolicyEvent::Watched(stalls, logs) => {
                watchdog.note_positions(&logs, at.now);
                watchdog.note_stretches(&logs);
                watchdog.tick(stalls)
            }
            PolicyEvent::Faulted(log, variant, fault) => {
                watchdog.add_fault(log, variant, fault, at.now);
                Vec::new()
            }
            PolicyEvent::Sampled(leaders) => watchdog.check_faults(&leaders),
            PolicyEvent::Idle(is_rotation_scheduled) => hand_over.idle(is_rotation_scheduled, at),
            PolicyEvent::RotationDue if at.sole_log.is_some() => vec![RequestRotation(self.votes.is_empty())],
            PolicyEvent::RotationDue => hand_over.postpone(Children.reason(), at.now),
            PolicyEvent::Resigned(successor) => hand_over.resign(successor.filter(|_| self.votes.is_empty()), at),
            PolicyEvent::Declined(it) => hand_over.keep_leader(it.reason(), it.is_temporary(), at.now),
            PolicyEvent::Rejoined(variant) => hand_over.rejoin(variant, at.roster),
            PolicyEvent::HandOverDone => Vec::from_iter(hand_over.finish()),
            PolicyEvent::HandOverFailed(problem) => vec![hand_over.fail(&problem)],
        }
    }

    /// The logs with an open vote.
    pub fn disputed_logs(&self) -> impl Iterator<Item = LogId> {
        self.votes.keys().copied()
    }

    /// The logs in which a follower has faulted, and the leader may yet do the same.
    pub fn faulted_logs(&self) -> impl Iterator<Item = LogId> {
        self.watchdog.faults.keys().map(|(log, _)| *log)
    }

    /// Whether a decision waits for something that no event announces, so that the supervisor must poll.
    pub fn is_undecided(&self) -> bool {
        !self.votes.is_empty() || !self.watchdog.faults.is_empty() || self.hand_over.is_under_way()
    }

    /// Whether the old leader has resigned, and its successor is not ready yet.
    pub fn is_between_leaders(&self) -> bool {
        self.hand_over.is_transferring()
    }

    /// Whether what this follower does still counts: it is not dropped, and has not voted against the leader.
    pub fn has_a_say(&self, variant: VariantId, roster: &Roster) -> bool {
        !roster.is_dropped(variant)
            && self.votes.values().flat_map(|vote| &vote.findings).all(|it| it.variant != variant)
    }

    fn diverge(&mut self, finding: Finding, at: Situation<'_>) -> Vec<PolicyAction> {
        let Situation { now, roster, is_stopping, .. } = at;
        if !self.has_a_say(finding.variant, roster) {
            return Vec::new();
        } else if self.hand_over.is_under_way() {
            // The leader is late because of the hand-over, which has a time limit of its own.
            let is_own_fault = finding.cause != Cause::LateLeader;
            return Vec::from_iter(is_own_fault.then(|| self.hand_over.fail(&finding.divergence.summary)));
        }
        // Under `contain` the follower goes on too, so that it stores in shared memory what the leader has.
        let release = match finding.can_take_leaders_side() {
            _ if finding.variant == roster.leader() => None,
            true => Some(Excuse(finding.log, finding.variant)),
            false => Some(Abandon(finding.log, finding.variant)),
        };
        let obstacle = match self.options.on_divergence {
            _ if finding.standing == Standing::Contained => return Vec::from_iter(release),
            OnDivergence::Abort => return vec![Abort(finding, None)],
            OnDivergence::Restart if is_stopping => "the program was being stopped".into(),
            OnDivergence::Restart => match self.backoff.after(now - self.started) {
                Some(delay) => return vec![Restart(finding, delay)],
                None => format!("--restart-limit allows {} restarts in a row", self.options.restart_limit),
            },
            _ if finding.cause == Cause::Hijacked => "the leader's shim cannot be trusted any more".into(),
            _ if self.options.trial.is_some() => return [Tally(finding)].into_iter().chain(release).collect(),
            OnDivergence::Contain => match self.containment.admit(&finding, now) {
                Ok(()) => return [Contain(finding)].into_iter().chain(release).collect(),
                Err(obstacle) => obstacle,
            },
            OnDivergence::Vote if finding.cause == Cause::NoMinority => "no variant is in a minority".into(),
            OnDivergence::Vote => {
                let vote = self.votes.entry(finding.log).or_default();
                vote.agreed = vote.agreed.max(finding.agreed);
                vote.findings.push(finding);
                return vec![Review];
            }
            // A leader that has lost all its followers has nobody to diverge from.
            OnDivergence::Log if roster.followers().count() == 0 && roster.all().count() > 1 => return Vec::new(),
            OnDivergence::Log => return vec![Drop(finding, roster.followers().collect(), Action::Logged)],
        };
        vec![Abort(finding, Some(obstacle))]
    }

    fn lose(&mut self, variant: VariantId, error: Error, at: Situation<'_>) -> Option<PolicyAction> {
        let roster = at.roster;
        Some(match self.options.on_divergence {
            _ if roster.is_dropped(variant) => return None,
            _ if self.hand_over.is_under_way() => self.hand_over.fail(&error.to_string()),
            OnDivergence::Log => DropLost(variant, error),
            OnDivergence::Restart if !roster.is_local(variant) && !at.is_stopping => {
                match self.backoff.after(at.now - self.started) {
                    Some(delay) => RestartLost(error, delay),
                    None => Fail(error),
                }
            }
            // The leader and one more are a majority.
            OnDivergence::Vote if roster.followers().any(|other| other != variant) => {
                self.votes.values_mut().for_each(|vote| vote.findings.retain(|finding| finding.variant != variant));
                self.votes.retain(|_, vote| !vote.findings.is_empty());
                DropLost(variant, error)
            }
            _ => Fail(error),
        })
    }

    /// Closes one vote whose outcome is certain, if there is one. That changes who votes in the others.
    fn close_vote(&mut self, logs: &BTreeMap<LogId, Vec<FollowerProgress>>, at: Situation<'_>) -> Vec<PolicyAction> {
        let silent: Vec<_> = at.roster.followers().filter(|variant| self.has_a_say(*variant, at.roster)).collect();
        let voters = at.roster.followers().count() + 1;
        let mut tallies = self.votes.iter().map(|(log, vote)| (*log, vote.tally(voters, &silent, logs.get(log))));
        let Some((log, (count, majority))) = tallies.find(|(_, tally)| tally.0 != Count::Open) else { return vec![] };
        let Vote { mut findings, agreed } = self.votes.remove(&log).unwrap_or_default();
        let outvote = |finding @ Finding { variant, .. }| Drop(finding, vec![variant], Action::Outvoted);
        match count {
            Count::ForLeader => findings.into_iter().map(outvote).collect(),
            Count::AgainstLeader => {
                findings.retain(|finding| majority.contains(&finding.variant));
                vec![match findings.swap_remove(0) {
                    finding if finding.is_crash => Abort(finding, Some("the majority has crashed".into())),
                    finding => self.hand_over.depose(finding, agreed, &majority, at),
                }]
            }
            Count::Tie | Count::Open => {
                vec![Abort(findings.swap_remove(0), Some(format!("no majority of the {voters} variants agrees")))]
            }
        }
    }
}
