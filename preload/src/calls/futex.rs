//! Futexes. Among serial threads only the leader's are real, and a follower's threads wake in the log's order.

use core::sync::atomic::Ordering::SeqCst;

use linux_raw_sys::errno::{EAGAIN, EDEADLK, EINTR, EPERM};
use linux_raw_sys::general::*;
use mvx_abi::canonical::{RESTART, RESTART_IF_ASKED};
use mvx_abi::generated::numbers;
use mvx_abi::{Call, Class};

use crate::memory::ProgramMemory;
use crate::sys::{self, Errno, raw};
use crate::thread::Thread;

pub fn futex(thread: &mut Thread, call: &Call) -> i64 {
    let operation =
        if call.spec.number == numbers::futex { call.arguments[1] as u32 & FUTEX_CMD_MASK as u32 } else { FUTEX_WAIT };
    match operation {
        FUTEX_LOCK_PI | FUTEX_LOCK_PI2 | FUTEX_TRYLOCK_PI | FUTEX_UNLOCK_PI => inheriting(thread, call, operation),
        _ if !thread.process.is_serial() => super::lock_order::futex(thread, call),
        FUTEX_WAKE_OP => {
            let result = thread.replicate(call);
            if !thread.leads {
                // The operation changes a word too.
                sys::forward(call);
            }
            result
        }
        _ => thread.replicate(call),
    }
}

/// The kernel would write a priority-inheriting futex while other threads run, and a follower's never. So every
/// variant keeps the word itself, and the leader waits on it as on a plain futex.
fn inheriting(thread: &mut Thread, call: &Call, operation: u32) -> i64 {
    let [address, flags, _, deadline, ..] = call.arguments;
    let (tid, private) = (thread.tid(), flags as u32 & FUTEX_PRIVATE_FLAG);
    let word = match ProgramMemory.futex_word(address) {
        Ok(word) => word,
        Err(fault) => return raw(Err(fault.into())),
    };
    let is_unlock = operation == FUTEX_UNLOCK_PI;
    let change = |seen: u32| match seen & FUTEX_TID_MASK {
        owner if is_unlock => (owner == tid).then_some(0),
        0 => Some(seen & FUTEX_OWNER_DIED | FUTEX_WAITERS | tid),
        _ => Some(seen | FUTEX_WAITERS),
    };
    let Ok(seen) = word.try_update(SeqCst, SeqCst, change) else { return sys::error(EPERM) };
    let in_kernel = move |_: &Thread, _: &Call| match seen & FUTEX_TID_MASK {
        _ if is_unlock => raw(wake(address, private).map(|_| 0)),
        0 => 0,
        owner if owner == tid => sys::error(EDEADLK),
        _ if operation == FUTEX_TRYLOCK_PI => sys::error(EAGAIN),
        _ => {
            let clock =
                if operation == FUTEX_LOCK_PI { FUTEX_CLOCK_REALTIME } else { flags as u32 & FUTEX_CLOCK_REALTIME };
            let arguments = [
                address,
                (FUTEX_WAIT_BITSET | private | clock).into(),
                (seen | FUTEX_WAITERS).into(),
                deadline,
                0,
                u32::MAX.into(),
            ];
            match sys::attempt(call, &arguments) {
                crate::arch::Attempt::Returned(result)
                    if ![0, RESTART_IF_ASKED, sys::error(EAGAIN), sys::error(EINTR)].contains(&result) =>
                {
                    result
                }
                _ => RESTART,
            }
        }
    };
    if thread.process.is_serial() {
        return thread.replicate_with(call, Class::Input, in_kernel);
    }
    match in_kernel(thread, call) {
        RESTART => {
            thread.block.interrupt.store(false, SeqCst);
            inheriting(thread, call, operation)
        }
        result => result,
    }
}

pub fn wake(address: u64, flags: u32) -> Result<u64, Errno> {
    sys::for_program(numbers::futex, [address, (FUTEX_WAKE | flags).into(), i32::MAX as u64])
}
