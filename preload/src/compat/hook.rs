//! Where the quirks are reached: from each call that concerns them, and as each library is loaded.

use super::{bash, gnulib, jemalloc, libuv, mixed, openssl, temporary_names};
use crate::arch::Context;
use crate::check::{Checker, Outcome};
use crate::mm::Mapping;
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::ThreadSignals;

/// Sees a call before its handler, and may carry it out instead.
#[inline(always)]
pub fn on_call(
    checker: &mut Checker<'_>,
    context: &Context,
    signals: &mut ThreadSignals,
    call: &mut Call,
) -> Option<Outcome> {
    let process = checker.process;
    let may_concern = process.is_mixed()
        || process.descriptors.may_be_special(call.arguments[0])
        || call.spec.handler == Handler::MakePair;
    if may_concern { run(checker, context, signals, call) } else { None }
}

#[inline(never)]
fn run(checker: &mut Checker<'_>, context: &Context, signals: &mut ThreadSignals, call: &mut Call) -> Option<Outcome> {
    let is_mixed = checker.process.is_mixed();
    let mut in_mixed_run =
        || gnulib::on_call(checker, context, call).or_else(|| mixed::on_call(checker, signals, call));
    let outcome = if is_mixed { in_mixed_run() } else { None };
    outcome.or_else(|| libuv::on_call(checker, signals.mask.get(), call))
}

/// At start-up, for what the program and libc have.
pub fn on_start() {
    bash::replace_shell_seed();
    temporary_names::replace_temporary_names();
}

pub fn concerns_library(name: &[u8]) -> bool {
    openssl::concerns(name) || jemalloc::concerns(name)
}

/// `file` is the library, which is mapped at `base` and has not run yet.
pub fn on_library(file: &Fd, base: u64) -> Result<(), Errno> {
    let image = Mapping::of_file(file, sys::status(file.0)?.stx_size as usize, false)?;
    openssl::apply(image.bytes(), base).and_then(|()| jemalloc::apply(image.bytes(), base))
}
