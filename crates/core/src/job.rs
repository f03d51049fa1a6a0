//! What a caller asks of a core, and what it hears back.

mod event;
mod operation;
mod options;

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::report::Report;
pub use event::Event;
pub use operation::{CallClass, LogFormat, LogLevel, Logging, OnDivergence, Override};
pub use options::{Layout, Options, Policy, Rules, Threads, Transport};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub program: OsString,
    /// With `argv[0]`.
    pub arguments: Vec<OsString>,
    /// Entries of `NAME=value`.
    pub environment: Vec<OsString>,
    pub folder: Option<PathBuf>,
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

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Relayed {
    pub signal: i32,
    pub code: i32,
    pub sender: u32,
    pub user: u32,
    pub value: u64,
}

impl Relayed {
    pub(crate) fn asks_to_end(&self) -> bool {
        [libc::SIGTERM, libc::SIGINT, libc::SIGQUIT].contains(&self.signal)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToCore {
    Run(Box<Job>),
    /// The caller got a signal that is meant for the program.
    Relay(Relayed),
    Kill,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromCore {
    Started {
        pid: u32,
    },
    Warning(String),
    /// A caller that does not read misses events, and never holds the run up.
    Event(Event),
    Stopped {
        signal: i32,
    },
    /// The last message. If the core `lingers`, processes of the program live on.
    Finished {
        outcome: Result<Finish, Error>,
        lingers: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finish {
    /// As `wait` gives it.
    pub status: i32,
    pub report: Report,
}
