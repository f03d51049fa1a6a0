//! Why a handler ends early.

use crate::prelude::*;
use crate::signal::delivery::Fatal;

/// The call's result as the kernel returns it, which may be an error too.
pub type Outcome = Result<i64, CallError>;

#[derive(Clone, Copy)]
pub enum CallError {
    /// The call fails with this.
    Errno(Errno),
    /// The thread must pause for a hand-over. If it `restarts`, it then makes the call again.
    Pause { restarts: bool },
    /// A follower has come to a call before the core could stop it. It must first take the leader's signal.
    Interrupt { restarts: bool },
    /// The process must end as by the default action of this signal.
    Fatal(u32),
}

impl From<Errno> for CallError {
    fn from(error: Errno) -> Self {
        Self::Errno(error)
    }
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        Self::Errno(fault.into())
    }
}

impl From<Fatal> for CallError {
    fn from(Fatal(signal): Fatal) -> Self {
        Self::Fatal(signal)
    }
}

/// Or else the thread stands before an instruction that has trapped, and will trap again.
pub(super) fn is_system_call(call: &Call) -> bool {
    ![Call::FAULT, Call::COUNTER].contains(&call.line)
}
