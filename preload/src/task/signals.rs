//! A process's signal actions, and what the shim's handler leaves for a thread.

use mvx_state::signals::{bit, signals_in};

use crate::arch::signal::{Action, IGNORE, SignalInfo};
use crate::prelude::*;
use crate::sys::Lock;

/// The program's own, which the kernel never sees.
#[derive(Default)]
pub struct SignalActions {
    shared: Arc<Dispositions>,
    /// `HAS_QUEUE`, and the first signal that has come whose default action would end the process.
    pub fatal: AtomicU32,
}

impl core::ops::Deref for SignalActions {
    type Target = Dispositions;

    fn deref(&self) -> &Dispositions {
        &self.shared
    }
}

/// What `CLONE_SIGHAND` shares.
pub struct Dispositions {
    pub actions: Lock<[Action; 64]>,
    /// The signals that have a handler.
    pub handled: AtomicU64,
    /// From the first held output on, the leader catches the signals whose default action would end it.
    pub catches_fatal: AtomicBool,
    pub caught_fatal: AtomicU64,
}

/// A thread holds output, and so a fatal signal must wait.
pub const HAS_QUEUE: u32 = 1 << 31;

impl Default for Dispositions {
    fn default() -> Self {
        let actions = Lock::new([Action::default(); 64]);
        Self { actions, handled: 0.into(), catches_fatal: false.into(), caught_fatal: 0.into() }
    }
}

impl SignalActions {
    pub fn of(&self, signal: u32) -> Action {
        self.actions.lock()[signal.wrapping_sub(1) as usize % 64]
    }

    pub fn set(&self, signal: u32, action: Action) {
        self.actions.lock()[signal.wrapping_sub(1) as usize % 64] = action;
        let own = bit(signal) * u64::from(action.is_handler());
        let _ = self.handled.try_update(Relaxed, Relaxed, |handled| Some(handled & !bit(signal) | own));
    }

    pub fn ignored(&self) -> u64 {
        (1..).zip(&*self.actions.lock()).filter(|(_, action)| action.handler == IGNORE).map(|(it, _)| bit(it)).sum()
    }

    pub fn fork(&self, is_shared: bool) -> Self {
        let copy = || Dispositions {
            actions: self.actions.clone(),
            handled: self.handled.load(Relaxed).into(),
            catches_fatal: self.catches_fatal.load(Relaxed).into(),
            caught_fatal: self.caught_fatal.load(Relaxed).into(),
        };
        Self { shared: if is_shared { self.shared.clone() } else { Arc::new(copy()) }, fatal: 0.into() }
    }
}

/// Shared only between a thread and its own signal handler.
#[derive(Default)]
pub struct Inbox {
    /// Written by the handler only while `is_full` is false, and read by the thread only while it is true.
    signal: SignalCell,
    is_full: AtomicBool,
    /// Reserved signals that were sent while blocked, which the kernel cannot keep pending.
    pub deferred: AtomicU64,
    /// A signal of mvx's own has come too late to stop the program's code, and may have ended a call.
    pub was_stopped_in_shim: AtomicBool,
    /// Of the instruction that has just faulted.
    pub fault: SignalCell,
    /// The address of the last fault that another thread may have resolved.
    pub retried_fault: AtomicU64,
}

#[derive(Default)]
pub struct SignalCell([AtomicU64; 16]);

impl SignalCell {
    pub fn get(&self) -> SignalInfo {
        bytemuck::cast(self.0.each_ref().map(|word| word.load(Relaxed)))
    }

    pub fn set(&self, info: &SignalInfo) {
        self.0.iter().zip(bytemuck::cast::<_, [u64; 16]>(*info)).for_each(|(place, word)| place.store(word, Relaxed));
    }
}

impl Inbox {
    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_full.load(Acquire)
    }

    /// For the handler, once it has found the inbox empty.
    pub fn put(&self, info: &SignalInfo) {
        self.signal.set(info);
        self.is_full.store(true, Release);
    }

    /// Takes the signal if it is one of `set`.
    pub fn take(&self, set: u64) -> Option<SignalInfo> {
        let info = self.is_full().then(|| self.signal.get()).filter(|info| set & bit(info.signal) != 0)?;
        self.is_full.store(false, Release);
        Some(info)
    }

    pub fn take_deferred(&self, set: u64, sender: u32) -> Option<SignalInfo> {
        let signal = signals_in(self.deferred.load(Relaxed) & set).next()?;
        self.deferred.fetch_and(!bit(signal), Relaxed);
        Some(SignalInfo { signal, sender, ..SignalInfo::default() })
    }
}
