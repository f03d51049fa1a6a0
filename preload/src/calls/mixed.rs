//! The rules for a run whose variants are of different architectures, and whose start-up therefore differs.
//!
//! None applies to a run on one architecture, and none keeps output or a critical call out of the comparison.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use linux_raw_sys::errno::{EINVAL, ENOENT};
use linux_raw_sys::general::{FUTEX_WAKE_PRIVATE, GRND_NONBLOCK, MADV_FREE, SIGILL};
use mvx_abi::generated::numbers;
use mvx_abi::table::kinds::{Kind, PATH_MAX};
use mvx_abi::table::positions;
use mvx_abi::{Arch, Call, Class};

use super::own_files::{is_in_libc, path_at};
use crate::interpose::LIBRARIES_HAVE_STARTED;
use crate::quirks::gnulib;
use crate::signals::state;
use crate::sys::{self, raw};
use crate::thread::Thread;

static IS_MIXED: AtomicBool = AtomicBool::new(false);

pub fn begin(is_mixed: bool) {
    IS_MIXED.store(is_mixed, Relaxed);
}

#[inline]
pub fn is_on() -> bool {
    IS_MIXED.load(Relaxed)
}

#[inline(never)]
pub fn run_locally(thread: &mut Thread, call: &Call) -> Option<i64> {
    if let Some(result) = gnulib::observe(thread, call) {
        return Some(result);
    }
    let [first, second, third, ..] = call.arguments;
    match call.spec.number {
        numbers::rt_sigprocmask => state::mask_locally(thread, call),
        // Libraries for ARM find out what the processor can do by catching this.
        numbers::rt_sigaction if first as u32 == SIGILL => {
            thread.signals.is_probing = true;
            Some(raw(state::action(thread, call)))
        }
        // Others, such as nettle, read this file in a constructor. Without it they keep to their plain code.
        numbers::openat if call.spec.class == Class::Input && !LIBRARIES_HAVE_STARTED.load(Relaxed) => {
            (path_at(second) == b"/proc/cpuinfo").then_some(sys::error(ENOENT))
        }
        // malloc's key against double frees, which is as long as a pointer.
        numbers::getrandom if third as u32 == GRND_NONBLOCK && is_in_libc(first) => {
            (second == size_of::<usize>() as u64).then(|| sys::forward(call))
        }
        // `pthread_once` ends so, and libraries use it on some architectures only. Nobody is there to wake.
        numbers::futex if second as u32 == FUTEX_WAKE_PRIVATE && thread.process.is_serial() => {
            (thread.process.live_threads.load(Relaxed) == 1).then(|| sys::forward(call))
        }
        // As on an older kernel. redis on AArch64 would otherwise fork, to look for a kernel's bug in this advice.
        numbers::madvise if third as u32 == MADV_FREE => Some(sys::error(EINVAL)),
        _ => None,
    }
}

/// "Copy all" is the largest count that a variant can name. The call may copy less than asked, so every variant asks
/// for no more than a 32-bit `cp` does. That count is the one that is compared and run.
#[inline]
pub fn limit_count(call: &mut Call) {
    if call.spec.number == numbers::copy_file_range {
        call.arguments[4] = call.arguments[4].min(1 << 30);
    }
}

/// The parts of `path` before and after the name of an architecture, if it lies in a folder of libraries.
pub fn around_triplet(path: &[u8]) -> Option<[&[u8]; 2]> {
    let rest = path.strip_prefix(b"/usr").unwrap_or(path).strip_prefix(b"/lib/")?;
    let after = Arch::ALL.iter().find_map(|arch| rest.strip_prefix(arch.triplet().as_bytes()))?;
    let stays_inside = after.first().is_none_or(|next| *next == b'/') && !after.windows(2).any(|pair| pair == b"..");
    stays_inside.then_some([&path[..path.len() - rest.len()], after])
}

/// As `Thread::replicate`, but an input call may look into each architecture's own folder of libraries.
#[inline]
pub fn replicate(thread: &mut Thread, call: &Call) -> i64 {
    if is_on() && call.spec.class == Class::Input {
        return replicate_then(thread, call, Class::Input, |_, result| result);
    }
    thread.replicate(call)
}

/// As `replicate`, for a call of `class`. In the leader, `then` may change the result before it is logged.
#[inline]
pub fn replicate_then(thread: &mut Thread, call: &Call, class: Class, then: impl FnOnce(&Thread, i64) -> i64) -> i64 {
    let neutral = (is_on() && call.spec.class == Class::Input).then(|| without_triplet(thread, call)).flatten();
    thread.replicate_with(neutral.as_ref().map_or(call, |(comparable, _)| comparable), class, |thread, ran| {
        let Some((_, position)) = neutral else { return then(thread, thread.execute(ran)) };
        let mut arguments = ran.arguments;
        arguments[position] = call.arguments[position];
        then(thread, thread.execute_as(ran, arguments))
    })
}

#[inline(never)]
fn without_triplet(thread: &mut Thread, call: &Call) -> Option<(Call, usize)> {
    let is_path = |at: &usize| matches!(call.spec.arguments[*at].kind, Kind::Text(PATH_MAX));
    let position = positions(call.spec.pointers).find(is_path)?;
    let [before, after] = around_triplet(path_at(call.arguments[position]))?;
    let mut comparable = *call;
    comparable.arguments[position] =
        thread.scratch.text(&[before, Arch::CANONICAL.triplet().as_bytes(), after]).ok()?;
    Some((comparable, position))
}
