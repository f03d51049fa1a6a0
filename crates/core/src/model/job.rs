//! The messages between a core and its caller, the process that started it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::report::{Divergence, Report};
use super::{Error, Options};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub program: OsString,
    /// With `argv[0]`.
    pub arguments: Vec<OsString>,
    /// Entries of `NAME=value`.
    pub environment: Vec<OsString>,
    pub directory: Option<PathBuf>,
    pub options: Options,
    /// Set if the caller stands in for the program, as `mvx exec` does.
    pub proxy: Option<Proxy>,
}

/// What the program would have inherited in the caller's place.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Proxy {
    pub blocked_signals: u64,
    pub ignores_sigpipe: bool,
    pub parent: u32,
}

/// The `siginfo` of a signal that is to be passed on to the program.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RelayedSignal {
    pub signal: i32,
    pub code: i32,
    pub sender: u32,
    pub user: u32,
    pub value: u64,
}

impl RelayedSignal {
    pub(crate) fn asks_to_end(&self) -> bool {
        [libc::SIGTERM, libc::SIGINT, libc::SIGQUIT].contains(&self.signal)
    }

    /// A terminal signals a whole process group. The core's own copy cannot show that, since pending ones merge.
    pub(crate) fn is_from_terminal(&self) -> bool {
        let signals = [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGWINCH];
        self.code == libc::SI_KERNEL && signals.contains(&self.signal)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToCore {
    Run(Box<Job>),
    /// The caller got a signal that is meant for the program.
    Relay(RelayedSignal),
    Kill,
}

#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a run has a handful of these messages")]
pub enum FromCore {
    /// The variants run. `pid` is the leader's first process.
    Started { pid: u32 },
    /// For the caller to print.
    Warning(String),
    /// A caller that does not read misses events, and never holds the run up.
    Event(Event),
    /// The leader has stopped, and a proxy is to stop too.
    Stopped { signal: i32 },
    /// The last message. If the core `lingers`, processes of the program live on.
    Finished { outcome: Result<Finish, Error>, lingers: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finish {
    /// As `wait` gives it.
    pub status: i32,
    pub report: Report,
}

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
