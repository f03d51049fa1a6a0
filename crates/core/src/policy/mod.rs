//! Decides what to do about a divergence, a crash, a timeout or a lost follower.
//!
//! It is one state machine: `StateMachine::step` takes an event and the situation, and returns actions. It does no
//! I/O and reads no clock. The supervisor observes the variants for it, and carries its actions out.

mod action;
mod backoff;
mod containment;
mod event;
mod handover;
mod machine;
#[cfg(test)]
mod tests;
mod vote;
mod watchdog;

pub use action::PolicyAction;
pub use backoff::Backoff;
pub use event::{
    Cause, Fault, Finding, FollowerProgress, LeaderSample, LogSample, PolicyEvent, Situation, SoleLog, Stall, Stalled,
    Standing,
};
pub use machine::StateMachine;
