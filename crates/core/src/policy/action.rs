//! The outputs of the state machine.
//!
//! After a mismatch a follower waits. Under `contain` and in a trial the core *excuses* it, and it takes the leader's result;
//! or *abandons* it, and skips its turns on shared memory. Under `contain` that comes only once the leader's process is dead.

use std::time::Duration;

use nix::errno::Errno;

use super::{Finding, Stall};
use crate::model::report::Action;
use crate::model::{Error, LogId, VariantId};

#[derive(Debug)]
pub enum PolicyAction {
    /// Kill every variant and end the run. The text says why the options' own response is impossible.
    Abort(Finding, Option<String>),
    /// Kill every variant, and start new ones after this delay.
    Restart(Finding, Duration),
    /// The same, since a follower on another host is lost.
    RestartLost(Error, Duration),
    Fail(Error),
    /// Go on without these followers, and report that as this action.
    Drop(Finding, Vec<VariantId>, Action),
    DropLost(VariantId, Error),
    /// Kill the leader's process, and report that.
    Contain(Finding),
    /// Add the difference to the findings of a trial.
    Tally(Finding),
    /// Let this follower take the leader's side in the call at which it waits.
    Excuse(LogId, VariantId),
    /// Kill this follower's process. The leader's goes on without it, if it lives.
    Abandon(LogId, VariantId),
    /// Look again at the exits in every log.
    Review,
    /// Make this log's leader enter its shim.
    Interrupt(LogId),
    /// Warn that this log's leader keeps others waiting, and let them run.
    Preempt(LogId),
    /// Describe a stall that has lasted too long, and answer with `PolicyEvent::Diverged`.
    Diagnose(LogId, Stall),

    Warn(String),
    /// Say whether the leader must wait at every call, so that it can still be outvoted.
    SetLockStep(bool),
    /// Send `PolicyEvent::RotationDue` after a random time with this mean.
    ScheduleRotation(Duration),
    /// Ask the leader to resign at its next call, or take that back.
    RequestRotation(bool),
    PostponeRotation(&'static str),
    /// Take snapshots, suspend these followers, and tell the leader that it is outvoted.
    Depose(Finding, Vec<VariantId>),
    /// Accept or refuse the leader's resignation.
    AnswerResignation(Result<(), Errno>),
    /// Keep this variant's request until `SwitchLog`.
    DeferReply(VariantId),
    /// Make this variant the leader of a new log, and tell each local variant its new role.
    SwitchLog(LogId, VariantId),
    /// Report that this variant no longer leads. If it was outvoted, go on without it and the others of its minority.
    Install(LogId, VariantId, Option<(Finding, Vec<VariantId>)>),
}
