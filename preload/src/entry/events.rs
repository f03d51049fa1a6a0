//! What brings a thread into the shim other than a system call, and what ends a handler early.

use linux_raw_sys::general::*;
use mvx_abi::request::Request;
use mvx_ring::pages::Phase;
use mvx_state::signals::bit;

use super::finish::{complete, finish, force};
use super::preempt;
use crate::arch::signal::SignalInfo;
use crate::arch::uaccess::{self, put_user};
use crate::arch::{self, Context};
use crate::check::{CallError, Checker, Leader, Role};
use crate::log::Note;
use crate::prelude::*;
use crate::sched::lock_order::{self, NO_TICK};
use crate::signal::delivery;
use crate::syscalls::process::robust;
use crate::task::{ThreadLocal, ThreadSignals};
use crate::{compat, handover, monitor, sys};

/// No call of any kernel: pthread's lock functions enter the shim with it.
pub const LOCK_CALL: u32 = u32::from_be_bytes(*b"\0mvx");

/// Does what `error` asks for, and whatever comes of that.
#[cold]
pub fn recover(checker: &mut Checker<'_>, context: &mut Context, signals: &mut ThreadSignals, mut failure: CallError) {
    checker.adjustments.compared = None;
    while let Err(next) = match failure {
        CallError::Errno(Errno(number)) => complete(checker, context, signals, error(number)),
        CallError::Pause { restarts } => {
            handover::pause(checker, &mut signals.mask).map(|()| _ = restarts.then(|| context.restart_call()))
        }
        CallError::Interrupt { restarts } => deliver_interrupt(checker, context, signals, restarts.then_some(RESTART)),
        CallError::Fatal(signal) => die_of(checker, signal),
    } {
        failure = next;
    }
}

fn die_of(checker: &mut Checker<'_>, signal: u32) -> ! {
    checker.publish();
    checker.leader().map(Leader::flush);
    checker.process.log.lock().status().set(Phase::Ended);
    if checker.leads() { sys::die_of(signal) } else { sys::exit(128 + u64::from(signal)) }
}

fn deliver_interrupt(
    checker: &mut Checker<'_>,
    context: &mut Context,
    signals: &mut ThreadSignals,
    result: Option<i64>,
) -> Result<(), CallError> {
    checker.check_and_leave(&Call::event(Call::INTERRUPT, 0), Class::Input)?;
    finish(checker, context, signals, result)
}

/// A timer of the shim's has found the program computing; or the core has stopped it, since something waits for it.
pub fn interrupt(checker: &mut Checker<'_>, context: &mut Context, local: &mut ThreadLocal) -> Result<(), CallError> {
    let (thread, call) = (checker.thread, Call::event(Call::INTERRUPT, 0));
    let is_from_core = !thread.sampler.has_diverted.swap(false, Relaxed);
    let is_due = match &mut checker.role {
        Role::Leader(leader) if thread.flush_timer.has_diverted.swap(false, Relaxed) => {
            let is_idle = leader.log.held.length() == 0;
            leader.flush();
            is_idle.then(|| thread.flush_timer.stop());
            return Ok(());
        }
        Role::Leader(_) if thread.log().page().handover.is_outvoted() => {
            return Err(CallError::Pause { restarts: false });
        }
        Role::Leader(_) => is_from_core && thread.inbox.is_full(),
        Role::Follower(follower) => follower.log.is_ready() && follower.log.arrive(&call) == Some(Call::INTERRUPT),
    };
    if is_due {
        return deliver_interrupt(checker, context, &mut local.signals, None);
    }
    preempt::sample(checker, context, local, is_from_core)
}

/// An instruction of the program's has faulted. That is a divergence unless it has in every variant.
pub fn fault(checker: &mut Checker<'_>, context: &mut Context, signals: &mut ThreadSignals) -> Result<(), CallError> {
    let info @ SignalInfo { signal, .. } = checker.thread.inbox.fault.get();
    if context.is_counter_read(&info) {
        // Every variant gets the leader's time counter.
        checker.check_and_leave(&Call::event(Call::COUNTER, 0), Class::Input)?;
        let [count, processor] = checker.share(Note::Word, if checker.leads() { arch::read_counter() } else { [0; 2] });
        context.finish_counter_read([compat::on_counter(checker.process, count), processor]);
        return finish(checker, context, signals, None);
    }
    #[cfg(target_pointer_width = "64")]
    if let Some(read) = context.random_read(&info) {
        // Another architecture has no such instruction to match it.
        if checker.process.is_mixed() {
            context.finish_random_read(read, sys::random());
            return Ok(());
        }
        checker.check_and_leave(&Call::event(Call::COUNTER, 0), Class::Input)?;
        context.finish_random_read(read, checker.share(Note::Word, if checker.leads() { sys::random() } else { 0 }));
        return finish(checker, context, signals, None);
    }
    let (action, blocked) = (checker.process.signals.of(signal), signals.mask.get());
    let is_handled = action.is_handler() && blocked & bit(signal) == 0;
    if is_handled && signal == SIGILL && signals.is_probing {
        return Ok(delivery::enter_handler(checker.thread, signals, context, (&action, &info), blocked)?);
    } else if !checker.leads() {
        monitor::notify(Request::Faulted { signal });
    }
    checker.check_and_leave(&Call::event(Call::FAULT, signal.into()), Class::Critical)?;
    if is_handled {
        return force(checker, context, signals, &info);
    }
    checker.end_record();
    if !checker.leads() || matches!(signal, SIGTRAP | SIGSYS) {
        return Err(CallError::Fatal(signal));
    }
    // The instruction runs again, so that a core file shows the program's own state.
    checker.thread.log().status().set(Phase::Ended);
    let _ = sys::set_default_action(signal);
    Ok(())
}

/// The shim's side of a lock function in a parallel thread. In the leader `second` is its outcome, and in a follower
/// where the tick is to go.
pub fn lock_call(
    checker: &mut Checker<'_>,
    context: &mut Context,
    signals: &mut ThreadSignals,
    [operation, second, lock, is_signal, ..]: Arguments,
) -> Result<(), CallError> {
    let (call, tick) =
        (Call::event(Call::LOCK, operation), if lock == 0 { NO_TICK } else { lock_order::draw_tick(lock) });
    checker.check(&call, Class::Input)?;
    let outcome = checker.leave(&call, if is_signal == 0 { second as i64 } else { RESTART });
    if outcome == RESTART {
        let result = if checker.leads() { 0 } else { RESTART };
        return finish(checker, context, signals, Some(result));
    }
    let tick = checker.share(Note::Word, tick);
    if !checker.leads() && !uaccess::is_shims(second) {
        let _ = put_user(second, &tick);
    }
    // No signal here: the leader's handler would run with the lock held, and a follower's without.
    checker.end_record();
    context.set_result(outcome);
    Ok(())
}

/// The shim's side of a lock function in a serial thread, which has found `mutex` busy or its owner dead, or else has
/// taken so many `locks`. The result is 1 if the function is to be called again.
pub fn contended_lock_call(
    checker: &mut Checker<'_>,
    context: &mut Context,
    signals: &mut ThreadSignals,
    [outcome, mutex, locks, ..]: Arguments,
) -> Result<(), CallError> {
    if outcome == 0 && !preempt::stops_at_lock(checker, locks) {
        context.set_result(0);
        return Ok(());
    }
    let has_died = outcome == EOWNERDEAD.into();
    // Any call that lets others run will do for a busy one.
    let call = if has_died {
        Call::event(Call::OWNER_DIED, 0)
    } else {
        Call::from_registers(numbers::gettid.native(), [0; 6])
    };
    if has_died {
        // A follower may have been about to wait for it, and would then be alone in waking waiters as it unlocks.
        let _ = uaccess::with_futex(mutex, |word| word.fetch_or(linux_raw_sys::general::FUTEX_WAITERS, SeqCst));
        checker.check_and_leave(&call, Class::Input)?;
    } else if outcome != 0 && robust::follow_death(checker, &call, mutex) {
        context.set_result(1);
        return Ok(());
    } else {
        checker.replicate(&call)?;
    }
    finish(checker, context, signals, Some(0))
}
