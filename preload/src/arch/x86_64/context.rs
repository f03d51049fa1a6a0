//! A thread's registers: as the shim saves them, and as the kernel hands them to a signal handler.

use bytemuck::{Pod, Zeroable};
use mvx_abi::table::Arguments;

use super::{entry, kernel};
use crate::arch::Entry;
use crate::signals::SignalInfo;

/// In the order of the kernel's `sigcontext`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    pub r8: u64,
    pub r9: u64,
    pub r10: u64,
    pub r11: u64,
    pub r12: u64,
    pub r13: u64,
    pub r14: u64,
    pub r15: u64,
    pub rdi: u64,
    pub rsi: u64,
    pub rbp: u64,
    pub rbx: u64,
    pub rdx: u64,
    pub rax: u64,
    pub rcx: u64,
    pub rsp: u64,
    pub rip: u64,
    pub flags: u64,
}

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

/// The error code, trap number, old mask and faulting address.
pub type Trap = [u64; 4];

/// Where the program stopped. The shim's compiled code touches no vector state beyond `xmm`, which is why the rest
/// can stay in the processor.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Context {
    pub(super) registers: Registers,
    pub(super) xmm: [[u8; 16]; 16],
    pub(super) fault: Trap,
    /// Nonzero if `rcx`, `r11` and the flags must be restored too; a patched call may lose them.
    pub(super) exact: u64,
    entry: u32,
    /// The protection keys' rights that the program had.
    pub(super) rights: u32,
}

const CALL_SIZE: u64 = 2;
pub(super) const USUAL_FLAGS: u64 = 0x202;

impl Context {
    #[inline]
    pub fn entry(&mut self) -> Entry {
        match core::mem::take(&mut self.entry) {
            0 => Entry::Call,
            1 => Entry::Fault,
            2 => Entry::ForeignCall,
            _ => Entry::Interrupt,
        }
    }

    #[inline]
    pub fn call(&self) -> (u32, Arguments) {
        let r = &self.registers;
        (r.rax as u32, [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9])
    }

    /// The address after the call's instruction.
    #[inline]
    pub fn caller(&self) -> u64 {
        self.registers.rip
    }

    /// As `caller`, in code that is not patched.
    pub fn original_caller(&self) -> u64 {
        super::patch::original_address(self.registers.rip)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.rsp
    }

    #[inline]
    pub fn set_result(&mut self, result: i64) {
        self.registers.rax = result as u64;
    }

    /// Steps back to the call's instruction. The number is still in place, as no result has been set.
    pub fn restart_call(&mut self) {
        self.registers.rip -= CALL_SIZE;
    }

    /// The context in which the child of a `clone` starts.
    pub fn for_child(&self, stack: u64) -> Self {
        let rsp = if stack == 0 { self.registers.rsp } else { stack };
        Self { registers: Registers { rsp, ..self.registers }, ..*self }
    }

    /// Fills in what a patched call did not save, as the `syscall` instruction would have left it.
    pub(super) fn make_exact(&mut self) {
        if core::mem::replace(&mut self.exact, 1) == 0 {
            let registers = &mut self.registers;
            (registers.rcx, registers.r11, registers.flags) = (registers.rip, USUAL_FLAGS, USUAL_FLAGS);
        }
    }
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
    pub fn divert(&mut self, context: &mut Context, why: Entry) {
        (context.registers, context.fault, context.exact) = (self.registers, self.fault, 1);
        context.entry = match why {
            Entry::Call => 0,
            Entry::Fault => 1,
            Entry::ForeignCall => 2,
            Entry::Interrupt => 3,
        };
        self.registers.rip = entry::mvx_enter_diverted as *const () as u64;
        self.registers.rsp = entry::shim_stack();
        self.registers.flags = USUAL_FLAGS;
    }

    /// Whether the thread is on its way into or out of the shim, with the context half saved.
    pub fn is_in_entry_code(&self) -> bool {
        (entry::intercept_wrapper as *const () as u64..entry::mvx_entry_end as *const () as u64)
            .contains(&self.registers.rip)
    }

    /// If the fault came from a probe of the program's memory, makes the probe fail.
    pub fn fail_probe(&mut self) -> bool {
        let probes = entry::mvx_probe_read as *const () as u64..entry::mvx_probe_failed as *const () as u64;
        let is_probe = probes.contains(&self.registers.rip);
        if is_probe {
            self.registers.rip = probes.end;
        }
        is_probe
    }

    /// Ends the interruptible call that the thread is in, or, if `even_unstarted`, is about to make.
    pub fn abandon_call(&mut self, even_unstarted: bool) {
        let (window, done) = (kernel::window(), kernel::window().end);
        if !window.contains(&self.registers.rip) {
            return;
        }
        // The instruction leaves its own end in rcx. If it has, the kernel has stepped back to restart the call.
        if self.registers.rcx == done {
            (self.registers.rax, self.registers.rip) = (mvx_abi::canonical::RESTART_IF_ASKED as u64, done);
        } else if even_unstarted {
            (self.registers.rax, self.registers.rip) = (kernel::NOT_STARTED as u64, done);
        }
    }
}
