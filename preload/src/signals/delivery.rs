//! Delivery: the same signal, at the same record, in every variant.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::errno::EINTR;
use linux_raw_sys::general::*;
use mvx_abi::canonical::{RESTART, RESTART_IF_ASKED};
use mvx_abi::record::{Frame, Head, Tag};
use mvx_abi::request::Request;
use mvx_abi::{Call, Class};
use mvx_ring::pages::Phase;

use super::{Action, DEFAULT, IGNORE, RESERVED, SignalInfo, Stack, UNBLOCKABLE, bit, fatal, handler, state, values};
use crate::exchange::corrupt;
use crate::guard::arena;
use crate::thread::Thread;
use crate::{arch, control, interpose, sys};

/// More than a signal frame takes below a stack pointer that might lead into the shim's memory.
const FRAME_ROOM: u64 = 4096;

/// Gives the program the call's `result`, if it has one, and enters the handler of every signal that is due.
#[inline]
pub fn deliver_all(thread: &mut Thread, mut result: Option<i64>) {
    let interrupted = result == Some(sys::error(EINTR));
    let mut mask = thread.signals.waiting_mask.take().filter(|_| interrupted).unwrap_or(thread.signals.mask);
    while let Some(info) = if thread.leads { next_due(thread, mask) } else { next_logged(thread) } {
        let action = *thread.process.dispositions.lock().of(info.signal);
        settle(thread, result.take(), action.has(SA_RESTART));
        let info = values::own(thread, info);
        enter_handler(thread, &action, &info, mask);
        mask = thread.signals.mask;
    }
    settle(thread, result, true);
    (thread.signals.checked_mask, thread.signals.is_probing) = (thread.signals.mask, false);
    interpose::locks::note_mode(thread.process);
    thread.signals.local_changes = 0;
}

#[inline]
fn settle(thread: &mut Thread, result: Option<i64>, restarts: bool) {
    match result {
        None => {}
        Some(RESTART_IF_ASKED) if !restarts => thread.context().set_result(sys::error(EINTR)),
        Some(RESTART | RESTART_IF_ASKED) => thread.context().restart_call(),
        Some(result) => thread.context().set_result(result),
    }
}

#[inline]
fn next_due(thread: &mut Thread, mask: u64) -> Option<SignalInfo> {
    let inbox = &thread.block.inbox;
    let is_quiet = !thread.signals.is_mask_stale && !inbox.is_full() && inbox.deferred.load(Relaxed) & !mask == 0;
    if is_quiet { None } else { find_due(thread, mask) }
}

#[cold]
fn find_due(thread: &mut Thread, mask: u64) -> Option<SignalInfo> {
    let block = thread.block;
    loop {
        block.interrupt.store(false, Relaxed);
        let Some(info) = block.inbox.take().or_else(|| block.inbox.undefer(!mask, thread.process.pid.load(Relaxed)))
        else {
            if !core::mem::take(&mut thread.signals.is_mask_stale) {
                return None;
            }
            // This may let the next signal in.
            sys::set_mask(thread.signals.mask & !RESERVED);
            continue;
        };
        let info = info.with_known_sender(thread);
        let _ = block.status.signalled.compare_exchange(thread.tid(), 0, Relaxed, Relaxed);
        thread.signals.is_mask_stale = true;
        let action = *thread.process.dispositions.lock().of(info.signal);
        match action.handler {
            _ if mask & bit(info.signal) != 0 => handler::requeue(block, &info),
            IGNORE => {}
            DEFAULT if RESERVED & bit(info.signal) != 0 => die_of(thread, info.signal),
            DEFAULT => handler::requeue(block, &info),
            _ => {
                thread.push(Frame::new(Head::new(Tag::Signal, 0, 0, 0), bytemuck::bytes_of(&info)));
                return Some(info);
            }
        }
    }
}

#[inline]
fn next_logged(thread: &mut Thread) -> Option<SignalInfo> {
    let frame = thread.take_if(|head| head.tag() == Tag::Signal)?;
    let info: SignalInfo = bytemuck::try_pod_read_unaligned(frame.payload).unwrap_or_else(|_| corrupt());
    if !(1..=64).contains(&info.signal) || !thread.process.dispositions.lock().of(info.signal).is_handler() {
        corrupt();
    }
    Some(info)
}

fn enter_handler(thread: &mut Thread, action: &Action, info: &SignalInfo, mask: u64) {
    let (stack, pointer) = (thread.signals.stack, thread.context().stack_pointer());
    let switches = action.has(SA_ONSTACK) && stack.size != 0 && !stack.holds(pointer);
    let saved =
        (switches.then(|| stack.base.wrapping_add(stack.size)), stack.as_seen_from(pointer), thread.signals.mask);
    let is_clear = arena::keep_out(saved.0.unwrap_or(pointer).saturating_sub(FRAME_ROOM), FRAME_ROOM).is_ok();
    if !is_clear || arch::push_signal_frame(thread.context(), (action, info), saved).is_err() {
        die_of(thread, SIGSEGV);
    }
    if stack.flags & SS_AUTODISARM != 0 {
        thread.signals.stack = Stack::default();
    }
    let itself = if action.has(SA_NODEFER) { 0 } else { bit(info.signal) };
    thread.signals.mask = (mask | action.mask | itself) & !UNBLOCKABLE;
    thread.signals.is_mask_stale = true;
    if action.has(SA_RESETHAND) {
        state::set_action(thread, info.signal, Action { handler: DEFAULT, ..*action });
    }
}

/// The core has stopped a thread that makes no call, so that its signal is delivered after all.
pub fn interrupt(thread: &mut Thread) {
    crate::handover::on_interrupt(thread);
    if if thread.leads { thread.block.inbox.is_full() } else { thread.is_interrupt_next() } {
        deliver_interrupt(thread, None);
    }
}

fn deliver_interrupt(thread: &mut Thread, result: Option<i64>) {
    let call = Call::event(Call::INTERRUPT, 0);
    thread.check(&call, Class::Input);
    thread.leave(&call, 0);
    thread.finish(result);
}

/// A follower has come to a call before the core could stop it. It takes the signal, and then makes the call again.
#[cold]
#[allow(unsafe_code)]
pub fn interrupt_call(thread: &mut Thread, call: &Call) -> ! {
    deliver_interrupt(thread, (![Call::FAULT, Call::COUNTER].contains(&call.line)).then_some(RESTART));
    thread.scratch.reset();
    // SAFETY: a handler takes no lock and opens nothing before its call is checked.
    unsafe { arch::resume() }
}

/// An instruction of the program's has faulted. That is a divergence unless it has in every variant.
pub fn fault(thread: &mut Thread) {
    let info = thread.block.inbox.fault();
    if thread.context().is_counter_read(&info) {
        return read_counter(thread);
    }
    let (action, mask) = (*thread.process.dispositions.lock().of(info.signal), thread.signals.mask);
    let is_handled = action.is_handler() && mask & bit(info.signal) == 0;
    if is_handled && info.signal == SIGILL && thread.signals.is_probing {
        return enter_handler(thread, &action, &info, mask);
    }
    if !thread.leads {
        control::tell(Request::Faulted { signal: info.signal }, thread.pages.id);
    }
    let call = Call::event(Call::FAULT, info.signal.into());
    thread.check(&call, Class::Critical);
    thread.leave(&call, 0);
    if is_handled {
        enter_handler(thread, &action, &info, mask);
        return thread.finish(None);
    }
    thread.end_record();
    if !thread.leads || matches!(info.signal, SIGTRAP | SIGSYS) {
        die_of(thread, info.signal);
    }
    // The instruction runs again, so that a core file shows the program's own state.
    thread.pages.status.set(Phase::Ended);
    let _ = handler::set_real(info.signal, Some(&Action::default()));
}

/// Every variant gets the leader's time counter.
fn read_counter(thread: &mut Thread) {
    let call = Call::event(Call::COUNTER, 0);
    thread.check(&call, Class::Input);
    thread.leave(&call, 0);
    let own = if thread.leads { arch::read_counter() } else { [0; 2] };
    let counter = thread.share(crate::exchange::Note::Word, own);
    thread.context().finish_counter_read(counter);
    thread.finish(None);
}

/// Ends the checked call in progress with a signal that the program can neither block nor ignore.
pub fn force(thread: &mut Thread, info: &SignalInfo) {
    let (action, mask) = (*thread.process.dispositions.lock().of(info.signal), thread.signals.mask);
    if !action.is_handler() || mask & bit(info.signal) != 0 {
        die_of(thread, info.signal);
    }
    enter_handler(thread, &action, info, mask);
    thread.finish(None);
}

/// Ends the process as the default action of a reserved signal would.
pub fn die_of(thread: &mut Thread, signal: u32) -> ! {
    thread.publish();
    thread.release_held();
    thread.process.channel.pages.status.set(Phase::Ended);
    if thread.leads {
        fatal::die(signal);
    }
    sys::exit(128 + u64::from(signal))
}
