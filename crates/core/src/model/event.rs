//! The events that a core sends its caller during a run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::report::Divergence;

/// Something that has happened in a run that is still going on. What ends a run is in its report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Event {
    /// The variants diverged, and the run goes on as the divergence's `response` says.
    Diverged(Box<Divergence>),
    /// Something weakens the checking, or the program was refused something.
    Warning(String),
    /// The run goes on without a variant.
    Dropped { index: usize, reason: String },
    /// No follower is left, so nothing checks the leader any more.
    Unprotected,
    /// New variants will start after `delay`.
    Restarting { delay: Duration },
    /// New variants have started. `pid` is the first process of their leader.
    Restarted { pid: u32 },
    /// The variant with this index has become the leader. `pid` is its process.
    NewLeader { index: usize, pid: u32 },
}
