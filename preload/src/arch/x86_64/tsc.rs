//! `rdtsc`, which would give each variant its own time without a call.
#![allow(unsafe_code)]

use core::arch::x86_64::__rdtscp;

use linux_raw_sys::general::{__NR_prctl, SI_KERNEL, SIGSEGV};
use linux_raw_sys::prctl::{PR_SET_TSC, PR_TSC_ENABLE, PR_TSC_SIGSEGV};

use super::context::Context;
use crate::arch::call_page;
use crate::arch::signal::SignalInfo;
use crate::arch::uaccess::get_user;
use crate::prelude::*;

fn state() -> &'static AtomicBool {
    // SAFETY: a thread adopts its area before it runs other code, and the area outlives the thread.
    unsafe { &(*super::current_area()).counter_traps }
}

/// For the calling thread. The vDSO's fine clocks read the counter too, so while it traps the shim asks the kernel for those.
#[inline]
pub fn counter_traps() -> bool {
    state().load(Relaxed)
}

/// For the calling thread and those that it starts. The loader cannot run with the trap.
pub fn trap_counter(traps: bool) {
    let mode = if traps { PR_TSC_SIGSEGV } else { PR_TSC_ENABLE };
    // SAFETY: the call touches no memory.
    if unsafe { call_page::syscall(__NR_prctl, &[PR_SET_TSC.into(), mode.into(), 0, 0, 0, 0]) } == 0 {
        state().store(traps, Relaxed);
    }
}

/// The counter, and the processor's number.
pub fn read_counter() -> [u64; 2] {
    let (mut processor, traps) = (0, counter_traps());
    traps.then(|| trap_counter(false));
    // SAFETY: every processor that the shim runs on has the instruction.
    let counter = unsafe { __rdtscp(&mut processor) };
    traps.then(|| trap_counter(true));
    [counter, processor.into()]
}

const RDTSC: &[u8] = &[0x0f, 0x31];
const RDTSCP: &[u8] = &[0x0f, 0x01, 0xf9];
/// What stands for each in patched code: an `int` that faults in the same way.
pub const PATCHED_RDTSC: &[u8] = &[0xcd, 0x31];
pub const PATCHED_RDTSCP: &[u8] = &[0xcd, 0xf9, 0x90];

impl Context {
    fn counter_instruction(&self) -> Option<&'static [u8]> {
        let is_next = |code: &&[u8]| (self.registers.rip..).zip(*code).all(|(at, byte)| get_user(at) == Ok(*byte));
        [RDTSC, RDTSCP, PATCHED_RDTSC, PATCHED_RDTSCP].into_iter().find(is_next)
    }

    pub fn is_counter_read(&self, info: &SignalInfo) -> bool {
        info.signal == SIGSEGV && info.code == SI_KERNEL as i32 && self.counter_instruction().is_some()
    }

    pub fn finish_counter_read(&mut self, [counter, processor]: [u64; 2]) {
        let instruction = self.counter_instruction().unwrap_or(RDTSC);
        (self.registers.rax, self.registers.rdx) = (counter & 0xffff_ffff, counter >> 32);
        if instruction.len() == RDTSCP.len() {
            self.registers.rcx = processor;
        }
        self.registers.rip += instruction.len() as u64;
    }
}
