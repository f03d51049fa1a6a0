//! The calls that read and change the program's view of its signals, and those that send or wait for one.

use linux_raw_sys::general::*;
use mvx_abi::control::OWN_SIGNAL;
use mvx_abi::table::kinds::Kind;
use mvx_state::fd_table::Special;
use mvx_state::signals::{AltStack, RESERVED, SignalMask, UNBLOCKABLE, bit};

use crate::arch::signal::{Action, NativeAction, SignalInfo};
use crate::arch::uaccess::{address_of, get_optional, get_user, put_optional, put_user};
use crate::arch::{self, Context};
use crate::check::{CallError, Checker, Outcome};
use crate::execute::Kernel;
use crate::prelude::*;
use crate::signal::{actions, delivery, requeue, values};
use crate::sys;
use crate::task::handover::SignalEvent;
use crate::task::{Key, Thread, ThreadSignals};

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

pub(super) fn action(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    // Only some architectures' libc says where a handler returns to, so that is left out of the comparison.
    if let Ok(Some(mut action)) = get_optional::<NativeAction>(call.arguments[1]) {
        action.flags &= !(SA_RESTORER as usize);
        checker.adjustments.compared = Some((1, checker.scratch.value(&action)?));
    }
    checker.agree(call)?;
    change_action(checker.thread, call)
}

/// `rt_sigaction`, unchecked.
pub fn change_action(thread: &Thread, &Call { arguments: [signal, new, old, size, ..], .. }: &Call) -> Outcome {
    let (signal, new) = (signal as u32, get_optional(new)?.map(Action::from_native));
    if size != 8 || !(1..=64).contains(&signal) || new.is_some() && UNBLOCKABLE & bit(signal) != 0 {
        return Ok(error(EINVAL));
    }
    let before = thread.process().signals.of(signal);
    if let Some(new) = new {
        let known = Action { flags: new.flags & u64::from(KNOWN_FLAGS), mask: new.mask & !UNBLOCKABLE, ..new };
        actions::set(thread, signal, known);
    }
    Ok(put_optional(old, &before.native()).map(|()| 0)?)
}

fn wanted_mask(mask: &SignalMask, &Call { arguments: [how, new, _, size, ..], .. }: &Call) -> Result<u64, Errno> {
    if size == 8 { mask.changed(how as u32, get_optional(new)?).ok_or(Errno(EINVAL)) } else { Err(Errno(EINVAL)) }
}

pub(super) fn change_mask(mask: &mut SignalMask, call: &Call) -> Outcome {
    let before = mask.get();
    mask.set(wanted_mask(mask, call)?);
    Ok(put_optional(call.arguments[2], &before).map(|()| 0)?)
}

/// `rt_sigprocmask`, if it can do without a checked call.
pub fn change_mask_locally(thread: &Thread, mask: &mut SignalMask, call: &Call) -> Option<Outcome> {
    let outcome = mask.count_local_change(wanted_mask(mask, call).ok()?).then(|| change_mask(mask, call))?;
    if thread.leads() && core::mem::take(&mut mask.is_stale) {
        sys::set_mask(!RESERVED);
        // One that waits may be blocked now. If it is not, it comes again.
        if let Some(info) = thread.inbox.take(!0) {
            thread.area.interrupt.store(false, Relaxed);
            thread.log().status().signalled.store(0, Relaxed);
            requeue(thread, &info);
        }
        thread.set_kernel_mask(mask.get());
    }
    Some(outcome)
}

/// `sigaltstack`, by a thread with this stack `pointer`.
pub(super) fn alt_stack(stack: &mut AltStack, pointer: u64, call: &Call) -> Outcome {
    let before = stack.as_seen_from(pointer);
    if let Some(new) = get_optional(call.arguments[0])? {
        stack.set(AltStack::from_native(new), pointer).map_err(Errno)?;
    }
    Ok(put_optional(call.arguments[1], &before.native()).map(|()| 0)?)
}

/// `rt_sigreturn`, which has no result of its own.
pub fn end_handler(
    checker: &mut Checker<'_>,
    context: &mut Context,
    signals: &mut ThreadSignals,
    call: &Call,
) -> Result<(), CallError> {
    checker.check_and_leave(call, call.spec.class)?;
    let Ok((mask, stack)) = arch::pop_signal_frame(context) else {
        return Ok(delivery::force_segv(checker.thread, signals, context)?);
    };
    signals.mask.set(mask);
    let _ = signals.stack.set(stack, context.stack_pointer());
    Ok(())
}

/// Makes `call` with mvx's own signal taken out of the set at `position`, so that the program cannot wait for that.
fn without_own_signal(kernel: &Kernel<'_>, call: &Call, position: usize) -> i64 {
    let mut arguments = call.arguments;
    let set = get_user::<u64>(arguments[position]).map(|set| set & !bit(OWN_SIGNAL));
    arguments[position] = set.as_ref().map_or(arguments[position], address_of);
    kernel.execute_with(call, arguments)
}

pub(super) fn signalfd(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let result = checker.replicate_with(call, call.spec.class, |kernel, call| without_own_signal(kernel, call, 1))?;
    if result >= 0 && call.arguments[0] as i32 == -1 {
        checker.process.descriptors.set_special(result as i32, Special::Signalfd);
    }
    Ok(result)
}

/// `rt_sigpending`.
pub(super) fn pending(kernel: &Kernel<'_>, call: &Call) -> i64 {
    let result = kernel.execute(call);
    if let (0, 8, Ok(set)) = (result, call.arguments[1], get_user::<u64>(call.arguments[0])) {
        let _ = put_user(call.arguments[0], &(set | kernel.thread.inbox.deferred.load(Relaxed)));
    }
    result
}

/// The kernel cannot keep a reserved signal pending for a thread that waits for it.
fn wait_in_leader(kernel: &Kernel<'_>, call: &Call) -> i64 {
    let (set, inbox) = (get_user(call.arguments[0]).unwrap_or(0), &kernel.thread.inbox);
    let reserved = || {
        let info = inbox.take(set & RESERVED).or_else(|| inbox.take_deferred(set, kernel.process.pid.load(Relaxed)))?;
        kernel.thread.area.interrupt.store(inbox.is_full(), Relaxed);
        Some(put_optional(call.arguments[1], &info).map_or(error(EFAULT), |()| info.signal.into()))
    };
    reserved().unwrap_or_else(|| match without_own_signal(kernel, call, 0) {
        error @ ..0 => reserved().unwrap_or(error),
        signal => signal,
    })
}

/// `rt_sigtimedwait`.
pub(super) fn wait(checker: &mut Checker<'_>, mask: &mut SignalMask, call: &Call) -> Outcome {
    let result = checker.replicate_with(call, call.spec.class, wait_in_leader)?;
    // The handler has blocked the others, if it took this one.
    mask.is_stale |= result > 0 && RESERVED & bit(result as u32) != 0;
    if let (1.., Ok(Some(info))) = (result, get_optional(call.arguments[1])) {
        let _ = put_user(call.arguments[1], &values::own(checker.process, info).native());
    }
    Ok(result)
}

/// `sigqueue` and its kin. The kernel gets the value's `int`, which is compared unless the signal stays in this
/// process, beside a token for the whole.
pub(super) fn queue(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    let (position, process) = (call.spec.pointers.trailing_zeros() as usize, checker.process);
    if let Ok(Some(given)) = get_optional(call.arguments[position]).map(|given| given.map(SignalInfo::from_native)) {
        let stays =
            matches!(call.spec.arguments[0].kind(), Kind::Int) && call.arguments[0] as u32 == process.pid.load(Relaxed);
        let value = values::keep(process, given.value) << 32 | if stays { 0 } else { given.value & 0xffff_ffff };
        call.arguments[position] = checker.scratch.value(&SignalInfo { value, padding: 0, rest: [0; _], ..given })?;
    }
    checker.replicate(call)
}

/// `timer_create` and `mq_notify`.
pub(super) fn register_event(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    let is_timer = call.spec.written != 0;
    let Ok(Some(given)) = get_optional::<SignalEvent>(call.arguments[1]) else { return checker.replicate(call) };
    if given.kind == SIGEV_THREAD && !is_timer {
        // The kernel would copy the program's pointers to a netlink socket.
        return Ok(error(ENOSYS));
    }
    let event = SignalEvent {
        value: if is_timer { 0 } else { call.arguments[0] as u32 as usize },
        signal: if given.kind == SIGEV_NONE { 0 } else { given.signal },
        kind: given.kind,
        thread: if given.kind & SIGEV_THREAD_ID == 0 { 0 } else { given.thread },
        rest: [0; _],
    };
    call.arguments[1] = checker.scratch.value(&event)?;
    checked(checker.replicate(call)?)?;
    let key =
        if is_timer { Key::Timer(get_user(call.arguments[2]).unwrap_or(0)) } else { Key::Queue(event.value as u32) };
    checker.process.values.lock().set(key, given.value as u64);
    Ok(0)
}
