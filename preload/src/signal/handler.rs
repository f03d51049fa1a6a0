//! The one handler that the kernel knows. It runs on a stack of the shim's, and returns at once.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;
use mvx_abi::control::OWN_SIGNAL;
use mvx_abi::gate::TRAPPED_CODE;
use mvx_abi::handover::ForwardedSignal;
use mvx_abi::request::Request;
use mvx_state::signals::{RESERVED, bit};

use super::nudge::NUDGE;
use crate::arch::signal::{NativeInfo, SignalInfo};
use crate::arch::thread_area::Entry;
use crate::arch::{self, Interrupted, uaccess};
use crate::prelude::*;
use crate::task::Thread;
use crate::task::flush_timer::TICK;
use crate::task::sampler::SAMPLE;
use crate::task::signals::HAS_QUEUE;
use crate::{monitor, paging, sys};

/// On i386 the entry code calls it by this name.
#[cfg_attr(target_arch = "x86", unsafe(no_mangle))]
pub(super) extern "C" fn mvx_handle_signal(_: u32, info: &NativeInfo, interrupted: &mut Interrupted) {
    // The kernel has closed the key, and puts the interrupted code's rights back on the way out.
    arch::pkru::swap_rights(0);
    Thread::with_current(|thread| handle(thread, &SignalInfo::from_native(*info), interrupted));
}

fn handle(
    thread: &Thread,
    info @ &SignalInfo { signal, code, sender, user, value, .. }: &SignalInfo,
    interrupted: &mut Interrupted,
) {
    let process = thread.process();
    let (leads, actions) = (process.role.variant() == 0, &process.signals);
    if (signal, code) == (SIGTRAP, TRAP_TRACE as i32) && end_step(thread, interrupted) {
        let has_stepped = enter_shim(thread, interrupted);
        thread.sampler.has_stepped.store(has_stepped, Relaxed);
        thread.sampler.has_diverted.store(has_stepped, Relaxed);
    } else if RESERVED & bit(signal) != 0 && code > 0 || signal == SIGSYS && code == TRAPPED_CODE {
        raised_by_instruction(thread, info, interrupted);
    } else if (signal, code, value) == (OWN_SIGNAL, SI_TIMER, NUDGE) {
        interrupted.abandon_call(false);
    } else if (signal, code, value) == (OWN_SIGNAL, SI_TIMER, TICK) {
        tick(thread, interrupted);
    } else if (signal, code, value) == (OWN_SIGNAL, SI_TIMER, SAMPLE) {
        if !thread.sampler.is_stepping.load(Relaxed) && enter_shim(thread, interrupted) {
            thread.sampler.has_diverted.store(true, Relaxed);
        } else {
            // Without CONFIG_POSIX_CPU_TIMERS_TASK_WORK, the timer can end a call after all.
            thread.inbox.was_stopped_in_shim.store(true, Relaxed);
        }
    } else if (signal, code, sender) == (OWN_SIGNAL, SI_TKILL, process.settings.core_pid) {
        if !enter_shim(thread, interrupted) {
            thread.inbox.was_stopped_in_shim.store(true, Relaxed);
        }
    } else if leads && actions.caught_fatal.load(SeqCst) & bit(signal) != 0 {
        let first = |state| Some(if state & !HAS_QUEUE == 0 { state | signal } else { state });
        if actions.fatal.try_update(SeqCst, SeqCst, first).is_ok_and(|state| state & HAS_QUEUE == 0) {
            sys::die_of(signal);
        }
        // The thread with the queue ends the process. Any other needs the turn, and will not get it.
        tick(thread, interrupted);
    } else if leads {
        // The rest stay with the kernel until this one is delivered.
        interrupted.block((actions.handled.load(Relaxed) | bit(signal)) & !RESERVED);
        if thread.inbox.is_full() {
            return requeue(thread, info);
        }
        thread.inbox.put(info);
        thread.area.interrupt.store(true, Relaxed);
        thread.log().status().signalled.store(thread.tid(), Relaxed);
        interrupted.abandon_call(true);
        if is_in_program(thread, interrupted) {
            // It may be in a loop that waits for the handler.
            thread.sampler.start();
        }
    } else if process.role.has_known_pid() {
        monitor::notify(Request::ForwardSignal { signal: ForwardedSignal { signal, code, sender, user, value } });
    }
}

fn is_in_program(thread: &Thread, interrupted: &Interrupted) -> bool {
    !thread.area.holds_stack(interrupted.stack_pointer()) && !interrupted.is_in_entry_code()
}

/// Takes the shim's trap flag away before the program can see it, and returns whether there was one.
fn end_step(thread: &Thread, interrupted: &mut Interrupted) -> bool {
    let was_stepping = thread.sampler.is_stepping.swap(false, Relaxed);
    was_stepping.then(|| interrupted.end_single_step());
    was_stepping
}

/// Sends a thread that runs the program's code into the shim. Returns false for one that is there already.
fn enter_shim(thread: &Thread, interrupted: &mut Interrupted) -> bool {
    let is_in_program = is_in_program(thread, interrupted);
    if is_in_program {
        end_step(thread, interrupted);
        // SAFETY: the thread is outside the shim, which is the only other user of its context.
        interrupted.divert(unsafe { &mut *thread.area.context.get() }, thread.area.this, Entry::Interrupt);
    }
    is_in_program
}

/// It is time for the thread's held output to leave.
fn tick(thread: &Thread, interrupted: &mut Interrupted) {
    thread.flush_timer.is_overdue.store(true, Relaxed);
    if enter_shim(thread, interrupted) {
        thread.flush_timer.has_diverted.store(true, Relaxed);
    } else {
        interrupted.abandon_call(false);
    }
}

fn raised_by_instruction(thread: &Thread, info: &SignalInfo, interrupted: &mut Interrupted) {
    if paging::resolve_fault(thread, info) {
        return;
    } else if uaccess::probes().contains(&interrupted.instruction()) {
        return interrupted.set_instruction(uaccess::probes().end);
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(moved) =
        arch::wrappers::displaced(interrupted.instruction()).filter(|_| [SIGILL, SIGSEGV].contains(&info.signal))
    {
        return interrupted.set_instruction(moved);
    }
    let call = interrupted.trapped_call(info);
    if call.is_none() && info.code == TRAPPED_CODE {
        // Another signal has taken the thread away from its call, which it will make again.
        return;
    }
    if thread.area.holds_stack(interrupted.stack_pointer()) {
        if call.is_some() {
            // The real vDSO has fallen back on a call.
            return interrupted.set_result(error(ENOSYS));
        }
        let offset = interrupted.instruction().wrapping_sub(uaccess::image_base());
        monitor::fail(format_args!("the shim got signal {} at its offset {offset:#x}", info.signal));
    }
    if call.is_none() {
        thread.inbox.fault.set(info);
    }
    end_step(thread, interrupted);
    // SAFETY: the thread is outside the shim, which is the only other user of its context.
    interrupted.divert(unsafe { &mut *thread.area.context.get() }, thread.area.this, call.unwrap_or(Entry::Fault));
}

/// Makes a signal that cannot be delivered now pending again.
pub fn requeue(thread: &Thread, info: &SignalInfo) {
    if RESERVED & bit(info.signal) != 0 {
        thread.inbox.deferred.fetch_or(bit(info.signal), Relaxed);
    } else {
        let _ = sys::queue_for_thread(sys::real_pid(), sys::real_tid(), info.signal, &info.native());
    }
}
