//! The call path: classifies what the program asked for, and gives it to its handler.
#![allow(unsafe_code)]

use mvx_abi::canonical::{BAD_POINTER, written_through};
use mvx_abi::memory::Memory;
use mvx_abi::table::{SPARE_SIZE, Spare};

use super::finish::{complete, finish};
use super::{events, seccomp};
use crate::arch::thread_area::Entry;
use crate::arch::uaccess::{self, ProgramMemory, copy_to_user};
use crate::arch::{self, Context};
use crate::check::{CallError, Checker, Outcome};
use crate::monitor::OrFail;
use crate::patch::library::LOADER_CODE;
use crate::prelude::*;
use crate::syscalls::memory::{limits, outside_writers};
use crate::task::{Thread, ThreadLocal};
use crate::{compat, loader, patch, syscalls};

/// Where the entry code passes control. Its `.hidden` keeps this name from the program.
#[unsafe(no_mangle)]
unsafe extern "C" fn mvx_dispatch(thread: &Thread) -> ! {
    // SAFETY: the shim is never entered from within itself, and a thread runs the program only with the turn. When
    // the checker is gone, nothing is left on this stack to drop.
    unsafe {
        let (context, scratch, local) = thread.private();
        #[cfg(target_arch = "arm")]
        patch::on_cache_flush(context);
        #[cfg(target_arch = "aarch64")]
        if thread.process().settings.is_injected != 0 {
            loader::injected::on_call(context.caller());
        }
        #[cfg(target_arch = "x86_64")]
        if context.is_trapped_call() {
            on_trapped_call(thread, context);
        }
        if arch::before_dispatch(context) {
            let checker = &mut Checker::new(thread, scratch, local.loading.fd.is_none());
            if let Err(failure) = handle(checker, context, local) {
                events::recover(checker, context, &mut local.signals, failure);
            }
            scratch.reset();
        }
        arch::resume(&thread.area)
    }
}

#[cfg(target_arch = "x86_64")]
#[cold]
fn on_trapped_call(thread: &Thread, context: &Context) {
    loader::injected::on_call(context.caller());
    // Unwinders know a signal frame by the bytes of its call, and the loader is known by where its calls come from.
    let must_stay = context.call().0 == numbers::rt_sigreturn.native() || LOADER_CODE.contains(context.caller());
    let is_to_be_patched = patch::deferred::is_pending() && patch::library::LIBC.contains(context.caller());
    if !must_stay && !is_to_be_patched && !thread.filters.is_on() && !thread.process().orders_locks.load(Relaxed) {
        patch::hot_sites::note_trap(thread, context.caller());
    }
}

/// Where the child of a `clone` starts.
#[unsafe(no_mangle)]
unsafe extern "C" fn mvx_start_child(thread: &Thread) -> ! {
    // SAFETY: the parent has made the thread for this child, and let go of it. `begin_child` waits for the turn.
    unsafe {
        // At once, since the core's signal needs it.
        thread.adopt();
        arch::arm_backstop().or_fail("arm the backstop in a child");
        let (context, scratch, local) = thread.private();
        let checker = &mut Checker::new(thread, scratch, true);
        let begun = local.cloned.take().map_or(Ok(()), |cloned| syscalls::process::clone::begin_child(checker, cloned));
        if let Err(failure) = begun.and_then(|()| finish(checker, context, &mut local.signals, Some(0))) {
            events::recover(checker, context, &mut local.signals, failure);
        }
        arch::resume(&thread.area)
    }
}

#[inline(always)]
fn handle(checker: &mut Checker<'_>, context: &mut Context, local: &mut ThreadLocal) -> Result<(), CallError> {
    let ((number, arguments), memory) = (context.call(), checker.memory());
    let mut spare = Spare::at(checker.scratch.spare());
    let mut call = match context.entry() {
        Entry::Call if number == events::LOCK_CALL && checker.process.is_serial() => {
            return events::contended_lock_call(checker, context, &mut local.signals, arguments);
        }
        Entry::Call if number == events::LOCK_CALL => {
            return events::lock_call(checker, context, &mut local.signals, arguments);
        }
        entry @ (Entry::Call | Entry::ForeignCall)
            if checker.thread.filters.is_on() && !seccomp::allows(checker, context, local, entry == Entry::Call)? =>
        {
            return Ok(());
        }
        Entry::Call => Call::classify(&OutsideShim(memory), number, arguments, &mut spare),
        Entry::ForeignCall => Call::event(Call::UNKNOWN, number.into()),
        Entry::Interrupt => return events::interrupt(checker, context, local),
        Entry::Fault => return events::fault(checker, context, &mut local.signals),
    };
    patch::deferred::before_call(context, &call);
    sanitize(&mut call, memory, checker.scratch.spare());
    if checker.process.shares_descriptors.load(Relaxed) {
        checker.process.descriptors.with(|table| table.forget_plain_files());
    }
    let local_outcome = match LOADER_CODE.contains(context.caller()) {
        true => loader::libraries::on_call(checker, &mut local.loading, &call),
        false => syscalls::fs::special::run(checker, context, &call),
    };
    let outcome = match local_outcome.or_else(|| compat::on_call(checker, context, &mut local.signals, &mut call)) {
        Some(outcome) => outcome,
        None if call.spec.handler == Handler::SignalReturn => {
            syscalls::signal::end_handler(checker, context, &mut local.signals, &call)?;
            return finish(checker, context, &mut local.signals, None);
        }
        None if limits::is_allocation(&call) => allocate(checker, context, local, call),
        None => {
            outside_writers::before_call(checker, &call)?;
            syscalls::run(checker, context, local, &mut call)
        }
    };
    let result = if let Err(CallError::Errno(Errno(number))) = outcome { error(number) } else { outcome? };
    outside_writers::after_call(checker, &call);
    complete(checker, context, &mut local.signals, spare.complete(&memory, result))
}

#[inline(never)]
fn allocate(checker: &mut Checker<'_>, context: &Context, local: &mut ThreadLocal, call: Call) -> Outcome {
    limits::allocate(checker, &call, |checker| syscalls::run(checker, context, local, &mut { call }))
}

/// A register that is not compared must not reach the kernel. And the kernel and the shim work on the program's
/// pointers with the protection key open, so one that leads into the shim's memory becomes a bad one.
#[inline(always)]
fn sanitize(call: &mut Call, memory: ProgramMemory<'_>, spare: u64) {
    if call.spec.class != Class::Local {
        for (position, argument) in call.arguments.iter_mut().enumerate() {
            *argument = if position < call.spec.arguments.len() { *argument } else { 0 };
        }
    }
    for position in positions(call.spec.addresses) {
        let address = call.arguments[position];
        if uaccess::is_shims(address) && address.wrapping_sub(spare) >= SPARE_SIZE as u64 {
            call.arguments[position] = BAD_POINTER;
        }
    }
    for position in positions(call.spec.indirect) {
        if written_through(&memory, call, position, uaccess::is_shims) {
            call.arguments[position] = BAD_POINTER;
        }
    }
}

/// For rewriting a legacy call, which writes through the program's pointers by itself.
struct OutsideShim<'a>(ProgramMemory<'a>);

impl Memory for OutsideShim<'_> {
    const ARCH: Arch = Arch::NATIVE;

    #[inline]
    fn view(&self, address: u64, length: usize) -> &[u8] {
        self.0.bytes(address, length)
    }

    #[inline]
    fn write(&self, address: u64, data: &[u8]) -> Result<(), Fault> {
        copy_to_user(address, data)
    }

    #[inline]
    fn is_writable(&self, address: u64) -> bool {
        !uaccess::is_shims(address) && uaccess::is_writable(address)
    }
}
