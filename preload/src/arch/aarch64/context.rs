//! A thread's registers, as the shim saves them.

use super::instruction;
use super::vectors::{Scalable, Vectors};
use crate::arch::thread_area::Entry;
use crate::prelude::*;

use crate::arch::signal::SignalInfo;
use crate::arch::uaccess::get_user;
use linux_raw_sys::general::SIGILL;

/// In the order of the kernel's `sigcontext`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    pub x: [u64; 31],
    pub sp: u64,
    pub pc: u64,
    pub state: u64,
}

/// Where the program stopped. `pc` is the program's own, never a trampoline's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Context {
    pub(super) registers: Registers,
    pub(super) vectors: Vectors,
    /// Code that pops `x16` and `x30` and goes on at `pc`. Without any, only the kernel can restore every register.
    pub(super) way_back: u64,
    pub(super) entry: u32,
    unused: u32,
    pub(super) fault_address: u64,
    /// What the processor said of a fault, or 0.
    pub(super) syndrome: u64,
    /// The program's thread pointer while the shim has put another in its place, or 0.
    pub(super) thread_pointer: u64,
    padding: u64,
    pub(super) scalable: Scalable,
}

pub type ThreadArea = crate::arch::thread_area::Area<Context>;

impl Context {
    #[inline]
    pub fn entry(&mut self) -> Entry {
        Entry::take(&mut self.entry)
    }

    #[inline]
    pub fn call(&self) -> (u32, Arguments) {
        let x = &self.registers.x;
        (x[8] as u32, [x[0], x[1], x[2], x[3], x[4], x[5]])
    }

    /// The address after the call's instruction.
    #[inline]
    pub fn caller(&self) -> u64 {
        self.registers.pc
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.sp
    }

    #[inline]
    pub fn set_result(&mut self, result: i64) {
        self.registers.x[0] = result as u64;
    }

    /// Steps back to the call's instruction. The first argument is still in place, as no result has been set.
    pub fn restart_call(&mut self) {
        self.registers.pc -= instruction::SIZE;
        // In a trampoline, the way in comes just before the way back.
        self.way_back = self.way_back.saturating_sub(instruction::SIZE);
    }

    /// The register that is to get a random number, if that is what the fault asks for.
    pub fn random_read(&self, info: &SignalInfo) -> Option<usize> {
        let word: u32 = (info.signal == SIGILL).then(|| get_user(self.registers.pc).ok())??;
        word.checked_sub(instruction::RANDOM_TRAP)
            .map(|number| number as usize)
            .filter(|it| *it < self.registers.x.len())
    }

    pub fn finish_random_read(&mut self, register: usize, value: u64) {
        self.registers.x[register] = value;
        self.registers.pc += instruction::SIZE;
    }

    /// The context in which the child of a `clone` starts.
    pub fn for_child(&self, stack: u64) -> Self {
        let sp = if stack == 0 { self.registers.sp } else { stack };
        Self { registers: Registers { sp, ..self.registers }, ..*self }
    }
}
