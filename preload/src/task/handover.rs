//! What a process and its threads keep so that the leader's role can be handed over.

use mvx_abi::control::Settings;
use mvx_abi::handover::PidAlias;

use crate::arch::signal::SignalInfo;
use crate::prelude::*;
use crate::sys::{self, Lock};

#[derive(Default)]
pub struct RoleState {
    /// The variant's number, which is 0 while it leads.
    variant: AtomicU32,
    alias: AtomicU64,
    pub paused: Lock<PausedThreads>,
    /// Counts down the threads that have yet to give up their pending signals.
    pub with_signals: AtomicU32,
    /// Signals on their way from the old leader's threads to the new one's.
    pub signals: Lock<Vec<PendingSignal>>,
    pub timers: Lock<Vec<PosixTimer>>,
    /// A socket may have a timeout of its own, which would start again with an interrupted call.
    pub has_socket_timeouts: AtomicBool,
}

impl RoleState {
    pub fn new(settings: &Settings) -> Self {
        let role = Self::default();
        role.set(settings.variant, settings.pid_alias);
        role
    }

    pub fn set(&self, variant: u32, alias: PidAlias) {
        self.variant.store(variant, Relaxed);
        self.alias.store(bytemuck::cast(alias), Relaxed);
    }

    #[inline]
    pub fn variant(&self) -> u32 {
        self.variant.load(Relaxed)
    }

    #[inline]
    pub fn alias(&self) -> PidAlias {
        bytemuck::cast(self.alias.load(Relaxed))
    }

    /// The id by which the program knows the process with the real id `pid`.
    #[inline]
    pub fn known_pid(&self, pid: u32) -> u32 {
        if pid == self.alias().real { self.alias().known } else { pid }
    }

    /// Whether this is the process whose id the program knows, and so the one that others send its signals to.
    pub fn has_known_pid(&self) -> bool {
        self.alias().known == sys::real_pid()
    }
}

/// The leader's threads that have paused so far.
#[derive(Default)]
pub struct PausedThreads {
    pub count: u32,
    /// The id of the first, or 0.
    pub first: u32,
    /// All have paused, so it is too late to give up.
    pub is_complete: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PendingSignal {
    /// The thread that had it, by the id that the program knows.
    pub tid: u32,
    pub is_for_thread: u32,
    pub info: SignalInfo,
}

/// The kernel's `sigevent`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SignalEvent {
    pub value: usize,
    pub signal: u32,
    pub kind: u32,
    pub thread: u32,
    pub rest: [u32; 13 - size_of::<usize>() / 4],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PosixTimer {
    pub id: u32,
    pub clock: u32,
    /// With the thread's id that the program knows.
    pub event: SignalEvent,
    pub setting: sys::TimerSetting,
}

#[derive(Default)]
pub struct PauseState {
    pub is_paused: AtomicBool,
    /// What the thread is blocked in, and whether a pause has interrupted that.
    pub wait: AtomicU32,
    /// When the wait began that a pause has interrupted, or 0.
    pub waiting_since: AtomicU64,
}
