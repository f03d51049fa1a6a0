//! The one handler that the kernel knows. It runs on a stack of the shim's, and returns at once.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use bytemuck::Zeroable;
use linux_raw_sys::errno::ENOSYS;
use linux_raw_sys::general::*;
use mvx_abi::control::OWN_SIGNAL;
use mvx_abi::gate::TRAPPED_CODE;
use mvx_abi::generated::numbers;

use super::layout::{NativeAction, NativeInfo};
use super::{Action, RESERVED, SignalInfo, bit};
use crate::arch::{self, Entry, Interrupted};
use crate::control::{self, OrFail};
use crate::exchange::Ticker;
use crate::guard::keys;
use crate::sys::{self, Errno, address_of, address_of_mut};
use crate::thread::Block;

/// What the handler leaves for its thread.
pub struct Inbox {
    /// Written by the handler only while `is_full` is false, and read by the thread only while it is true.
    signal: UnsafeCell<SignalInfo>,
    is_full: AtomicBool,
    /// Reserved signals that were sent while blocked, which the kernel cannot keep for us.
    pub deferred: AtomicU64,
    /// The core's signal has come too late to stop the program's code, and may have ended a call.
    pub was_stopped_in_shim: AtomicBool,
    fault: UnsafeCell<SignalInfo>,
}

impl Default for Inbox {
    fn default() -> Self {
        let empty = || UnsafeCell::new(SignalInfo::zeroed());
        Self {
            signal: empty(),
            is_full: false.into(),
            deferred: 0.into(),
            was_stopped_in_shim: false.into(),
            fault: empty(),
        }
    }
}

impl Inbox {
    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_full.load(Acquire)
    }

    pub(super) fn take(&self) -> Option<SignalInfo> {
        // SAFETY: the handler leaves a full inbox alone.
        let info = self.is_full().then(|| unsafe { *self.signal.get() })?;
        self.is_full.store(false, Release);
        Some(info)
    }

    /// Takes a reserved signal of `set`, which the kernel cannot keep pending for a thread that waits for it.
    pub(super) fn take_reserved(&self, set: u64, sender: u32) -> Option<SignalInfo> {
        // SAFETY: the handler leaves a full inbox alone.
        let waiting = self.is_full().then(|| unsafe { (*self.signal.get()).signal });
        if waiting.is_some_and(|signal| set & RESERVED & bit(signal) != 0) {
            return self.take();
        }
        self.undefer(set, sender)
    }

    pub(super) fn undefer(&self, set: u64, sender: u32) -> Option<SignalInfo> {
        let signal = (1..=64).find(|signal| self.deferred.load(Relaxed) & set & bit(*signal) != 0)?;
        self.deferred.fetch_and(!bit(signal), Relaxed);
        Some(SignalInfo { signal, sender, ..Zeroable::zeroed() })
    }

    pub(super) fn fault(&self) -> SignalInfo {
        // SAFETY: written only when the program faults, and the thread is in the shim now.
        unsafe { *self.fault.get() }
    }
}

pub(super) const NUDGE: u64 = u32::from_be_bytes(*b"nudg") as u64;

pub extern "C" fn handle(signal: u32, info: &NativeInfo, interrupted: &mut Interrupted) {
    // The kernel has closed the key, and puts the interrupted code's rights back on the way out.
    keys::open();
    let (block, info) = (arch::current_block(), &SignalInfo::from_native(*info));
    if RESERVED & bit(signal) != 0 && info.code > 0 || signal == SIGSYS && info.code == TRAPPED_CODE {
        raised_by_instruction(block, info, interrupted);
    } else if signal == OWN_SIGNAL && info.code == SI_TIMER && info.value == NUDGE {
        interrupted.abandon_call(false);
    } else if signal == OWN_SIGNAL && info.code == SI_TIMER && info.value == Ticker::VALUE {
        tick(block, interrupted);
    } else if signal == OWN_SIGNAL && info.code == SI_TKILL && info.sender == block.process.settings.core_pid {
        if !enter_shim(block, interrupted) {
            block.inbox.was_stopped_in_shim.store(true, Relaxed);
        }
    } else if block.process.leads() && block.process.fatal.is_caught(signal) {
        block.process.fatal.arrive(signal);
        // Any other thread than the one with the queue needs the turn, and will not get it.
        tick(block, interrupted);
    } else if block.process.leads() {
        // The rest stay with the kernel until this one is delivered.
        interrupted.block((block.process.handled.load(Relaxed) | bit(signal)) & !RESERVED);
        if block.inbox.is_full() {
            return requeue(block, info);
        }
        // SAFETY: the inbox is empty, so the thread does not read it.
        unsafe { *block.inbox.signal.get() = *info };
        block.inbox.is_full.store(true, Release);
        block.interrupt.store(true, Relaxed);
        block.status.signalled.store(block.tid.load(Relaxed), Relaxed);
        interrupted.abandon_call(true);
    } else {
        crate::handover::forward(block, info);
    }
}

/// Sends a thread that runs the program's code into the shim. Returns false for one that is there already.
fn enter_shim(block: &Block, interrupted: &mut Interrupted) -> bool {
    let is_in_program = !block.holds_stack(interrupted.stack_pointer()) && !interrupted.is_in_entry_code();
    if is_in_program {
        // SAFETY: the thread is outside the shim, which is the only other user of its context.
        interrupted.divert(unsafe { &mut *block.context.get() }, Entry::Interrupt);
    }
    is_in_program
}

/// It is time for the thread's held output to leave.
fn tick(block: &Block, interrupted: &mut Interrupted) {
    let was_in_program = enter_shim(block, interrupted);
    block.ticker.note(was_in_program);
    if !was_in_program {
        interrupted.abandon_call(false);
    }
}

fn raised_by_instruction(block: &Block, info: &SignalInfo, interrupted: &mut Interrupted) {
    if interrupted.fail_probe() {
        return;
    }
    let call = interrupted.trapped_call(info);
    if call.is_none() && info.code == TRAPPED_CODE {
        // Another signal has taken the thread away from its call, which it will make again.
        return;
    }
    if block.holds_stack(interrupted.stack_pointer()) {
        if call.is_some() {
            // The real vDSO has fallen back on a call.
            return interrupted.set_result(sys::error(ENOSYS));
        }
        let offset = interrupted.instruction().wrapping_sub(crate::libraries::shim_base());
        control::fail(format_args!("the shim got signal {} at its offset {offset:#x}", info.signal));
    }
    // SAFETY: the thread is outside the shim, which is the only other user of these.
    unsafe {
        *block.inbox.fault.get() = *info;
        interrupted.divert(&mut *block.context.get(), call.unwrap_or(Entry::Fault));
    }
}

/// Makes a signal that cannot be delivered now pending again.
pub(super) fn requeue(block: &Block, info: &SignalInfo) {
    if RESERVED & bit(info.signal) != 0 {
        block.inbox.deferred.fetch_or(bit(info.signal), Relaxed);
    } else {
        let native = info.native();
        let arguments = [sys::real_pid().into(), sys::real_tid().into(), info.signal.into(), address_of(&native)];
        // SAFETY: the kernel only reads the description.
        let _ = unsafe { sys::call(numbers::rt_tgsigqueueinfo, arguments) };
    }
}

/// Sets what the kernel does with `signal`, and returns what it did before.
pub(super) fn set_real(signal: u32, action: Option<&Action>) -> Result<Action, Errno> {
    let (new, mut old) = (action.map(Action::native), NativeAction::default());
    // SAFETY: the kernel reads one action and fills the other.
    unsafe {
        sys::call(
            numbers::rt_sigaction,
            [signal.into(), new.as_ref().map_or(0, address_of), address_of_mut(&mut old), 8],
        )
    }?;
    Ok(Action::from_native(old))
}

/// Makes the kernel treat `signal` as the program's `action` needs it.
pub fn install(signal: u32, action: &Action) -> Result<Action, Errno> {
    let for_children = action.flags & u64::from(SA_NOCLDSTOP | SA_NOCLDWAIT);
    // With SA_RESTART the kernel steps back to a call that may be restarted, which shows the handler that it may.
    let shims = Action {
        handler: arch::signal_entry as *const () as u64,
        flags: u64::from(SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_RESTORER) | for_children,
        restorer: arch::mvx_signal_return as *const () as u64,
        mask: !0,
    };
    let plain = Action { handler: action.handler, flags: for_children, ..Action::default() };
    set_real(signal, Some(if action.is_handler() || RESERVED & bit(signal) != 0 { &shims } else { &plain }))
}

/// Installs the handler for the reserved signals, and returns which signals the process started with ignored.
pub fn take_over(leads: bool, is_emulated: bool) -> u64 {
    if !leads && is_emulated {
        // Nobody waits for the children that a follower keeps for itself.
        let _ = set_real(SIGCHLD, Some(&Action { handler: super::IGNORE, ..Action::default() }));
    }
    let before = |signal: u32| match RESERVED & bit(signal) {
        0 if leads => set_real(signal, None).unwrap_or_default(),
        0 => Action::default(),
        _ => install(signal, &Action::default()).or_fail("install the signal handler"),
    };
    (1..=64).filter(|signal| before(*signal).handler == super::IGNORE).map(bit).sum()
}

/// A timer that keeps interrupting the calling thread, until it is dropped.
pub struct Nudge(#[expect(dead_code, reason = "runs until it is dropped")] sys::Timer);

impl Nudge {
    pub fn start() -> Result<Self, Errno> {
        let timer = sys::Timer::new(OWN_SIGNAL, NUDGE)?;
        timer.repeat(core::time::Duration::from_micros(100)).map(|()| Self(timer))
    }
}
