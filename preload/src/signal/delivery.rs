//! Which signal is due in the leader, and how any variant enters the program's handler.
//!
//! A signal that arrives between calls interrupts the next only if that would block. The program may just have tested its
//! handler's flag, so it must not sleep; and a call that would not block must not fail.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::*;
use mvx_state::signals::{AltStack, RESERVED, SignalMask, bit};

use super::handler::requeue;
use super::{actions, values};
use crate::arch::signal::{Action, DEFAULT, IGNORE, SignalInfo};
use crate::arch::{self, Context, uaccess};
use crate::sys;
use crate::task::{Thread, ThreadSignals};

/// The process must end as by the default action of this signal, one of `RESERVED`.
pub struct Fatal(pub u32);

/// In the leader: whether `next_due` has anything to do.
#[inline]
pub fn may_be_due(thread: &Thread, mask: &SignalMask, blocked: u64) -> bool {
    mask.is_stale || thread.inbox.is_full() || thread.inbox.deferred.load(Relaxed) & !blocked != 0
}

/// In the leader: the next signal that is not `blocked`, and that has a handler.
pub fn next_due(thread: &Thread, mask: &mut SignalMask, blocked: u64) -> Result<Option<SignalInfo>, Fatal> {
    let (process, inbox) = (thread.process(), &thread.inbox);
    while may_be_due(thread, mask, blocked) {
        thread.area.interrupt.store(false, Relaxed);
        let Some(info) = inbox.take(!0).or_else(|| inbox.take_deferred(!blocked, process.pid.load(Relaxed))) else {
            mask.is_stale = false;
            // This may let the next signal in.
            thread.set_kernel_mask(mask.get());
            continue;
        };
        let info = values::with_known_sender(process, info);
        let _ = thread.log().status().signalled.compare_exchange(thread.tid(), 0, Relaxed, Relaxed);
        mask.is_stale = true;
        match process.signals.of(info.signal).handler {
            _ if blocked & bit(info.signal) != 0 => requeue(thread, &info),
            IGNORE => {}
            DEFAULT if RESERVED & bit(info.signal) != 0 => return Err(Fatal(info.signal)),
            DEFAULT => requeue(thread, &info),
            _ => return Ok(Some(info)),
        }
    }
    Ok(None)
}

/// Keeps the kernel from handing the leader any more signals until the call is finished. Returns whether one waits.
pub fn hold_back(thread: &Thread, mask: &mut SignalMask) -> bool {
    if thread.leads() {
        sys::set_mask(!RESERVED);
        mask.is_stale = true;
    }
    thread.inbox.is_full()
}

/// `blocked` is the mask to which the handler's own is added.
pub fn enter_handler(
    thread: &Thread,
    signals: &mut ThreadSignals,
    context: &mut Context,
    (action, info): (&Action, &SignalInfo),
    blocked: u64,
) -> Result<(), Fatal> {
    /// This much below the stack pointer is checked first, so that no frame is written into the arena.
    const FRAME_ROOM: u64 = 4096;
    let (stack, pointer) = (signals.stack, context.stack_pointer());
    let uses_alt_stack = action.has(SA_ONSTACK) && stack.size != 0 && !stack.holds(pointer);
    let saved =
        (uses_alt_stack.then(|| stack.base.wrapping_add(stack.size)), stack.as_seen_from(pointer), signals.mask.get());
    let avoids_arena = uaccess::check_range(saved.0.unwrap_or(pointer).saturating_sub(FRAME_ROOM), FRAME_ROOM).is_ok();
    if !avoids_arena || arch::push_signal_frame(context, (action, info), saved).is_err() {
        return if info.signal == SIGSEGV { Err(Fatal(SIGSEGV)) } else { force_segv(thread, signals, context) };
    }
    if stack.flags & SS_AUTODISARM != 0 {
        signals.stack = AltStack::default();
    }
    signals.mask.set(blocked | action.mask | if action.has(SA_NODEFER) { 0 } else { bit(info.signal) });
    signals.mask.is_stale = true;
    if action.has(SA_RESETHAND) {
        actions::set(thread, info.signal, Action { handler: DEFAULT, ..*action });
    }
    Ok(())
}

/// As the kernel does for a frame that it cannot write or read. The handler of `SIGSEGV` may have a stack of its own.
pub fn force_segv(thread: &Thread, signals: &mut ThreadSignals, context: &mut Context) -> Result<(), Fatal> {
    let (action, blocked) = (thread.process().signals.of(SIGSEGV), signals.mask.get());
    if !action.is_handler() || blocked & bit(SIGSEGV) != 0 {
        return Err(Fatal(SIGSEGV));
    }
    let info = SignalInfo { signal: SIGSEGV, code: SI_KERNEL as i32, ..SignalInfo::default() };
    enter_handler(thread, signals, context, (&action, &info), blocked)
}
