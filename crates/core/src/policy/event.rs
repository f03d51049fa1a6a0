//! The inputs of the state machine.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mvx_abi::handover::Obstacle;

use crate::model::report::{Divergence, DivergenceKind};
use crate::model::{Error, LogId, Roster, Usage, VariantId};

/// How things stand when an event comes.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub now: Instant,
    pub roster: &'a Roster,
    pub sole_log: Option<SoleLog>,
    /// The caller has just asked the program to end.
    pub is_stopping: bool,
}

pub enum PolicyEvent {
    Diverged(Finding),
    /// This follower can no longer check the leader.
    Lost(VariantId, Error),
    /// A follower has missed turns on shared memory that the leader's process has taken.
    MissedTurns,
    /// A tick of the watchdog.
    Watched(Vec<Stalled>, BTreeMap<LogId, LogSample>),
    Faulted(LogId, VariantId, Fault),
    /// The living leaders of `StateMachine::faulted_logs`.
    Sampled(BTreeMap<LogId, LeaderSample>),
    /// The followers of those of `StateMachine::disputed_logs` that still exist.
    Polled(BTreeMap<LogId, Vec<FollowerProgress>>),
    /// The supervisor is about to wait, with or without a rotation scheduled. Needed only if a hand-over is possible.
    Idle(bool),
    RotationDue,
    /// The leader has paused. With it come a random local follower, and whether that has the leader's privileges.
    Resigned(Option<(VariantId, bool)>),
    /// The leader cannot resign.
    Declined(Obstacle),
    /// This variant has reached the end of the old log.
    Rejoined(VariantId),
    /// The successor has all that the old leader had.
    HandOverDone,
    HandOverFailed(String),
}

/// A follower's fault, such as a `SIGSEGV`.
pub struct Fault {
    pub signal: i64,
    /// The calls that it had agreed to.
    pub agreed: u64,
    /// The processor time that its thread has used in all, or `Duration::MAX` if that is unknown.
    pub used: Duration,
    pub leaders_position: u64,
}

/// A divergence, with what the policy needs to know of it.
#[derive(Clone, Debug)]
pub struct Finding {
    pub divergence: Box<Divergence>,
    pub log: LogId,
    /// The follower that disagrees with the leader, or the leader if no follower is involved.
    pub variant: VariantId,
    pub cause: Cause,
    /// How many calls that follower had agreed to.
    pub agreed: u64,
    /// What it did next, if others could have done the same. Followers with equal claims vote together.
    pub claim: Option<Vec<u8>>,
    pub is_crash: bool,
    pub standing: Standing,
    pub shares_memory: bool,
}

impl Finding {
    /// The follower waits at the leader's call, with other arguments, and so could take that call's result.
    pub fn can_take_leaders_side(&self) -> bool {
        self.cause == Cause::Mismatch && self.divergence.kind == DivergenceKind::Argument
    }
}

/// Where the process that has diverged stands among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has no parent in the run.
    Root,
    Child,
    /// It has been killed for an earlier divergence.
    Contained,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The follower has made another call than the leader, and waits in its shim.
    Mismatch,
    /// The follower is at a call, and the leader does not come.
    LateLeader,
    /// The follower has died, is late, or cannot read the log.
    BadFollower,
    /// All variants do the same, such as to pass addresses on.
    NoMinority,
    /// The leader has bypassed its own shim, so it can neither go on nor hand its role over.
    Hijacked,
}

/// A way in which the variants of one log fail to get on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stall {
    /// This follower has not come to a call that the leader has made.
    Follower(VariantId),
    /// This follower is at a call, and the leader is not.
    Leader(VariantId),
    /// This follower has faulted with this signal, and the leader has come to no call.
    LeaderAfterFault(VariantId, i64),
    /// Another thread or process waits for the leader's turn, and the leader makes no call.
    Computing,
    /// A signal waits for the leader to make a call.
    Signal,
    /// The shim has not started in the leader's new program.
    Loading,
}

pub struct Stalled {
    pub log: LogId,
    pub stall: Stall,
    /// A number that changes on progress.
    pub progress: u64,
    /// Of the process that is late, if it is known.
    pub usage: Option<Usage>,
}

/// A log at a tick of the watchdog.
pub struct LogSample {
    /// These three are the leader's.
    pub position: u64,
    pub calls: u64,
    pub is_computing: bool,
    /// The calls that its slowest follower has agreed to.
    pub least_agreed: u64,
}

pub struct LeaderSample {
    /// If its running thread computes: the processor time that it has used, and whether it sleeps in the kernel.
    pub usage: Option<(Duration, bool)>,
    /// The calls that it has logged, read after `usage`.
    pub calls: u64,
}

pub struct FollowerProgress {
    pub variant: VariantId,
    pub agreed: u64,
    /// It has checked all that the leader has logged, and is not waiting at a call for a leader that computes.
    pub is_level: bool,
}

/// The log of a program that has one process. Only such a program's leader can be replaced.
#[derive(Clone, Copy)]
pub struct SoleLog {
    pub id: LogId,
    pub calls: u64,
    pub is_in_lock_step: bool,
    /// What the leader has said to be in the way of a hand-over.
    pub obstacle: Option<Obstacle>,
}
