//! Ends the waits of the leader's threads for a pause, so that each goes on afterwards with the time that it had left.

use linux_raw_sys::net::MSG_WAITALL;
use mvx_abi::table::kinds::Kind;
use mvx_state::signals::RESERVED;

use crate::arch::uaccess::{get_user, put_user};
use crate::mm::Scratch;
use crate::prelude::*;
use crate::task::{Process, Thread, ThreadGroup};
use crate::{signal, sys};

pub const SECOND: u64 = 1_000_000_000;

/// What a thread is blocked in.
#[derive(Clone, Copy)]
enum Wait {
    Nothing,
    /// A call that an interruption may leave half done, as a signal would.
    Transfer,
    Idle,
}

/// A `timespec` or `timeval`, less `elapsed` nanoseconds. One that the kernel would refuse stays as it is.
pub fn shortened(time @ [seconds, fraction]: [u64; 2], per_second: u64, elapsed: u64) -> [u64; 2] {
    let total = seconds.checked_mul(per_second).and_then(|whole| whole.checked_add(fraction));
    let left =
        total.filter(|_| fraction < per_second).map(|total| total.saturating_sub(elapsed / (SECOND / per_second)));
    left.map_or(time, |left| [left / per_second, left % per_second])
}

fn kind_of(process: &Process, call: &Call) -> Wait {
    let takes_all = match call.spec.number {
        numbers::recvfrom => call.arguments[3] as u32 & MSG_WAITALL != 0,
        numbers::recvmsg => call.arguments[2] as u32 & MSG_WAITALL != 0,
        number => number == numbers::recvmmsg,
    };
    let has_timeout = call.spec.arguments.iter().any(|argument| argument.name == "timeout");
    let may_time_out = call.spec.descriptors != 0 && !has_timeout && process.role.has_socket_timeouts.load(Relaxed);
    if call.spec.class == Class::Input && !takes_all && !may_time_out { Wait::Idle } else { Wait::Transfer }
}

/// Makes a call that may block.
pub(super) fn wait(
    thread: &Thread,
    scratch: &Scratch,
    call: &Call,
    asked: Arguments,
    run: &dyn Fn(Arguments) -> i64,
) -> i64 {
    let (pause, now) = (&thread.pause, sys::now());
    let since = Some(pause.waiting_since.swap(0, Relaxed)).filter(|since| *since != 0);
    if since.is_some() && !thread.inbox.is_full() {
        thread.set_kernel_mask(thread.kernel_mask.load(Relaxed));
    }
    // The kernel writes what is left to copies, since the program must not see it if the call is made again.
    let (mut arguments, waited) = (asked, now - since.unwrap_or(now).min(now));
    for (argument, value) in call.spec.arguments.iter().zip(&mut arguments) {
        let per_second = if call.spec.number == numbers::select { 1_000_000 } else { SECOND };
        match (argument.name, argument.kind()) {
            ("timeout", Kind::Int) if *value as i32 > 0 => {
                *value = u64::from(*value as u32).saturating_sub(waited / 1_000_000)
            }
            ("timeout", Kind::Int) => {}
            ("timeout" | "duration" | "remaining", _) => {
                *value = get_user(*value)
                    .and_then(|time| scratch.value(&shortened(time, per_second, waited)))
                    .unwrap_or(*value);
            }
            _ => {}
        }
    }
    pause.wait.store(kind_of(thread.process(), call) as u32, SeqCst);
    let result = run(arguments);
    let was_interrupted = pause.wait.swap(Wait::Nothing as u32, SeqCst) & INTERRUPTED != 0;
    if was_interrupted && [error(EINTR), RESTART_IF_ASKED].contains(&result) {
        // A handler that ran before the call is made again could not end it. So signals wait until then.
        sys::set_mask(!RESERVED);
        if !thread.inbox.is_full() {
            pause.waiting_since.store(since.unwrap_or(now), Relaxed);
            return RESTART;
        }
    }
    for position in positions(call.spec.written) {
        let is_written = call.spec.arguments[position].name != "remaining" || result == error(EINTR);
        if is_written && arguments[position] != asked[position] {
            let _ = get_user::<[u64; 2]>(arguments[position]).and_then(|time| put_user(asked[position], &time));
        }
    }
    result
}

/// Marks a `Wait` to which a signal has been sent.
const INTERRUPTED: u32 = 1 << 8;

/// Only an outvoted leader must pause whatever its threads are in.
pub fn interrupt_all(group: &ThreadGroup, even_transfers: bool) {
    let least = if even_transfers { Wait::Transfer } else { Wait::Idle } as u32;
    let mark = |wait: u32| (wait & !INTERRUPTED >= least).then_some(wait | INTERRUPTED);
    for thread in
        group.threads.lock().iter().filter(|thread| thread.pause.wait.try_update(SeqCst, SeqCst, mark).is_ok())
    {
        signal::nudge::send(thread.real_tid.load(Relaxed));
    }
}
