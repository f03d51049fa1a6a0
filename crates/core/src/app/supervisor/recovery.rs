//! Feeds events to the policy, and carries out its actions. No variant is stopped or dropped by any other way.

use std::collections::VecDeque;
use std::time::Instant;

use super::cluster::{Cluster, Release};
use super::handover::HandOverIo;
use super::reporter::{EarlyExit, Reporter};
use super::{core_file, observe};
use crate::diagnosis::{self, Snapshots, describe};
use crate::model::report::{Action, Divergence, Role};
use crate::model::{Error, ErrorKind, Event, LogId, VariantId, variant_name};
use crate::os::shared::Waker;
use crate::os::signal;
use crate::policy::{Finding, PolicyAction, PolicyEvent, Situation, StateMachine};
use crate::trial::Sighting;
use crate::variants::VariantSet;

/// A divergence, and the state of its variants before anything was done about it.
struct Evidence {
    finding: Finding,
    snapshots: Snapshots,
}

/// The policy, and what carrying out its actions takes.
pub struct Recovery<'a> {
    pub policy: StateMachine<'a>,
    pub hand_over: HandOverIo,
    /// Taken when the leader is outvoted, since the variants change roles before that is reported.
    early_evidence: Option<Evidence>,
}

type RunResult<T = ()> = Result<T, EarlyExit>;

impl<'a> Recovery<'a> {
    pub fn new(policy: StateMachine<'a>) -> Self {
        Self { policy, hand_over: HandOverIo::default(), early_evidence: None }
    }

    pub async fn decide(&mut self, event: PolicyEvent, cluster: &mut Cluster, reporter: &mut Reporter) -> RunResult {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            let (logs, now) = (&cluster.variants.logs, Instant::now());
            let is_stopping = reporter.caller.has_asked_to_end(cluster.options.timeout);
            let at = Situation { now, roster: logs.roster(), sole_log: observe::sole_log(logs), is_stopping };
            for action in self.policy.step(event, at) {
                events.extend(self.carry_out(action, cluster, reporter).await?);
            }
        }
        // A request that came out of turn gets no reply.
        self.hand_over.replier = None;
        Ok(())
    }

    /// Returns the event that the action leads to, if any.
    async fn carry_out(
        &mut self,
        action: PolicyAction,
        cluster: &mut Cluster,
        reporter: &mut Reporter,
    ) -> RunResult<Option<PolicyEvent>> {
        let logs = &cluster.variants.logs;
        match action {
            PolicyAction::Abort(finding, obstacle) => {
                let mut divergence = self.stop_all(finding, cluster, reporter).await;
                divergence.response.obstacle = obstacle;
                reporter.record_fatal(divergence, cluster.variants.logs.counts());
                return Err(EarlyExit::Aborted);
            }
            PolicyAction::Restart(mut finding, delay) => {
                finding.divergence.response.action = Action::Restarted;
                let divergence = self.stop_all(finding, cluster, reporter).await;
                reporter.publish(divergence, cluster.variants.logs.counts());
                reporter.announce(Event::Restarting { delay });
                return Err(EarlyExit::Restart(delay));
            }
            PolicyAction::RestartLost(error, delay) => {
                cluster.variants.logs.kill_all();
                reporter.warn(&format!("{error}; every variant is started again once it can be reached"));
                reporter.announce(Event::Restarting { delay });
                return Err(EarlyExit::Restart(delay));
            }
            PolicyAction::Contain(finding) => self.contain(finding, cluster, reporter).await,
            PolicyAction::Tally(finding) => self.tally(finding, cluster, reporter).await,
            PolicyAction::Excuse(log, follower) => _ = cluster.release(log, follower, Release::Excuse),
            PolicyAction::Abandon(log, follower) => return Ok(abandon(log, follower, cluster, reporter)),
            PolicyAction::Fail(error) => return Err(error.into()),
            PolicyAction::Drop(finding, dropped, action) => {
                self.evidence(finding, &cluster.variants, false)
                    .go_on_without(&dropped, action, cluster, reporter)
                    .await
            }
            PolicyAction::DropLost(variant, error) => {
                cluster.variants.suspend(variant);
                cluster.kill(variant);
                let events = reporter.set_dropped(variant, &error.to_string());
                reporter.warn(&format!("{error}; the run goes on without {}", variant_name(variant.0)));
                reporter.write_report(cluster.variants.logs.counts());
                events.into_iter().for_each(|event| reporter.announce(event));
            }
            PolicyAction::Review => cluster.variants.lifecycle.review(logs),
            PolicyAction::Interrupt(log) => logs.interrupt(log, logs.roster().leader()),
            PolicyAction::Preempt(log) => {
                logs.interrupt(log, logs.roster().leader());
                reporter.warn(&describe::long_computation(&logs[&log], cluster.options.timeout));
            }
            PolicyAction::Diagnose(log, stall) => {
                return Ok(Some(PolicyEvent::Diverged(observe::timeout(logs, log, stall, cluster.options.timeout)?)));
            }

            PolicyAction::Warn(text) => reporter.warn(&text),
            PolicyAction::SetLockStep(is_on) => logs.values().for_each(|log| log.page.handover.set_lock_step(is_on)),
            PolicyAction::ScheduleRotation(mean) => self.hand_over.schedule_rotation(mean),
            PolicyAction::RequestRotation(is_on) => logs.values().for_each(|log| log.page.handover.set_rotating(is_on)),
            PolicyAction::PostponeRotation(reason) => {
                reporter.metrics.postponed_rotations += 1;
                reporter.note(&format!("the leader does not rotate while {reason}"));
            }
            PolicyAction::Depose(finding, minority) => {
                self.early_evidence = Some(self.evidence(finding, &cluster.variants, false));
                for variant in minority {
                    cluster.variants.suspend(variant);
                    cluster.remotes.disconnect(variant);
                }
                cluster.variants.logs.values().for_each(|log| log.page.handover.outvote::<Waker>());
            }
            PolicyAction::AnswerResignation(outcome) => self.hand_over.answer(outcome),
            PolicyAction::DeferReply(variant) => self.hand_over.defer_reply(variant),
            PolicyAction::SwitchLog(log, successor) => {
                let switched = self.hand_over.switch_log(cluster, log, successor);
                return Ok(switched.err().map(|error| PolicyEvent::HandOverFailed(error.to_string())));
            }
            PolicyAction::Install(log, old_leader, outvoted) => {
                let (index, pid) = (logs.roster().leader().0, logs.get(&log).map_or(0, |log| log.pid));
                self.hand_over.deliver_signals(pid);
                let report = &mut reporter.report;
                (report.variants[old_leader.0].role, report.variants[index].role) = (Role::Follower, Role::Leader);
                report.hand_overs += 1;
                if let Some((finding, minority)) = outvoted {
                    let evidence = self.evidence(finding, &cluster.variants, false);
                    evidence.go_on_without(&minority, Action::Outvoted, cluster, reporter).await;
                    tracing::warn!(variant = index, pid, "a follower has replaced the outvoted leader");
                }
                reporter.announce(Event::NewLeader { index, pid });
            }
        }
        Ok(None)
    }

    fn evidence(&mut self, mut finding: Finding, variants: &VariantSet, ends_leader: bool) -> Evidence {
        self.early_evidence.take().unwrap_or_else(|| {
            let snapshots = Snapshots::capture(variants, finding.log, &mut finding.divergence, ends_leader);
            Evidence { finding, snapshots }
        })
    }

    async fn stop_all(&mut self, finding: Finding, cluster: &mut Cluster, reporter: &mut Reporter) -> Divergence {
        let mut parties = vec![cluster.variants.logs.roster().leader(), finding.variant];
        parties.dedup();
        cluster.variants.logs.freeze(parties[0]);
        let mut evidence = self.evidence(finding, &cluster.variants, true);
        core_file::write_all(&mut evidence.finding, &parties, cluster, reporter);
        // A service manager that sees a daemon die kills the core too, which must have reported by then.
        if reporter.caller.is_waiting() || !reporter.caller.has_pid_file() {
            cluster.variants.logs.kill_all();
        }
        evidence.explain(cluster, reporter).await
    }

    async fn contain(&mut self, finding: Finding, cluster: &mut Cluster, reporter: &mut Reporter) {
        let (log, mut parties) = (finding.log, vec![cluster.variants.logs.roster().leader(), finding.variant]);
        parties.dedup();
        cluster.variants.logs.pid(log, parties[0]).into_iter().for_each(|pid| signal::kill(pid, libc::SIGSTOP));
        let mut evidence = self.evidence(finding, &cluster.variants, true);
        core_file::write_all(&mut evidence.finding, &parties, cluster, reporter);
        cluster.contain(log);
        let mut divergence = evidence.explain(cluster, reporter).await;
        divergence.response.action = Action::Contained;
        reporter.report.contained += 1;
        reporter.publish(divergence, cluster.variants.logs.counts());
    }

    /// Only the first of its kind gets a diagnosis.
    async fn tally(&mut self, mut finding: Finding, cluster: &mut Cluster, reporter: &mut Reporter) {
        let (logs, control) = (&cluster.variants.logs, VariantId(cluster.options.rules.control.into()));
        let has_control = control.0 != 0 && logs.get(&finding.log).is_some_and(|log| !log[control].is_dropped);
        let seen = Sighting { by: finding.variant, spares_control: has_control && finding.variant != control };
        diagnosis::locate(&cluster.variants, &mut finding.divergence);
        let (located, mut explained) = (finding.divergence.clone(), None);
        if reporter.trial.as_ref().is_some_and(|trial| trial.wants_diagnosis(&located, seen)) {
            let mut divergence = self.evidence(finding, &cluster.variants, false).explain(cluster, reporter).await;
            divergence.response.action = Action::Logged;
            explained = Some(divergence);
        }
        reporter.tally((&located, explained), seen, cluster.variants.logs.counts());
    }
}

fn abandon(id: LogId, follower: VariantId, cluster: &mut Cluster, reporter: &mut Reporter) -> Option<PolicyEvent> {
    let log = cluster.variants.logs.get(&id)?;
    let is_last = log.members.iter().filter(|member| member.cursor.is_some() && !member.is_dropped).count() == 1;
    if let Some(trial) = &mut reporter.report.trial {
        trial.unchecked_processes += u64::from(is_last);
        // The leader's process goes on taking turns for the other followers, and this one could not keep up with them.
        if !is_last && log.shares_memory() {
            let problem = format_args!("{} cannot follow a process that shares memory", variant_name(follower.0));
            return Some(PolicyEvent::Lost(follower, Error::new(ErrorKind::Follower, problem)));
        }
    }
    cluster.release(id, follower, Release::Abandon).then_some(PolicyEvent::MissedTurns)
}

impl Evidence {
    async fn go_on_without(
        mut self,
        dropped: &[VariantId],
        action: Action,
        cluster: &mut Cluster,
        reporter: &mut Reporter,
    ) {
        // The others go on while the core files are written.
        dropped.iter().for_each(|variant| cluster.variants.suspend(*variant));
        core_file::write_all(&mut self.finding, dropped, cluster, reporter);
        let mut divergence = self.explain(cluster, reporter).await;
        (divergence.response.action, divergence.response.dropped) = (action, dropped.iter().map(|it| it.0).collect());
        dropped.iter().for_each(|variant| cluster.kill(*variant));
        let events: Vec<_> = dropped.iter().flat_map(|it| reporter.set_dropped(*it, &divergence.summary)).collect();
        reporter.publish(divergence, cluster.variants.logs.counts());
        events.into_iter().for_each(|event| reporter.announce(event));
    }

    /// The slow part of a diagnosis. It needs the link to a remote follower, and no local variant.
    async fn explain(self, cluster: &mut Cluster, reporter: &Reporter) -> Divergence {
        let Self { finding: Finding { mut divergence, log, .. }, snapshots } = self;
        let remote = async { cluster.remotes.backtrace(snapshots.remote_witness?, log).await }.await;
        if let Some((output, call)) = divergence.output.as_mut().zip(divergence.syscall.as_ref()) {
            output.was_withheld = cluster.options.withholds(call);
        }
        snapshots.explain(&mut divergence, remote, &reporter.report.variants).await;
        *divergence
    }
}
