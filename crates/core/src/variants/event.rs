//! The events that the owner of a `VariantSet` must act on.

use serde::{Deserialize, Serialize};

use super::{FileMessage, Message};
use crate::broker::UnauthorizedCall;
use crate::model::{Error, LogId, VariantId};
use crate::sandbox::Missing;

pub enum VariantEvent {
    /// A request of the leader's that only the supervisor can serve.
    FromLeader(Message),
    HandOver(VariantId, Message),
    Sandbox(VariantId, SandboxEvent),
    /// The leader's shim has started in a new program.
    Loaded(LogId),
    /// The log or one of its cursors has moved.
    Doorbell(LogId),
    /// The follower has made another call than the leader.
    Mismatch(LogId, VariantId),
    /// The log cannot be read for this follower.
    Corrupt(LogId, VariantId),
    /// A process or a parallel thread has exited, with this status if the core is its parent.
    Gone(LogId, VariantId, Option<i32>),
    /// The exits in this log are to be looked at again.
    Review(LogId),
    /// A remote follower is ready for the exec in this log, or cannot make it for the reason in this warning.
    Prepared(LogId, VariantId, Option<String>),
    /// To be sent before any more records, each to the other host of that follower.
    AboutFiles(Vec<(VariantId, FileMessage)>),
    Unauthorized(UnauthorizedCall),
    Warning(String),
    /// The variant cannot go on, through no fault of the program's.
    Failed(VariantId, Error),
}

/// The events that concern the gate and the sandbox. A peer passes them on to its supervisor.
#[derive(Serialize, Deserialize)]
pub enum SandboxEvent {
    Lacks(Missing),
    Approval { log: LogId, call: [u64; 2], withdraws: bool },
    Faulted { log: LogId, signal: i64 },
}
