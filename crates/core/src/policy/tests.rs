//! Drives the state machine with events, and checks its actions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mvx_abi::handover::Obstacle;

use super::PolicyAction::*;
use super::*;
use crate::model::report::{Action, Divergence, DivergenceKind};
use crate::model::{Error, ErrorKind, FIRST_LOG, OnDivergence, Options, Roster, Usage, VariantId};

const LEADER: VariantId = VariantId(0);
const ONE: VariantId = VariantId(1);
const TWO: VariantId = VariantId(2);
const TICK: Duration = Duration::from_secs(1);
/// The leader waits at the call after those that every finding here has agreed to.
const WAITING: Option<SoleLog> = Some(SoleLog { id: FIRST_LOG, calls: 8, is_in_lock_step: true, obstacle: None });

macro_rules! expect {
    ($actions:expr, $($pattern:tt)*) => {
        let actions = $actions;
        assert!(matches!(&actions[..], $($pattern)*), "{actions:?}");
    };
}

/// A machine, with the roster and the time that a supervisor would keep.
struct Rig {
    machine: StateMachine<'static>,
    roster: Roster,
    now: Instant,
    sole_log: Option<SoleLog>,
    is_stopping: bool,
}

impl Rig {
    fn new(on_divergence: OnDivergence, variants: usize) -> Self {
        let options = Box::leak(Box::new(Options { on_divergence, copies: Some(variants), ..Options::default() }));
        let (backoff, now) = (Box::leak(Box::new(Backoff::new(1))), Instant::now());
        let roster = Roster::new((0..variants).map(|index| (VariantId(index), true)));
        Self {
            machine: StateMachine::new(options, backoff, TICK, now),
            roster,
            now,
            sole_log: WAITING,
            is_stopping: false,
        }
    }

    fn step(&mut self, event: PolicyEvent) -> Vec<PolicyAction> {
        let Self { now, sole_log, is_stopping, .. } = *self;
        let actions = self.machine.step(event, Situation { now, roster: &self.roster, sole_log, is_stopping });
        for action in &actions {
            match action {
                Drop(_, dropped, _) | Depose(_, dropped) => dropped.iter().for_each(|it| self.roster.set_dropped(*it)),
                DropLost(variant, _) => self.roster.set_dropped(*variant),
                SwitchLog(_, successor) => self.roster.promote(*successor),
                _ => {}
            }
        }
        actions
    }

    fn diverge(&mut self, finding: Finding) -> Vec<PolicyAction> {
        self.step(PolicyEvent::Diverged(finding))
    }

    fn lose(&mut self, variant: VariantId) -> Vec<PolicyAction> {
        self.step(PolicyEvent::Lost(variant, Error::new(ErrorKind::Follower, "lost")))
    }

    /// Every follower has agreed to this many calls, and is behind the leader.
    fn poll(&mut self, agreed: u64, sole_log: Option<SoleLog>) -> Vec<PolicyAction> {
        let progress = self.roster.followers().map(|variant| FollowerProgress { variant, agreed, is_level: false });
        self.sole_log = sole_log;
        self.step(PolicyEvent::Polled([(FIRST_LOG, progress.collect())].into()))
    }

    fn watch(&mut self, stall: Stall, progress: u64) -> Vec<PolicyAction> {
        self.watch_process(stall, progress, None)
    }

    /// With the milliseconds of processor time that the late process has used, if it is ready to run.
    fn watch_process(&mut self, stall: Stall, progress: u64, used: Option<u64>) -> Vec<PolicyAction> {
        self.now += TICK;
        let usage = used.map(|used| Usage { used: Duration::from_millis(used), is_runnable: true });
        self.step(PolicyEvent::Watched(vec![Stalled { log: FIRST_LOG, stall, progress, usage }], BTreeMap::new()))
    }

    fn sample(&mut self, calls: u64, milliseconds: u64, is_asleep: bool) -> Vec<PolicyAction> {
        let usage = Some((Duration::from_millis(milliseconds), is_asleep));
        self.step(PolicyEvent::Sampled([(FIRST_LOG, LeaderSample { usage, calls })].into()))
    }

    /// Both followers of three variants have made the same other call.
    fn with_majority(is_crash: bool) -> Self {
        let mut rig = Self::new(OnDivergence::Vote, 3);
        [ONE, TWO].into_iter().for_each(|variant| _ = rig.diverge(Finding { is_crash, ..mismatch(variant, 1) }));
        rig
    }

    /// A follower has faulted after 7 calls and 10 ms of processor time.
    fn with_fault() -> Self {
        let (mut rig, used) = (Self::new(OnDivergence::Abort, 2), Duration::from_millis(10));
        rig.now += TICK;
        rig.step(PolicyEvent::Faulted(FIRST_LOG, ONE, Fault { signal: 11, agreed: 7, used, leaders_position: 0 }));
        rig
    }
}

fn mismatch(variant: VariantId, claim: u8) -> Finding {
    Finding { claim: Some(vec![claim]), ..finding(variant, Cause::Mismatch) }
}

fn finding(variant: VariantId, cause: Cause) -> Finding {
    let divergence = Box::new(Divergence::new(DivergenceKind::Call, "they differ".into()));
    Finding {
        divergence,
        log: FIRST_LOG,
        variant,
        cause,
        agreed: 7,
        claim: None,
        is_crash: false,
        standing: Standing::Child,
        shares_memory: true,
    }
}

#[test]
fn by_default_a_divergence_or_a_loss_ends_the_run() {
    expect!(Rig::new(OnDivergence::Abort, 2).diverge(mismatch(ONE, 1)), [Abort(_, None)]);
    expect!(Rig::new(OnDivergence::Abort, 3).lose(ONE), [Fail(_)]);
}

#[test]
fn a_restart_respects_its_limit_and_a_request_to_stop() {
    let mut rig = Rig::new(OnDivergence::Restart, 2);
    rig.is_stopping = true;
    expect!(rig.diverge(mismatch(ONE, 1)), [Abort(_, Some(_))]);
    rig.is_stopping = false;
    expect!(rig.diverge(mismatch(ONE, 1)), [Restart(..)]);
    expect!(rig.diverge(mismatch(ONE, 1)), [Abort(_, Some(why))] if why.contains("--restart-limit"));
}

#[test]
fn logging_drops_all_followers_once() {
    let mut rig = Rig::new(OnDivergence::Log, 3);
    expect!(rig.diverge(mismatch(TWO, 1)), [Drop(_, dropped, Action::Logged)] if *dropped == [ONE, TWO]);
    expect!(rig.diverge(mismatch(ONE, 1)), []);
    expect!(rig.diverge(finding(LEADER, Cause::NoMinority)), []);
    expect!(rig.lose(ONE), []);
}

#[test]
fn a_hijacked_leader_never_goes_on() {
    for response in [OnDivergence::Log, OnDivergence::Vote] {
        expect!(Rig::new(response, 3).diverge(finding(LEADER, Cause::Hijacked)), [Abort(_, Some(_))]);
    }
}

#[test]
fn a_vote_waits_for_the_other_follower_and_drops_the_minority() {
    let mut rig = Rig::new(OnDivergence::Vote, 3);
    expect!(rig.diverge(mismatch(ONE, 1)), [Review]);
    expect!(rig.diverge(mismatch(ONE, 2)), []);
    expect!(rig.poll(7, WAITING), []);
    expect!(rig.poll(8, WAITING), [Drop(_, dropped, Action::Outvoted)] if *dropped == [ONE]);
    assert!(!rig.machine.is_undecided());
}

#[test]
fn followers_that_differ_from_each_other_are_a_tie() {
    for findings in [[mismatch(ONE, 1), mismatch(TWO, 2)], [ONE, TWO].map(|it| finding(it, Cause::BadFollower))] {
        let mut rig = Rig::new(OnDivergence::Vote, 3);
        findings.into_iter().for_each(|finding| _ = rig.diverge(finding));
        expect!(rig.poll(7, WAITING), [Abort(_, Some(why))] if why.contains("no majority of the 3"));
    }
}

#[test]
fn a_lost_follower_takes_its_vote_along_and_the_last_may_not_be_lost() {
    let mut rig = Rig::new(OnDivergence::Vote, 3);
    rig.diverge(mismatch(ONE, 1));
    expect!(rig.lose(ONE), [DropLost(ONE, _)]);
    assert!(!rig.machine.is_undecided());
    expect!(rig.lose(TWO), [Fail(_)]);
}

#[test]
fn an_outvoted_leader_is_replaced_and_dropped() {
    let mut rig = Rig::with_majority(false);
    expect!(rig.poll(7, WAITING), [Depose(_, minority)] if minority.is_empty());
    expect!(rig.step(PolicyEvent::Rejoined(ONE)), []);
    expect!(rig.step(PolicyEvent::Resigned(Some((TWO, true)))), [AnswerResignation(Ok(()))]);
    for variant in [ONE, ONE, LEADER] {
        expect!(rig.step(PolicyEvent::Rejoined(variant)), [DeferReply(_)]);
    }
    expect!(rig.step(PolicyEvent::HandOverDone), []);
    expect!(rig.step(PolicyEvent::Rejoined(TWO)), [DeferReply(TWO), SwitchLog(FIRST_LOG, TWO)]);
    assert_eq!(Vec::from_iter(rig.roster.all()), [TWO, ONE, LEADER]);
    expect!(rig.step(PolicyEvent::HandOverDone), [Install(_, LEADER, Some((_, gone)))] if *gone == [LEADER]);
    assert!(!rig.machine.is_undecided());
}

#[test]
fn a_leader_that_has_run_ahead_or_has_children_cannot_be_replaced() {
    for log in [WAITING.map(|log| SoleLog { calls: 9, ..log }), None] {
        expect!(Rig::with_majority(false).poll(7, log), [Abort(_, Some(why))] if why.contains("cannot be replaced"));
    }
    expect!(Rig::with_majority(true).poll(7, WAITING), [Abort(_, Some(why))] if why.contains("has crashed"));
}

#[test]
fn anything_that_goes_wrong_in_a_deposal_aborts() {
    let troubles: [fn(&mut Rig) -> Vec<PolicyAction>; 5] = [
        |rig| rig.lose(ONE),
        |rig| rig.diverge(mismatch(ONE, 3)),
        |rig| rig.step(PolicyEvent::Declined(Obstacle::Children)),
        |rig| rig.step(PolicyEvent::Resigned(Some((TWO, false)))),
        |rig| {
            rig.now += 11 * TICK;
            rig.step(PolicyEvent::Idle(false))
        },
    ];
    for trouble in troubles {
        let mut rig = Rig::with_majority(false);
        rig.poll(7, WAITING);
        expect!(rig.diverge(finding(ONE, Cause::LateLeader)), []);
        expect!(trouble(&mut rig), [.., Abort(_, Some(why))] if why.contains("cannot be replaced"));
    }
}

#[test]
fn no_rotation_begins_during_a_vote() {
    let mut rig = Rig::new(OnDivergence::Vote, 3);
    expect!(rig.step(PolicyEvent::RotationDue), [RequestRotation(true)]);
    rig.diverge(mismatch(ONE, 1));
    expect!(rig.step(PolicyEvent::RotationDue), [RequestRotation(false)]);
    let resigned = PolicyEvent::Resigned(Some((TWO, true)));
    expect!(rig.step(resigned), [AnswerResignation(Err(nix::Error::EBUSY)), PostponeRotation(_)]);
}

#[test]
fn a_stall_times_out_only_without_progress() {
    let mut rig = Rig::new(OnDivergence::Abort, 2);
    for progress in (0..30).chain([30; 10]) {
        expect!(rig.watch(Stall::Follower(ONE), progress), []);
    }
    expect!(rig.watch(Stall::Follower(ONE), 30), [Diagnose(FIRST_LOG, Stall::Follower(ONE))]);
}

#[test]
fn a_starved_variant_is_late_only_by_the_time_that_it_gets() {
    let mut rig = Rig::new(OnDivergence::Abort, 2);
    assert!((0..100).all(|tick| rig.watch_process(Stall::Leader(ONE), 0, Some(100 * tick)).is_empty()));
    expect!(rig.watch_process(Stall::Leader(ONE), 0, Some(10_000)), [Diagnose(..)]);
}

#[test]
fn a_follower_gets_more_time_for_what_took_the_leader_long() {
    let mut rig = Rig::new(OnDivergence::Abort, 2);
    let log =
        |calls, is_computing| [(FIRST_LOG, LogSample { position: 0, calls, is_computing, least_agreed: 7 })].into();
    (0..20).for_each(|_| _ = rig.step(PolicyEvent::Watched(vec![], log(7, true))));
    let stalled = || vec![Stalled { log: FIRST_LOG, stall: Stall::Follower(ONE), progress: 0, usage: None }];
    assert!((0..50).all(|_| rig.step(PolicyEvent::Watched(stalled(), log(8, false))).is_empty()));
    expect!(rig.step(PolicyEvent::Watched(stalled(), log(8, false))), [Diagnose(..)]);
}

#[test]
fn a_thread_that_computes_is_preempted_and_never_diverges() {
    let mut rig = Rig::new(OnDivergence::Abort, 2);
    assert!((0..10).all(|_| rig.watch(Stall::Computing, 0).is_empty()));
    assert!((0..20).all(|_| matches!(rig.watch(Stall::Computing, 0)[..], [Preempt(FIRST_LOG)])));
}

#[test]
fn a_waiting_signal_interrupts_the_leader_and_never_times_out() {
    let mut rig = Rig::new(OnDivergence::Abort, 2);
    assert!((0..2).all(|_| rig.watch(Stall::Signal, 0).is_empty()));
    assert!((0..20).all(|_| matches!(rig.watch(Stall::Signal, 0)[..], [Interrupt(FIRST_LOG)])));
}

#[test]
fn after_a_fault_the_leader_gets_its_share_of_processor_time() {
    let mut rig = Rig::with_fault();
    assert!([100, 140].into_iter().all(|used| rig.sample(7, used, false).is_empty()));
    expect!(rig.sample(7, 141, false), [Diagnose(_, Stall::LeaderAfterFault(ONE, 11))]);

    let mut rig = Rig::with_fault();
    expect!(rig.sample(7, 0, true), []);
    expect!(rig.sample(7, 0, true), [Diagnose(..)]);

    let mut rig = Rig::with_fault();
    expect!(rig.sample(8, 0, false), []);
    assert!(!rig.machine.is_undecided());
}

#[test]
fn containment_takes_only_children_and_only_so_many() {
    let mut rig = Rig::new(OnDivergence::Contain, 2);
    expect!(rig.diverge(Finding { standing: Standing::Root, ..mismatch(ONE, 1) }), [Abort(_, Some(_))]);
    expect!(rig.diverge(finding(VariantId(0), Cause::Hijacked)), [Abort(_, Some(_))]);
    for _ in 0..64 {
        expect!(rig.diverge(mismatch(ONE, 1)), [Contain(_), Abandon(_, ONE)]);
        expect!(rig.diverge(Finding { standing: Standing::Contained, ..mismatch(ONE, 1) }), [Abandon(_, ONE)]);
    }
    expect!(rig.diverge(mismatch(ONE, 1)), [Abort(_, Some(why))] if why.contains("limit"));
    rig.now += Duration::from_secs(3600);
    expect!(rig.diverge(mismatch(ONE, 1)), [Contain(_), _]);
}

#[test]
fn after_missed_turns_shared_memory_is_blamed_for_other_arguments() {
    let (mut rig, mut other_bytes) = (Rig::new(OnDivergence::Contain, 2), mismatch(ONE, 1));
    other_bytes.divergence.kind = DivergenceKind::Argument;
    expect!(rig.diverge(other_bytes.clone()), [Contain(_), Excuse(_, ONE)]);
    rig.step(PolicyEvent::MissedTurns);
    expect!(rig.diverge(Finding { shares_memory: false, ..other_bytes.clone() }), [Contain(_), _]);
    expect!(rig.diverge(other_bytes), [Abort(_, Some(why))] if why.contains("memory"));
}

#[test]
fn a_rotation_that_keeps_being_put_off_is_warned_of() {
    let mut rig = Rig::new(OnDivergence::Abort, 2);
    rig.sole_log = None;
    for _ in 0..2 {
        expect!(rig.step(PolicyEvent::RotationDue), [PostponeRotation(_)]);
        rig.now += Duration::from_secs(1);
    }
    expect!(rig.step(PolicyEvent::RotationDue), [PostponeRotation(_), Warn(_)]);
}
