//! What can go wrong in a run, and how a run can end early.

use std::time::Duration;

use crate::Error;
use crate::diagnosis::Scene;
use crate::report::Divergence;
use crate::site::LogId;

/// Why the variants cannot go on as they are. The options decide what becomes of it.
pub enum Stop {
    Diverged(Box<Dissent>),
    /// The follower at this place cannot be checked against any more.
    Lost {
        place: usize,
        error: Error,
    },
    Failed(Error),
}

/// A divergence, and who is party to it.
pub struct Dissent {
    pub divergence: Divergence,
    pub log: LogId,
    /// The follower that is at odds with the leader, or 0.
    pub place: usize,
    pub ground: Ground,
    /// Taken early, if the variants are to change places before the report.
    pub scene: Option<Scene>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ground {
    /// The follower has made another call than the leader, and waits in its shim.
    Mismatch,
    /// The follower is at a call, and the leader does not come.
    LateLeader,
    /// The follower has died, stays away, or cannot read the log. No other shares its view.
    Alone,
    /// The leader keeps its own threads waiting, and no follower is party to it.
    Spinning,
    /// The leader has gone round its own shim, so it can neither go on nor hand its role over.
    Hijacked,
}

impl Stop {
    pub fn diverged(divergence: Divergence, log: LogId, place: usize, ground: Ground) -> Self {
        Self::Diverged(Box::new(Dissent { divergence, log, place, ground, scene: None }))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Why a run ends before its program has.
pub enum End {
    /// At a divergence, which is in the report.
    Aborted,
    /// As `Aborted`, and new variants are to start after this delay.
    Restart(Duration),
    /// At the caller's wish, as if by this signal.
    Signalled(i32),
    Failed(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
