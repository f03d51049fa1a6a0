//! Signals. The program's handlers, masks and alternate stacks exist only in the shim, and alike in every variant.
//!
//! The kernel knows one handler, the shim's. In the leader it keeps a signal until the next checked call; there it is
//! logged, and every variant builds the frame for the program's handler.

mod delivery;
pub mod fatal;
mod handler;
mod layout;
pub mod state;
pub mod transfer;
pub mod values;

use linux_raw_sys::general::*;

pub use delivery::{deliver_all, die_of, fault, force, interrupt, interrupt_call};
pub use handler::{Inbox, Nudge, handle, take_over};
pub use layout::{Action, SignalInfo, Stack};

pub const fn bit(signal: u32) -> u64 {
    1 << ((signal.wrapping_sub(1)) & 63)
}

/// The shim needs these itself, so the kernel never has them blocked, ignored or left to their default.
pub const RESERVED: u64 = bit(SIGSEGV) | bit(SIGBUS) | bit(SIGILL) | bit(SIGFPE) | bit(SIGTRAP) | bit(SIGSYS);
const UNBLOCKABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
pub const DEFAULT: u64 = 0;
pub const IGNORE: u64 = 1;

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

#[derive(Clone, Copy, Default)]
pub struct ThreadSignals {
    pub mask: u64,
    /// The mask that the call in progress waited with.
    pub waiting_mask: Option<u64>,
    /// The mask when the last checked call ended.
    pub checked_mask: u64,
    /// How many changes of the mask have stayed local since then.
    pub local_changes: u32,
    /// Has set the handler of `SIGILL` for itself since that call.
    pub is_probing: bool,
    pub stack: Stack,
    /// The kernel's mask is not the program's at the moment.
    pub is_mask_stale: bool,
}
