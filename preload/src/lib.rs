//! The shim: loaded into every variant, it takes each system call and logs it, or compares it with the log.
//!
//! Once the program runs, the shim uses nothing of libc, and works on a stack of its own. docs/architecture.md shows
//! its layers: each module imports only from those below it.

#![no_std]

extern crate alloc;

mod arch;
mod check;
mod compat;
mod entry;
mod errno;
mod execute;
mod handover;
mod loader;
mod log;
mod mm;
mod monitor;
mod output;
mod paging;
mod patch;
mod prelude;
mod sched;
mod signal;
mod sys;
mod syscalls;
mod task;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    if mm::heap::HAS_RUN_OUT.load(core::sync::atomic::Ordering::Relaxed) {
        monitor::fail(format_args!("the shim has run out of memory: raise RLIMIT_AS and RLIMIT_DATA"));
    }
    monitor::fail(format_args!("the shim has a bug: {info}"))
}
