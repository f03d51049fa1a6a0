//! Where the quirks are reached: from each call that concerns them, and as each library is loaded.

use mvx_abi::address_plan::DataRange;

use super::{bash, gnulib, jemalloc, libgomp, mixed, musl, openssl, temporary_names};
#[cfg(target_pointer_width = "64")]
use super::{go, sanitizer};
#[cfg(target_arch = "x86_64")]
use super::{haproxy, lua, ruby};
use crate::arch::Context;
use crate::check::{CallError, Checker, Outcome};
use crate::mm::Mapping;
use crate::patch::library::Library;
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::{Process, ThreadSignals};

/// Sees a call before its handler, and may carry it out instead.
#[inline(always)]
pub fn on_call(
    checker: &mut Checker<'_>,
    context: &Context,
    signals: &mut ThreadSignals,
    call: &mut Call,
) -> Option<Outcome> {
    if checker.process.settings.is_injected != 0 {
        musl::on_call(checker, call);
    }
    let outcome = if checker.process.is_mixed() { in_mixed_run(checker, context, signals, call) } else { None };
    if outcome.is_none() && call.spec.number == numbers::readlinkat {
        jemalloc::read_link(checker, call)
    } else {
        outcome
    }
}

#[inline(never)]
fn in_mixed_run(
    checker: &mut Checker<'_>,
    context: &Context,
    signals: &mut ThreadSignals,
    call: &mut Call,
) -> Option<Outcome> {
    gnulib::on_call(checker, context, call).or_else(|| mixed::on_call(checker, signals, call))
}

/// At start-up, for what the program and libc have.
pub fn on_start() {
    bash::replace_shell_seed();
    libgomp::find_getenv();
    #[cfg(target_arch = "x86_64")]
    ruby::apply_to_program();
    #[cfg(target_arch = "x86_64")]
    lua::replace_programs_seed();
    #[cfg(target_arch = "x86_64")]
    haproxy::replace_seed();
    temporary_names::replace_temporary_names();
}

/// What the program reads from the time counter.
pub fn on_counter(process: &Process, count: u64) -> u64 {
    // Go hashes it for each thread's seed, and some hours after boot it would pass for an address.
    count.wrapping_add(u64::from(process.settings.is_go != 0) << 56)
}

pub fn concerns_library(name: &[u8]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if lua::concerns(name) || ruby::concerns(name) {
        return true;
    }
    openssl::concerns(name) || jemalloc::concerns(name) || libgomp::concerns(name)
}

/// `file` is the library, which is mapped at `base` and has not run yet.
pub fn on_library(file: &Fd, base: u64) -> Result<(), Errno> {
    let image = Mapping::of_file(file, sys::status(file.0)?.stx_size as usize, false)?;
    #[cfg(target_arch = "x86_64")]
    lua::apply(image.bytes(), base)?;
    libgomp::apply(image.bytes())?;
    #[cfg(target_arch = "x86_64")]
    ruby::apply(image.bytes(), base)?;
    openssl::apply(image.bytes(), base).and_then(|()| jemalloc::apply(image.bytes(), base))
}

/// Where the shim is injected, and so cannot ask a loader for symbols: for the program and each library.
#[cfg_attr(target_pointer_width = "32", expect(unused_variables))]
pub fn on_image(library: &Library) {
    #[cfg(target_pointer_width = "64")]
    {
        crate::patch::random::replace_name_seeds(library);
        sanitizer::skip_leak_check(library);
    }
}

/// At start-up. `data` has the range of every variant, the leader's first.
#[cfg_attr(target_pointer_width = "32", expect(unused_variables))]
pub fn on_go_program(checker: &mut Checker<'_>, program: &Library, data: &[DataRange]) -> Result<(), CallError> {
    #[cfg(target_pointer_width = "64")]
    go::hash_leaders_addresses(checker, program, data)?;
    Ok(())
}
