//! The calls that read and change the program's view of its signals.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::errno::{EINVAL, ENOMEM, EPERM};
use linux_raw_sys::general::*;
use mvx_abi::Call;
use mvx_abi::table::positions;

use super::layout::NativeAction;
use super::{Action, RESERVED, Stack, UNBLOCKABLE, bit, die_of, fatal, handler};
use crate::arch;
use crate::memory::ProgramMemory;
use crate::sys::{self, Errno};
use crate::thread::Thread;

/// The kernel drops any other, which is how a program learns what is supported.
const KNOWN_FLAGS: u32 = SA_NOCLDSTOP
    | SA_NOCLDWAIT
    | SA_SIGINFO
    | SA_ONSTACK
    | SA_RESTART
    | SA_NODEFER
    | SA_RESETHAND
    | SA_RESTORER
    | SA_EXPOSE_TAGBITS;

pub fn set_action(thread: &Thread, signal: u32, action: Action) {
    let process = thread.process;
    *process.dispositions.lock().of(signal) = action;
    if action.is_handler() {
        process.handled.fetch_or(bit(signal), Relaxed);
    } else {
        process.handled.fetch_and(!bit(signal), Relaxed);
    }
    if thread.leads {
        fatal::install(process, signal, &action);
    }
}

pub fn action(thread: &mut Thread, call: &Call) -> Result<u64, Errno> {
    let [signal, new, old, size, ..] = call.arguments;
    let (signal, new) = (signal as u32, ProgramMemory.get_optional(new)?.map(Action::from_native));
    if size != 8 || !(1..=64).contains(&signal) || new.is_some() && UNBLOCKABLE & bit(signal) != 0 {
        return Err(Errno(EINVAL));
    }
    let before = *thread.process.dispositions.lock().of(signal);
    if let Some(new) = new {
        set_action(
            thread,
            signal,
            Action { flags: new.flags & u64::from(KNOWN_FLAGS), mask: new.mask & !UNBLOCKABLE, ..new },
        );
    }
    ProgramMemory.put_optional(old, &before.native())?;
    Ok(0)
}

/// Only some architectures' libc says where a handler returns to, so that is left out of the comparison.
pub fn comparable_action(thread: &mut Thread, call: &Call) -> Call {
    let mut comparable = *call;
    if let Ok(Some(mut action)) = ProgramMemory.get_optional::<NativeAction>(call.arguments[1]) {
        action.flags &= !(SA_RESTORER as usize);
        comparable.arguments[1] = thread.scratch.value(&action).unwrap_or(call.arguments[1]);
    }
    comparable
}

pub fn set_mask(thread: &mut Thread, mask: u64) {
    thread.signals.is_mask_stale |= mask & !UNBLOCKABLE != thread.signals.mask;
    thread.signals.mask = mask & !UNBLOCKABLE;
}

fn wanted_mask(before: u64, &Call { arguments: [how, new, _, size, ..], .. }: &Call) -> Result<u64, Errno> {
    if size != 8 {
        return Err(Errno(EINVAL));
    }
    match (ProgramMemory.get_optional::<u64>(new)?, how as u32) {
        (None, _) => Ok(before),
        (Some(set), SIG_BLOCK) => Ok(before | set),
        (Some(set), SIG_UNBLOCK) => Ok(before & !set),
        (Some(set), SIG_SETMASK) => Ok(set),
        _ => Err(Errno(EINVAL)),
    }
}

pub fn mask(thread: &mut Thread, call: &Call) -> Result<u64, Errno> {
    let before = thread.signals.mask;
    set_mask(thread, wanted_mask(before, call)?);
    ProgramMemory.put_optional(call.arguments[2], &before)?;
    Ok(0)
}

/// Signals are delivered only at checked calls. So a change of the mask needs none, unless it lets in a signal that
/// was blocked at the last.
pub fn mask_locally(thread: &mut Thread, call: &Call) -> Option<i64> {
    // More than any start-up makes in a row. A thread that makes no other call must still let the others run.
    const MOST_IN_A_ROW: u32 = 256;
    thread.signals.local_changes += 1;
    let wanted =
        wanted_mask(thread.signals.mask, call).ok().filter(|_| thread.signals.local_changes <= MOST_IN_A_ROW)?;
    let result = (thread.signals.checked_mask & !wanted == 0).then(|| sys::raw(mask(thread, call)))?;
    if thread.leads && core::mem::take(&mut thread.signals.is_mask_stale) {
        sys::set_mask(!RESERVED);
        // One that waits may be blocked now. If it is not, it comes again.
        if let Some(info) = thread.block.inbox.take() {
            thread.block.interrupt.store(false, Relaxed);
            thread.block.status.signalled.store(0, Relaxed);
            handler::requeue(thread.block, &info);
        }
        sys::set_mask(thread.signals.mask & !RESERVED);
    }
    Some(result)
}

/// Keeps the kernel from handing the leader any more signals until the call is finished.
pub fn hold_back(thread: &mut Thread) {
    if thread.leads {
        sys::set_mask(!RESERVED);
        thread.signals.is_mask_stale = true;
    }
}

/// Remembers the mask with which `call` will wait: a handler that ends the wait starts with it.
#[inline]
pub fn note_waiting_mask(thread: &mut Thread, call: &Call) {
    for position in positions(call.spec.masks) {
        thread.signals.waiting_mask = ProgramMemory.get_optional(call.arguments[position]).ok().flatten();
    }
}

/// `rt_sigreturn`, which has no result of its own.
pub fn end_handler(thread: &mut Thread, call: &Call) {
    thread.check(call, call.spec.class);
    thread.leave(call, 0);
    let Ok((mask, stack)) = arch::pop_signal_frame(thread.context()) else { die_of(thread, SIGSEGV) };
    set_mask(thread, mask);
    let _ = set_stack(thread, stack);
    thread.finish(None);
}

impl Stack {
    pub(super) fn holds(&self, pointer: u64) -> bool {
        self.flags & SS_AUTODISARM == 0 && pointer > self.base && pointer - self.base <= self.size
    }

    pub(super) fn as_seen_from(&self, pointer: u64) -> Self {
        let state = if self.size == 0 { SS_DISABLE } else { SS_ONSTACK * u32::from(self.holds(pointer)) };
        Self { flags: self.flags | state, ..*self }
    }
}

fn set_stack(thread: &mut Thread, new: Stack) -> Result<(), Errno> {
    let pointer = thread.context().stack_pointer();
    if thread.signals.stack.holds(pointer) {
        return Err(Errno(EPERM));
    }
    let kept = Stack { flags: new.flags & SS_AUTODISARM, ..new };
    thread.signals.stack = match new.flags & !SS_AUTODISARM {
        SS_DISABLE => Stack { base: 0, size: 0, ..kept },
        0 | SS_ONSTACK if new.size < MINSIGSTKSZ.into() => return Err(Errno(ENOMEM)),
        0 | SS_ONSTACK => kept,
        _ => return Err(Errno(EINVAL)),
    };
    Ok(())
}

pub fn stack(thread: &mut Thread, call: &Call) -> Result<u64, Errno> {
    let pointer = thread.context().stack_pointer();
    let before = thread.signals.stack.as_seen_from(pointer);
    if let Some(new) = ProgramMemory.get_optional(call.arguments[0])? {
        set_stack(thread, Stack::from_native(new))?;
    }
    ProgramMemory.put_optional(call.arguments[1], &before.native())?;
    Ok(0)
}
