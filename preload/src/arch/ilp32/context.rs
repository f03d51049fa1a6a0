//! A thread's registers: as the shim saves them, and as the kernel hands them to a signal handler.
#![allow(unsafe_code)]

use linux_raw_sys::general::{__NR_rt_sigreturn, __NR_sigreturn};
use mvx_state::signals::AltStack;

use crate::arch::signal::SignalInfo;
use crate::arch::thread_area::Entry;
use crate::prelude::*;

#[cfg(target_arch = "arm")]
use super::arm_registers::{Registers, SignalContext, Vectors};
#[cfg(target_arch = "x86")]
use super::i386_registers::{Registers, SignalContext, Vectors};

unsafe extern "C" {
    fn mvx_entry_start();
    fn mvx_enter_diverted();
    fn mvx_allowed_end();
}

pub type ThreadArea = crate::arch::thread_area::Area<Context>;

/// The kernel's `ucontext`, up to its mask.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Interrupted {
    flags: u32,
    link: u32,
    pub(in crate::arch) stack: [u32; 3],
    pub(in crate::arch) machine: SignalContext,
    mask: [u32; 2],
}

/// Where the program stopped, with the vector registers that the shim's compiled code may touch.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(16))]
pub struct Context {
    pub(in crate::arch) registers: Registers,
    pub(in crate::arch) vectors: Vectors,
    /// The trap number, error code and faulting address.
    pub(in crate::arch) fault: [u32; 3],
    entry: u32,
}

impl Context {
    #[inline]
    pub fn entry(&mut self) -> Entry {
        Entry::take(&mut self.entry)
    }

    pub fn is_at_call(&self) -> bool {
        self.entry == 0
    }

    /// The two ways out of a handler differ only in their frame.
    #[inline]
    pub fn call(&self) -> (u32, Arguments) {
        let (number, arguments) = self.registers.call();
        (if number == __NR_sigreturn { __NR_rt_sigreturn } else { number }, arguments.map(u64::from))
    }

    /// The address after the call's instruction.
    #[inline]
    pub fn caller(&self) -> u64 {
        self.registers.caller().into()
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.sp.into()
    }

    #[inline]
    pub fn set_result(&mut self, result: i64) {
        self.registers.set_result(result as u32);
    }

    /// Steps back to the call's instruction. Its operands are still in place, as no result has been set.
    pub fn restart_call(&mut self) {
        self.registers.pc = self.registers.pc.wrapping_sub(self.registers.call_size());
    }

    /// The context in which the child of a `clone` starts.
    pub fn for_child(&self, stack: u64) -> Self {
        let mut child = *self;
        if stack != 0 {
            child.registers.sp = stack as u32;
        }
        child
    }
}

impl Interrupted {
    pub(in crate::arch) fn new(machine: SignalContext, stack: AltStack, mask: u64) -> Self {
        Self { flags: 0, link: 0, stack: bytemuck::cast(stack.native()), machine, mask: bytemuck::cast(mask) }
    }

    /// The mask and the alternate stack.
    pub(in crate::arch) fn signal_state(&self) -> (u64, AltStack) {
        (bytemuck::cast(self.mask), AltStack::from_native(bytemuck::cast(self.stack)))
    }

    /// Adds to the signals that are blocked once the handler has returned.
    pub fn block(&mut self, mask: u64) {
        self.mask = bytemuck::cast(bytemuck::cast::<_, u64>(self.mask) | mask);
    }

    pub fn instruction(&self) -> u64 {
        self.machine.registers.pc.into()
    }

    pub fn stack_pointer(&self) -> u64 {
        self.machine.registers.sp.into()
    }

    pub fn set_result(&mut self, result: i64) {
        self.machine.registers.set_result(result as u32);
    }

    /// If the signal stands for a call, leaves the thread after its instruction, and says what kind it is.
    pub fn trapped_call(&mut self, info: &SignalInfo) -> Option<Entry> {
        self.machine.registers.pass_trap(info)
    }

    /// Makes the thread enter the shim when the handler returns, as if the program had jumped there.
    /// `area` is the address of its `ThreadArea`.
    pub fn divert(&mut self, context: &mut Context, area: u64, why: Entry) {
        (context.registers, context.fault) = (self.machine.registers, self.machine.fault());
        context.entry = why as u32;
        self.machine.registers.start_function(mvx_enter_diverted as *const () as u32, area as u32);
    }

    /// Whether the thread is on its way into or out of the shim, with the context half saved.
    pub fn is_in_entry_code(&self) -> bool {
        (mvx_entry_start as *const () as u32..mvx_allowed_end as *const () as u32).contains(&self.machine.registers.pc)
    }

    pub fn set_instruction(&mut self, address: u64) {
        self.machine.registers.pc = address as _;
    }

    /// Only a leader is ever in a call that a signal should end.
    pub fn abandon_call(&mut self, _even_unstarted: bool) {}
}
