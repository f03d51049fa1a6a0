//! Allocations that the kernel refuses. Each variant makes its own, and uses a little more or less memory than another.

use linux_raw_sys::general::{RLIMIT_AS, RLIMIT_DATA};

use crate::check::{CallError, Checker, Outcome};
use crate::mm::{self, ADDRESS_SPACE};
use crate::monitor;
use crate::prelude::*;
use crate::sys;

/// A follower's limits are this much higher, so that it gets whatever the leader gets.
pub const SLACK: u64 = 32 << 20;

pub fn has_any() -> bool {
    [RLIMIT_AS, RLIMIT_DATA].into_iter().any(|resource| sys::limit(resource)[0] != u64::MAX)
}

#[inline]
pub fn is_allocation(call: &Call) -> bool {
    call.spec.class == Class::Local
        && matches!(call.spec.handler, Handler::Map | Handler::Remap | Handler::Break | Handler::Protect)
}

/// `run` makes the call. Under a limit, the leader's kernel decides for every variant.
#[inline(never)]
pub fn allocate(checker: &mut Checker<'_>, call: &Call, run: impl FnOnce(&mut Checker<'_>) -> Outcome) -> Outcome {
    let ([address, ..], is_break) = (call.arguments, call.spec.handler == Handler::Break);
    let has_failed = |outcome: &Outcome| match *outcome {
        Ok(end) if is_break => address > end as u64,
        Ok(result) => result == error(ENOMEM),
        Err(failure) => matches!(failure, CallError::Errno(Errno(ENOMEM))),
    };
    // These two have records of their own for a file.
    let is_file = || {
        matches!(call.spec.handler, Handler::Remap | Handler::Protect)
            && ADDRESS_SPACE.lock().files.within(&mm::pages(address, call.arguments[1].max(1))).next().is_some()
    };
    if !checker.process.checks_allocations.load(Relaxed) || is_file() {
        let (outcome, log) = (run(checker), checker.thread.log());
        has_failed(&outcome).then(|| log.status().lacked_memory_at.store(log.calls() + 1, Relaxed));
        return outcome;
    }
    checker.check(call, Class::Input)?;
    if checker.leads() {
        let outcome = run(checker);
        checker.leave(call, has_failed(&outcome).into());
        return outcome;
    } else if checker.leave(call, 0) != 0 {
        return Ok(if is_break { ADDRESS_SPACE.lock().set_break(0).unwrap_or(0) as i64 } else { error(ENOMEM) });
    }
    let outcome = run(checker);
    if has_failed(&outcome) {
        monitor::fail(format_args!("a follower has run out of memory"));
    }
    outcome
}
