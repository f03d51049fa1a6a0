//! The registers, and what a call and its trap look like in them.

use linux_raw_sys::general::SIGILL;

use crate::arch::signal::SignalInfo;
use crate::arch::thread_area::Entry;
use crate::arch::uaccess::get_user;
use crate::prelude::*;

/// Permanently undefined instructions, with operands that no compiler, debugger or kernel gives a meaning.
pub const THUMB_TRAP: u16 = 0xde6d;
pub const ARM_TRAP: u32 = 0xe7f6_d7f8;

/// Bits of the status register: Thumb code, the place in a conditional block, and the arithmetic flags.
pub const THUMB: u32 = 1 << 5;
pub const IF_THEN: u32 = 0x0600_fc00;
const FLAGS: u32 = 0xf80f_0000;

/// In the order of the kernel's `sigcontext`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    pub r: [u32; 13],
    pub sp: u32,
    pub lr: u32,
    pub pc: u32,
    pub status: u32,
}

/// The lower half of the floating-point registers, which is all that the shim is compiled for.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Vectors {
    pub low: [u64; 16],
    pub control: u32,
}

/// The kernel's `sigcontext`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SignalContext {
    trap: u32,
    error: u32,
    old_mask: u32,
    pub registers: Registers,
    address: u32,
}

impl SignalContext {
    pub fn new(registers: Registers, [trap, error, address]: [u32; 3], mask: u64) -> Self {
        Self { trap, error, old_mask: mask as u32, registers, address }
    }

    pub fn fault(&self) -> [u32; 3] {
        [self.trap, self.error, self.address]
    }
}

impl Registers {
    #[inline]
    pub fn call(&self) -> (u32, [u32; 6]) {
        (self.r[7], core::array::from_fn(|position| self.r[position]))
    }

    pub fn caller(&self) -> u32 {
        self.pc
    }

    pub fn call_size(&self) -> u32 {
        if self.status & THUMB == 0 { 4 } else { 2 }
    }

    pub fn set_result(&mut self, result: u32) {
        self.r[0] = result;
    }

    /// The lowest bit of `function` says that it is Thumb code.
    pub fn start_function(&mut self, function: u32, stack: u32) {
        (self.pc, self.sp) = (function & !1, stack);
        self.status = self.status & !(FLAGS | IF_THEN | THUMB) | ((function & 1) * THUMB);
    }

    /// Takes over the registers of a signal frame, as far as a program may set them.
    pub fn restore(&mut self, saved: &Self) {
        const SETTABLE: u32 = FLAGS | IF_THEN | THUMB;
        *self = Self { status: self.status & !SETTABLE | saved.status & SETTABLE, ..*saved };
    }

    /// If the signal came from a patched call, steps over it.
    pub fn pass_trap(&mut self, info: &SignalInfo) -> Option<Entry> {
        // The processor has fetched the instruction, so reading it cannot fault.
        let is_trap = info.signal == SIGILL
            && match self.status & THUMB {
                0 => get_user(self.pc.into()) == Ok(ARM_TRAP),
                _ => get_user(self.pc.into()) == Ok(THUMB_TRAP),
            };
        is_trap.then(|| {
            self.pc += self.call_size();
            self.advance_if_then();
            Entry::Call
        })
    }

    /// What the processor does after each instruction of a conditional block. Its eight bits of state lie apart.
    fn advance_if_then(&mut self) {
        let state = self.status >> 8 & 0xfc | self.status >> 25 & 3;
        let next = if state & 7 == 0 { 0 } else { state & 0xe0 | state << 1 & 0x1f };
        self.status = self.status & !IF_THEN | (next & 0xfc) << 8 | (next & 3) << 25;
    }
}
