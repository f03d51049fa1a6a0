//! One variant's part in one log: its process and its cursor.

use std::rc::Rc;

use mvx_ring::pages::CursorPage;
use serde::{Deserialize, Serialize};

use crate::model::{ProgramRules, Start, Usage, VariantId};

use crate::os::children::Child;
use crate::os::shared::{Shared, Waker};
use crate::os::signal::KillPipe;
use crate::os::stored_fd::StoredFd;
use crate::program::Program;

/// An exit that the variants had not agreed on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AbnormalExit {
    /// With its status, if the core is its parent.
    Died(Option<i32>),
    /// Before its shim ran, with what its loader printed.
    CannotLoad(String),
}

#[derive(Default)]
pub enum ProcessState {
    /// Not started yet, or on another host.
    #[default]
    Expected,
    /// Its parent has the log, and is about to fork.
    Forking(#[expect(dead_code, reason = "notices if the fork fails")] StoredFd),
    Running(Process),
    Gone(Option<AbnormalExit>),
}

pub struct Process {
    pub child: Child,
    /// `None` once the core has killed it.
    pub kill_pipe: Option<KillPipe>,
    pub _exit_watch: StoredFd,
}

#[derive(Default)]
pub struct Member {
    pub variant: VariantId,
    pub state: ProcessState,
    pub is_dropped: bool,
    /// `None` for the leader.
    pub cursor: Option<Rc<Shared<CursorPage>>>,
    /// What it runs, or is about to exec.
    pub program: Option<Rc<Program>>,
    /// The rules for that program.
    pub rules: Rc<ProgramRules>,
    /// The `rules` of the last exec at which the core injected the shim.
    pub started_with: Option<Rc<ProgramRules>>,
    /// The auxiliary vector after the last such exec that the kernel took for a change of privileges.
    pub secure_vector: Option<Vec<u8>>,
    /// Its parent has this, and it proves with it that it is the child.
    pub secret: u64,
    /// For a follower on another host, as of when it last stood still.
    pub usage: Option<Usage>,
}

impl Member {
    pub fn is_gone(&self) -> bool {
        matches!(self.state, ProcessState::Gone(_))
    }

    pub fn process(&self) -> Option<&Process> {
        if let ProcessState::Running(process) = &self.state { Some(process) } else { None }
    }

    pub fn pid(&self) -> Option<u32> {
        self.process().map(|process| process.child.0)
    }

    /// Whether a privileged program has been inspected for it, and it has yet to exec that. It then gets no log for a
    /// thread: the program moves to such a log, to which nobody else may have access.
    pub fn awaits_privileged_exec(&self) -> bool {
        self.rules.start == Start::Privileged
            && !self.started_with.as_ref().is_some_and(|rules| Rc::ptr_eq(rules, &self.rules))
    }

    /// How many calls this follower has agreed to.
    pub fn agreed(&self) -> u64 {
        self.cursor.as_ref().map_or(0, |cursor| cursor.side.calls())
    }

    pub fn kill(&mut self) {
        if let ProcessState::Running(process) = &mut self.state {
            process.kill_pipe = None;
        }
    }

    /// Closes its cursor, so that the leader stops waiting for it.
    pub(super) fn set_dropped(&mut self) {
        self.is_dropped = true;
        self.cursor.iter().for_each(|cursor| cursor.side.close(&mut Waker));
        // A child that has been forked already gets no reply to `ProcessStarted`, and exits.
        if self.process().is_none() {
            self.state = ProcessState::Gone(None);
        }
    }
}
