//! A thread's signal mask and alternate stack. They exist only in the shim, and alike in every variant.

use linux_raw_sys::errno::{EINVAL, ENOMEM, EPERM};
use linux_raw_sys::general::*;

pub const fn bit(signal: u32) -> u64 {
    1 << ((signal.wrapping_sub(1)) & 63)
}

pub fn signals_in(set: u64) -> impl Iterator<Item = u32> {
    (1..=64).filter(move |signal| set & bit(*signal) != 0)
}

/// The shim needs these itself, so the kernel never has them blocked, ignored or left to their default.
pub const RESERVED: u64 = bit(SIGSEGV) | bit(SIGBUS) | bit(SIGILL) | bit(SIGFPE) | bit(SIGTRAP) | bit(SIGSYS);
pub const UNBLOCKABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
/// The kernel treats these as the program asks.
pub const ORDINARY: u64 = !(RESERVED | UNBLOCKABLE);

#[derive(Clone, Copy, Default)]
pub struct SignalMask {
    current: u64,
    /// The mask when the last checked call ended.
    checked: u64,
    /// How many changes have been made without a checked call since then.
    local_changes: u32,
    /// The mask with which the call in progress waits, as `ppoll` does.
    pub waiting: Option<u64>,
    /// The kernel's mask is not the program's at the moment.
    pub is_stale: bool,
}

impl SignalMask {
    #[inline]
    pub fn get(&self) -> u64 {
        self.current
    }

    pub fn set(&mut self, mask: u64) {
        self.is_stale |= mask & !UNBLOCKABLE != self.current;
        self.current = mask & !UNBLOCKABLE;
    }

    /// What `sigprocmask` would make it. `None` for an invalid `how`.
    pub fn changed(&self, how: u32, set: Option<u64>) -> Option<u64> {
        match (set, how) {
            (None, _) => Some(self.current),
            (Some(set), SIG_BLOCK) => Some(self.current | set),
            (Some(set), SIG_UNBLOCK) => Some(self.current & !set),
            (Some(set), SIG_SETMASK) => Some(set),
            _ => None,
        }
    }

    /// Signals are delivered only at checked calls. So a change needs none, unless it lets in a signal that was
    /// blocked at the last.
    pub fn count_local_change(&mut self, wanted: u64) -> bool {
        // More than any start-up makes in a row. A thread that makes no other call must still let the others run.
        const MOST_IN_A_ROW: u32 = 256;
        self.local_changes += 1;
        self.local_changes <= MOST_IN_A_ROW && self.checked & !wanted == 0
    }

    #[inline]
    pub fn end_checked_call(&mut self) {
        (self.checked, self.local_changes) = (self.current, 0);
    }
}

/// What `sigaltstack` sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AltStack {
    pub base: u64,
    pub flags: u32,
    pub size: u64,
}

impl AltStack {
    /// The kernel's `stack_t`.
    pub fn native(self) -> [usize; 3] {
        [self.base as usize, self.flags as usize, self.size as usize]
    }

    pub fn from_native([base, flags, size]: [usize; 3]) -> Self {
        Self { base: base as u64, flags: flags as u32, size: size as u64 }
    }

    pub fn holds(&self, pointer: u64) -> bool {
        self.flags & SS_AUTODISARM == 0 && pointer > self.base && pointer - self.base <= self.size
    }

    /// As `sigaltstack` reports it to a thread with this stack pointer.
    pub fn as_seen_from(&self, pointer: u64) -> Self {
        let state = if self.size == 0 { SS_DISABLE } else { SS_ONSTACK * u32::from(self.holds(pointer)) };
        Self { flags: self.flags | state, ..*self }
    }

    /// Fails with the error of `sigaltstack`.
    pub fn set(&mut self, new: Self, pointer: u64) -> Result<(), u32> {
        let kept = Self { flags: new.flags & SS_AUTODISARM, ..new };
        *self = match new.flags & !SS_AUTODISARM {
            _ if self.holds(pointer) => return Err(EPERM),
            SS_DISABLE => Self { base: 0, size: 0, ..kept },
            0 | SS_ONSTACK if new.size < MINSIGSTKSZ.into() => return Err(ENOMEM),
            0 | SS_ONSTACK => kept,
            _ => return Err(EINVAL),
        };
        Ok(())
    }
}
