//! Judges each call by the program's own seccomp filters before anything else, as the kernel would.

use linux_raw_sys::general::*;
use mvx_abi::canonical::translate_result;
use mvx_abi::seccomp::{Data, verdict};

use super::finish::{finish, force};
use crate::arch::signal::SignalInfo;
use crate::arch::{Context, uaccess};
use crate::check::{CallError, Checker};
use crate::prelude::*;
use crate::sys::program::OldCall;
use crate::syscalls;
use crate::task::ThreadLocal;
use crate::task::seccomp::MODE_STRICT;

/// Whether the shim's code has made up a call that a bare program does not make, as when it stands in for the vDSO.
fn is_made_up(caller: u64, number: u32, clock: u32) -> bool {
    use numbers::*;
    let is = |calls: &[mvx_abi::arch::Number]| calls.iter().any(|call| call.on(Arch::NATIVE) == Some(number));
    let is_processor_time = (clock as i32) < 0 || [CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID].contains(&clock);
    uaccess::is_shims(caller)
        && (is(&[gettimeofday, time, getcpu, getrandom, gettid, sched_yield])
            || is(&[clock_gettime, clock_gettime_narrow, clock_getres, clock_getres_narrow]) && !is_processor_time)
}

/// Returns whether the filters let the call through. If not, it has been finished as their verdict says.
#[inline(never)]
pub fn allows(
    checker: &mut Checker<'_>,
    context: &mut Context,
    local: &mut ThreadLocal,
    is_native: bool,
) -> Result<bool, CallError> {
    let ((number, arguments), caller, filters) = (context.call(), context.original_caller(), &checker.thread.filters);
    let data = Data { number, arch: if is_native { Arch::NATIVE } else { Arch::I386 }.audit(), caller, arguments };
    let found = filters.verdict(&data);
    if verdict::allows(found) || is_made_up(caller, number, arguments[0] as u32) {
        checker.leader().into_iter().for_each(|leader| leader.kernel.old_call = Some(OldCall::of(context)));
        return Ok(true);
    }
    let failure = match verdict::action(found) {
        verdict::ERRNO => Some(error(u32::from(found as u16).min(4095))),
        // There is neither a tracer nor a listener.
        verdict::TRACE | verdict::USER_NOTIF => Some(error(ENOSYS)),
        _ => None,
    };
    let call = Call::from_registers(if is_native { number } else { u32::MAX }, arguments);
    // Variants need not make the same local calls.
    if failure.is_none() || call.spec.class != Class::Local {
        let canonical = |failure| verdict::ERRNO | -translate_result(failure, Arch::NATIVE, Arch::CANONICAL) as u32;
        let mut event = Call::event(Call::FILTERED, call.line as u64);
        event.arguments[1] = failure.map_or(found, canonical).into();
        checker.check_and_leave(&event, if failure.is_some() { Class::Input } else { Class::Critical })?;
    }
    match (failure, verdict::action(found)) {
        (Some(failure), _) => {
            context.set_result(failure);
            if checker.is_open { finish(checker, context, &mut local.signals, None) } else { Ok(()) }
        }
        (_, verdict::TRAP) => force(checker, context, &mut local.signals, &SignalInfo::of_trap(&data, found)),
        (_, verdict::KILL_THREAD) if checker.process.has_threads() => {
            checker.end_record();
            let exit = Call::from_registers(numbers::exit.native(), [0; 6]);
            let restart = syscalls::process::exit::exit(checker, &mut local.signals.mask, &local.exit, &exit)?;
            finish(checker, context, &mut local.signals, Some(restart))
        }
        _ => Err(CallError::Fatal(if filters.mode() == MODE_STRICT { SIGKILL } else { SIGSYS })),
    }
    .map(|()| false)
}
