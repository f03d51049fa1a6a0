//! Futexes. Among serial threads only the leader's are real, and a follower's threads wake in the log's order.
//! Parallel threads make theirs for real in every variant.
//!
//! Priority-inheriting ones are emulated, without the inheritance: the kernel would write the leader's word while other
//! threads run, and a follower's never.

use linux_raw_sys::general::*;
use mvx_ring::pages::Phase;

use super::robust;
use crate::arch::thread_area::Attempt;
use crate::arch::uaccess::{address_of, with_futex};
use crate::check::{Checker, Outcome};
use crate::prelude::*;
use crate::sys;
use crate::task::Thread;

pub fn futex(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let operation =
        if call.spec.number == numbers::futex { call.arguments[1] as u32 & FUTEX_CMD_MASK as u32 } else { FUTEX_WAIT };
    match operation {
        _ if let Some(result) = robust::infer_death(checker, call) => Ok(result),
        FUTEX_LOCK_PI | FUTEX_LOCK_PI2 | FUTEX_TRYLOCK_PI | FUTEX_UNLOCK_PI => inheriting(checker, call, operation),
        _ if !checker.process.is_serial() => parallel(checker, call),
        FUTEX_WAIT | FUTEX_WAIT_BITSET if robust::follow_death(checker, call, call.arguments[0]) => Ok(error(EAGAIN)),

        // The operation changes a word too.
        FUTEX_WAKE_OP if !checker.leads() => checker.replicate(call).inspect(|_| _ = sys::program::forward(call)),
        _ => checker.replicate(call),
    }
}

fn attempt(thread: &Thread, call: &Call, arguments: &Arguments) -> i64 {
    match sys::program::attempt(&thread.area, call, arguments, None) {
        Attempt::Returned(result) => result,
        Attempt::NotStarted => RESTART,
    }
}

fn parallel(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let (thread, status) = (checker.thread, checker.thread.log().status());
    if !checker.leads() || !call.spec.blocks {
        return Ok(raw(sys::program::forward(call)));
    }
    let operation = thread.lock_operation.load(Relaxed);
    status.set(Phase::InCall);
    let result = match operation {
        // Nobody can tell where the followers are, so a signal waits for the next checked call.
        0 => raw(sys::program::forward(call)),
        _ if thread.inbox.is_full() => RESTART,
        _ => attempt(thread, call, &call.arguments),
    };
    status.set(Phase::Computing);
    if operation != 0 && (thread.inbox.is_full() || [RESTART, RESTART_IF_ASKED].contains(&result)) {
        let call = Call::event(Call::LOCK, operation.into());
        checker.check(&call, Class::Input)?;
        checker.leave(&call, RESTART);
    }
    Ok(result)
}

/// The kernel would write a priority-inheriting futex while other threads run, and a follower's never. So every
/// variant keeps the word itself, and the leader waits on it as on a plain futex.
fn inheriting(checker: &mut Checker<'_>, call: &Call, operation: u32) -> Outcome {
    let ([address, flags, _, deadline, ..], thread) = (call.arguments, checker.thread);
    let (tid, private, is_unlock) = (thread.tid(), flags as u32 & FUTEX_PRIVATE_FLAG, operation == FUTEX_UNLOCK_PI);
    let change = |seen: u32| match seen & FUTEX_TID_MASK {
        owner if is_unlock => (owner == tid).then_some(0),
        0 => Some(seen & FUTEX_OWNER_DIED | FUTEX_WAITERS | tid),
        _ => Some(seen | FUTEX_WAITERS),
    };
    let seen = with_futex(address, |word| word.try_update(SeqCst, SeqCst, change))?.or(Err(Errno(EPERM)))?;
    checker.adjustments.is_repeatable = false;
    let in_kernel = || match seen & FUTEX_TID_MASK {
        _ if is_unlock => raw(sys::futex_wake(address, private, i32::MAX as u32).map(|_| 0)),
        0 => 0,
        owner if owner == tid => error(EDEADLK),
        _ if operation == FUTEX_TRYLOCK_PI => error(EAGAIN),
        // The kernel wakes no plain waiter when the owner of such a futex is killed.
        _ if deadline == 0 && thread.process().takes_turns.load(Relaxed) => {
            const LOOK_AGAIN: &[u64; 2] = &[0, 20_000_000];
            let (wait, value) = (FUTEX_WAIT | private, seen | FUTEX_WAITERS);
            attempt(thread, call, &[address, wait.into(), value.into(), address_of(LOOK_AGAIN), 0, 0]);
            RESTART
        }
        _ => {
            let clock =
                if operation == FUTEX_LOCK_PI { FUTEX_CLOCK_REALTIME } else { flags as u32 & FUTEX_CLOCK_REALTIME };
            let (wait, value) = (FUTEX_WAIT_BITSET | private | clock, seen | FUTEX_WAITERS);
            let result = attempt(thread, call, &[address, wait.into(), value.into(), deadline, 0, u32::MAX.into()]);
            if [0, RESTART_IF_ASKED, error(EAGAIN), error(EINTR)].contains(&result) { RESTART } else { result }
        }
    };
    if checker.process.is_serial() {
        let result = checker.replicate_with(call, Class::Input, |_, _| in_kernel())?;
        if result == 0 && !is_unlock && seen & FUTEX_TID_MASK != 0 {
            // The leader's kernel had marked the owner as dead.
            with_futex(address, |word| word.store(FUTEX_OWNER_DIED | FUTEX_WAITERS | tid, SeqCst))?;
        }
        return Ok(result);
    }
    match in_kernel() {
        RESTART => {
            thread.area.interrupt.store(false, SeqCst);
            inheriting(checker, call, operation)
        }
        result => Ok(result),
    }
}
