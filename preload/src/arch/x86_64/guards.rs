//! The register of protection keys, and `rdtsc`, which would give each variant its own time without a call.
#![allow(unsafe_code)]

use core::arch::asm;
use core::arch::x86_64::__rdtscp;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use linux_raw_sys::general::{SI_KERNEL, SIGSEGV};
use linux_raw_sys::prctl::{PR_SET_TSC, PR_TSC_ENABLE, PR_TSC_SIGSEGV};
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers;

use super::Context;
use crate::memory::ProgramMemory;
use crate::signals::SignalInfo;
use crate::sys;

pub const CAN_USE_KEYS: bool = true;

/// Only once a key has been allocated. With 0 every key is open.
#[inline]
pub fn swap_key_rights(rights: u32) -> u32 {
    let before: u32;
    // SAFETY: the processor has keys. Since this may touch memory, no access moves across it.
    unsafe {
        asm!("rdpkru", "xchg eax, {:e}", "wrpkru", inout(reg) rights => before, in("ecx") 0, out("eax") _, out("edx") _, options(nostack));
    }
    before
}

pub fn close_key(key: u64) {
    swap_key_rights(swap_key_rights(0) | 1 << (2 * key));
}

static COUNTER_TRAPS: AtomicBool = AtomicBool::new(false);

/// The vDSO's fine clocks read the counter too, so while it traps the shim asks the kernel for those.
#[inline]
pub fn counter_traps() -> bool {
    COUNTER_TRAPS.load(Relaxed)
}

/// For the calling thread and those that it starts. The loader cannot run with the trap.
pub fn trap_counter(traps: bool) {
    let mode = if traps { PR_TSC_SIGSEGV } else { PR_TSC_ENABLE };
    if sys::plain(numbers::prctl, [PR_SET_TSC.into(), mode.into()]).is_ok() && traps {
        COUNTER_TRAPS.store(true, Relaxed);
    }
}

/// The counter, and the processor's number.
pub fn read_counter() -> [u64; 2] {
    let mut processor = 0;
    trap_counter(false);
    // SAFETY: every processor that the shim runs on has the instruction.
    let counter = unsafe { __rdtscp(&mut processor) };
    trap_counter(true);
    [counter, processor.into()]
}

const RDTSC: &[u8] = &[0x0f, 0x31];
const RDTSCP: &[u8] = &[0x0f, 0x01, 0xf9];

impl Context {
    fn counter_instruction(&self) -> Option<&'static [u8]> {
        [RDTSC, RDTSCP].into_iter().find(|code| ProgramMemory.view(self.registers.rip, code.len()) == *code)
    }

    pub fn is_counter_read(&self, info: &SignalInfo) -> bool {
        info.signal == SIGSEGV && info.code == SI_KERNEL as i32 && self.counter_instruction().is_some()
    }

    pub fn finish_counter_read(&mut self, [counter, processor]: [u64; 2]) {
        let instruction = self.counter_instruction().unwrap_or(RDTSC);
        (self.registers.rax, self.registers.rdx) = (counter & 0xffff_ffff, counter >> 32);
        if instruction == RDTSCP {
            self.registers.rcx = processor;
        }
        self.registers.rip += instruction.len() as u64;
    }
}
