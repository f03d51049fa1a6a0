//! A thread's registers, as the kernel hands them to a signal handler.

use super::context::{Context, Registers, Trap, USUAL_FLAGS};
use super::entry;
use crate::arch::call_page;
use crate::arch::signal::SignalInfo;
use crate::arch::thread_area::Entry;
use crate::prelude::*;

/// The kernel's `ucontext`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Interrupted {
    pub(super) flags: u64,
    pub(super) link: u64,
    pub(super) stack: [u64; 3],
    pub(super) registers: Registers,
    pub(super) segments: u64,
    pub(super) fault: Trap,
    pub(super) vector_state: u64,
    reserved: [u64; 8],
    pub(super) mask: u64,
}

impl Interrupted {
    pub fn instruction(&self) -> u64 {
        self.registers.rip
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.rsp
    }

    pub fn set_result(&mut self, result: i64) {
        self.registers.rax = result as u64;
    }

    /// Keeps these signals blocked when the handler returns.
    pub fn block(&mut self, signals: u64) {
        self.mask |= signals;
    }

    /// The kind of call, if an instruction has raised this signal in the place of making one.
    pub fn trapped_call(&mut self, info: &SignalInfo) -> Option<Entry> {
        use linux_raw_sys::general::{SIGSYS, SYS_SECCOMP, SYS_USER_DISPATCH};
        const AUDIT_ARCH_X86_64: u64 = 0xc000_003e;
        // The number and the convention lie where a sent signal has its value.
        let kind = if info.value >> 32 == AUDIT_ARCH_X86_64 { Entry::Call } else { Entry::ForeignCall };
        // The filter traps only the vsyscall page, after the kernel has returned from it.
        (info.signal == SIGSYS && [SYS_USER_DISPATCH, SYS_SECCOMP].contains(&(info.code as u32))).then_some(kind)
    }

    /// Makes the thread enter the shim when the handler returns, as if the program had jumped there.
    /// `area` is the address of its `ThreadArea`.
    pub fn divert(&mut self, context: &mut Context, area: u64, why: Entry) {
        (context.registers, context.fault, context.exact) = (self.registers, self.fault, 1);
        context.entry = why as u32;
        self.registers.rip = entry::mvx_enter_diverted as *const () as u64;
        self.registers.rsp = area;
        self.registers.flags = USUAL_FLAGS;
    }

    /// Whether the thread is on its way into or out of the shim, with the context half saved.
    pub fn is_in_entry_code(&self) -> bool {
        (entry::intercept_wrapper as *const () as u64..entry::mvx_entry_end as *const () as u64)
            .contains(&self.registers.rip)
    }

    pub fn set_instruction(&mut self, address: u64) {
        self.registers.rip = address;
    }

    /// Ends the interruptible call that the thread is in, or, if `even_unstarted`, is about to make.
    pub fn abandon_call(&mut self, even_unstarted: bool) {
        let (window, done) = (call_page::window(), call_page::window().end);
        if !window.contains(&self.registers.rip) {
            return;
        }
        // The instruction leaves its own end in rcx. If it has, the kernel has stepped back to restart the call.
        if self.registers.rcx == done {
            (self.registers.rax, self.registers.rip) = (mvx_abi::canonical::RESTART_IF_ASKED as u64, done);
        } else if even_unstarted {
            (self.registers.rax, self.registers.rip) = (call_page::NOT_STARTED as u64, done);
        }
    }
}
