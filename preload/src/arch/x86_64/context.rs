//! A thread's registers, as the shim saves them.

use super::wrappers;
use crate::arch::thread_area::Entry;
use crate::prelude::*;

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
    pub(super) entry: u32,
    /// The protection keys' rights that the program had.
    pub(super) rights: u32,
}

pub type ThreadArea = crate::arch::thread_area::Area<Context>;

const CALL_SIZE: u64 = 2;
pub(super) const USUAL_FLAGS: u64 = 0x202;

impl Context {
    #[inline]
    pub fn entry(&mut self) -> Entry {
        Entry::take(&mut self.entry)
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

    /// Whether a call has come by the backstop, and not by a patch.
    #[inline]
    pub fn is_trapped_call(&self) -> bool {
        self.exact != 0 && self.entry == Entry::Call as u32
    }

    /// As `caller`, in code that is not patched.
    pub fn original_caller(&self) -> u64 {
        wrappers::original_address(self.registers.rip)
    }

    /// For a thread whose call has been patched since it made it.
    pub fn follow_patch(&mut self) {
        self.registers.rip = wrappers::patched_address(self.registers.rip);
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
