//! Signals. The program's handlers, masks and alternate stacks exist only in the shim, and alike in every variant.
//!
//! The kernel knows one handler, the shim's. In the leader it keeps a signal until the next checked call; there it is
//! logged, and every variant builds the frame for the program's handler.

mod delivery;
mod handler;
pub mod state;
pub mod values;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::general::*;

pub use delivery::{deliver_all, die_of, fault, interrupt, interrupt_call};
pub use handler::{Inbox, Nudge, take_over};

pub const fn bit(signal: u32) -> u64 {
    1 << ((signal.wrapping_sub(1)) & 63)
}

/// The shim needs these itself, so the kernel never has them blocked, ignored or left to their default.
pub const RESERVED: u64 = bit(SIGSEGV) | bit(SIGBUS) | bit(SIGILL) | bit(SIGFPE) | bit(SIGTRAP) | bit(SIGSYS);
const UNBLOCKABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
pub const DEFAULT: u64 = 0;
pub const IGNORE: u64 = 1;

/// The kernel's `sigaction`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: u64,
}

impl Action {
    fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    fn is_handler(&self) -> bool {
        self.handler > IGNORE
    }
}

#[derive(Clone)]
pub struct Dispositions([Action; 64]);

impl Default for Dispositions {
    fn default() -> Self {
        Self([Action::default(); 64])
    }
}

impl Dispositions {
    pub fn of(&mut self, signal: u32) -> &mut Action {
        &mut self.0[signal.wrapping_sub(1) as usize % 64]
    }

    pub fn ignored(&self) -> u64 {
        (1..).zip(&self.0).filter(|(_, action)| action.handler == IGNORE).map(|(signal, _)| bit(signal)).sum()
    }
}

/// The kernel's `stack_t`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Stack {
    base: u64,
    flags: u32,
    padding: u32,
    size: u64,
}

/// The kernel's `siginfo`, with the fields that a sent or timed signal has.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SignalInfo {
    signal: u32,
    error: i32,
    code: i32,
    padding: u32,
    /// For a timer, its id.
    sender: u32,
    user: u32,
    value: u64,
    rest: [u64; 12],
}

impl SignalInfo {
    pub fn signal(&self) -> u32 {
        self.signal
    }
}

#[derive(Clone, Copy, Default)]
pub struct ThreadSignals {
    pub mask: u64,
    /// The mask that the call in progress waited with.
    pub waiting_mask: Option<u64>,
    pub stack: Stack,
    /// The kernel's mask is not the program's at the moment.
    pub is_mask_stale: bool,
}
