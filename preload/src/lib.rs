//! The shim: loaded into every variant, it takes each system call and logs it, or compares it with the log.
//!
//! Once the program runs, the shim uses nothing of libc, and works on a stack of its own.

#![no_std]

extern crate alloc;

mod arch;
mod calls;
mod channel;
mod control;
mod dispatch;
mod exchange;
mod extent;
mod guard;
mod handover;
mod heap;
mod intercept;
mod interpose;
mod libraries;
mod lock;
mod memory;
mod process;
mod quirks;
mod scratch;
mod signals;
mod space;
mod standalone;
mod start;
mod sys;
mod thread;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    control::fail(format_args!("the shim has a bug: {info}"))
}
