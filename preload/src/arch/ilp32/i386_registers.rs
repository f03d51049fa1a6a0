//! The registers, and what a call and its trap look like in them.
#![allow(unsafe_code)]

use core::arch::asm;

use linux_raw_sys::general::{SI_KERNEL, SIGSEGV, SIGSYS, SYS_USER_DISPATCH};

use crate::arch::signal::SignalInfo;
use crate::arch::thread_area::Entry;
use crate::arch::uaccess::get_user;
use crate::prelude::*;

pub const CALL: [u8; 2] = [0xcd, 0x80];
/// An interrupt that no program may raise. It differs from the call in one byte, so no thread can see half of it.
pub const TRAP: [u8; 2] = [0xcd, 0x6d];

const USUAL_FLAGS: u32 = 0x202;
/// The flags that a handler may change. With the trap or alignment flag, the shim itself would fault.
const USER_FLAGS: u32 = 0xcd5;
const LONG_MODE_SEGMENT: u16 = 0x33;

/// In the order of the kernel's `sigcontext`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    pub edi: u32,
    pub esi: u32,
    pub ebp: u32,
    pub sp: u32,
    pub ebx: u32,
    pub edx: u32,
    pub ecx: u32,
    pub eax: u32,
    trap: u32,
    error: u32,
    pub pc: u32,
    code_segment: u32,
    pub flags: u32,
}

/// The shim's compiled code touches no other vector state, which is why the rest can stay in the processor.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(16))]
pub struct Vectors(pub [[u8; 16]; 8]);

/// The kernel's `sigcontext`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SignalContext {
    data_segments: [u32; 4],
    pub registers: Registers,
    stack_at_signal: u32,
    stack_segment: u32,
    pub float_state: u32,
    pub old_mask: u32,
    address: u32,
}

impl SignalContext {
    pub fn new(registers: Registers, [trap, error, address]: [u32; 3], float_state: u32, mask: u64) -> Self {
        let [gs, es, ds, code_segment, stack_segment] = segments();
        Self {
            // The program has no `fs` of its own.
            data_segments: [gs, 0, es, ds],
            registers: Registers { trap, error, code_segment, ..registers },
            stack_at_signal: registers.sp,
            stack_segment,
            float_state,
            old_mask: mask as u32,
            address,
        }
    }

    pub fn fault(&self) -> [u32; 3] {
        [self.registers.trap, self.registers.error, self.address]
    }
}

impl Registers {
    #[inline]
    pub fn call(&self) -> (u32, [u32; 6]) {
        (self.eax, [self.ebx, self.ecx, self.edx, self.esi, self.edi, self.ebp])
    }

    #[inline]
    pub fn caller(&self) -> u32 {
        let is_called = self.pc == mvx_system_return as *const () as u32;
        if is_called { get_user(self.sp.into()).unwrap_or(0) } else { self.pc }
    }

    pub fn call_size(&self) -> u32 {
        CALL.len() as u32
    }

    pub fn set_result(&mut self, result: u32) {
        self.eax = result;
    }

    pub fn start_function(&mut self, function: u32, stack: u32) {
        (self.pc, self.sp, self.flags) = (function, stack, USUAL_FLAGS);
    }

    /// Takes over the registers of a signal frame, as far as a program may set them.
    pub fn restore(&mut self, saved: &Self) {
        *self = Self { flags: saved.flags & USER_FLAGS | USUAL_FLAGS, ..*saved };
    }

    /// If the signal came from a patched call, steps over it. The backstop has done that itself.
    pub fn pass_trap(&mut self, info: &SignalInfo) -> Option<Entry> {
        match (info.signal, info.code as u32) {
            (SIGSYS, SYS_USER_DISPATCH) if self.code_segment as u16 == LONG_MODE_SEGMENT => Some(Entry::ForeignCall),
            (SIGSYS, SYS_USER_DISPATCH) => Some(Entry::Call),
            // With this code the processor has fetched the instruction. It may be one byte, and the last of its page.
            (SIGSEGV, SI_KERNEL) if (0..).zip(TRAP).all(|(at, byte)| self.code_byte(at) == Some(byte)) => {
                self.pc += self.call_size();
                Some(Entry::Call)
            }
            _ => None,
        }
    }

    fn code_byte(&self, offset: u64) -> Option<u8> {
        get_user(u64::from(self.pc) + offset).ok()
    }
}

unsafe extern "C" {
    fn mvx_system_return();
}

/// `gs`, `es`, `ds`, `cs` and `ss`.
fn segments() -> [u32; 5] {
    let [gs, es, ds, cs, ss]: [u32; 5];
    // SAFETY: only reads them.
    unsafe {
        asm!("mov {}, gs", "mov {}, es", "mov {}, ds", out(reg) gs, out(reg) es, out(reg) ds, options(nostack, nomem));
        asm!("mov {}, cs", "mov {}, ss", out(reg) cs, out(reg) ss, options(nostack, nomem));
    }
    [gs, es, ds, cs, ss]
}
