//! The rules for a run whose variants are of different architectures, and whose start-up therefore differs.
//!
//! None applies to a run on one architecture, and none keeps output or a critical call out of the comparison.

use linux_raw_sys::general::{FUTEX_WAKE_PRIVATE, GRND_NONBLOCK, MADV_FREE, SIGILL};
use mvx_abi::table::kinds::{Kind, PATH_MAX};

use crate::check::{Checker, Outcome};
use crate::mm::Scratch;
use crate::patch::library::LIBC;
use crate::prelude::*;
use crate::task::ThreadSignals;
use crate::{sys, syscalls};

/// Whether the constructors of the libraries that the program was linked with have run.
pub static LIBRARIES_HAVE_STARTED: AtomicBool = AtomicBool::new(false);

/// Returns the result of a call that stays local.
pub(super) fn on_call(checker: &mut Checker<'_>, signals: &mut ThreadSignals, call: &mut Call) -> Option<Outcome> {
    let ([first, second, third, ..], process) = (call.arguments, checker.process);
    let (is_input, forward) = (call.spec.class == Class::Input, |call: &Call| Ok(raw(sys::program::forward(call))));
    match call.spec.number {
        numbers::rt_sigprocmask => {
            return syscalls::signal::change_mask_locally(checker.thread, &mut signals.mask, call);
        }
        // Libraries for ARM find out what the processor can do by catching this.
        numbers::rt_sigaction if first as u32 == SIGILL => {
            signals.is_probing = true;
            return Some(syscalls::signal::change_action(checker.thread, call));
        }
        // Others, such as nettle, read this file in a constructor. Without it they keep to their plain code.
        numbers::openat
            if is_input
                && !LIBRARIES_HAVE_STARTED.load(Relaxed)
                && checker.memory().path(second) == b"/proc/cpuinfo" =>
        {
            return Some(Ok(error(ENOENT)));
        }
        // malloc's key against double frees, which is as long as a pointer.
        numbers::getrandom if third as u32 == GRND_NONBLOCK && LIBC.contains(first) => {
            return (second == size_of::<usize>() as u64).then(|| forward(call));
        }
        // `pthread_once` ends so, and libraries use it on some architectures only. Nobody is there to wake.
        numbers::futex if second as u32 == FUTEX_WAKE_PRIVATE && process.is_serial() && !process.has_threads() => {
            return Some(forward(call));
        }
        // As on an older kernel. redis on AArch64 would otherwise fork, to look for a kernel's bug in this advice.
        numbers::madvise if third as u32 == MADV_FREE => return Some(Ok(error(EINVAL))),
        // "Copy all" is the largest count that a variant can name. The call may copy less than asked, so every variant
        // asks for no more than a 32-bit `cp` does. That count is the one that is compared and run.
        numbers::copy_file_range => call.arguments[4] = call.arguments[4].min(1 << 30),
        // Each architecture's filter names its own calls. The verdicts are compared all the same.
        _ if call.spec.handler == Handler::Seccomp => checker.adjustments.compared = Some((2, 0)),
        // An input call may look into each architecture's own directory of libraries.
        _ if is_input && matches!(call.spec.handler, Handler::Regular | Handler::Open | Handler::OpenAsDescribed) => {
            checker.adjustments.compared = without_triplet(checker.scratch, call);
        }
        _ => {}
    }
    None
}

/// The position of the path in `call`, and the same path for the canonical architecture.
fn without_triplet(scratch: &Scratch, call: &Call) -> Option<(usize, u64)> {
    let position =
        positions(call.spec.pointers).find(|at| matches!(call.spec.arguments[*at].kind(), Kind::Text(PATH_MAX)))?;
    let path = scratch.memory().path(call.arguments[position]);
    let rest = path.strip_prefix(b"/usr").unwrap_or(path).strip_prefix(b"/lib/")?;
    let after = Arch::ALL.iter().find_map(|arch| rest.strip_prefix(arch.triplet().as_bytes()))?;
    let stays_inside = after.first().is_none_or(|next| *next == b'/') && !after.windows(2).any(|pair| pair == b"..");
    let parts =
        stays_inside.then_some([&path[..path.len() - rest.len()], Arch::CANONICAL.triplet().as_bytes(), after])?;
    Some((position, scratch.string(parts).ok()?))
}
