//! The outcome of one step from a function to its caller.

use crate::Registers;

pub enum Step {
    Caller(Registers),
    /// The frame is a signal's, so the registers are at any instruction rather than after a call.
    Interrupted(Registers),
    /// The thread began here.
    Start,
    NoInformation,
    /// The information points beyond the copy of the stack, or at a register whose value is lost.
    Unreadable,
}
