//! A thread's registers, as the kernel hands them to a signal handler.

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::general::*;
use mvx_abi::canonical::RESTART_IF_ASKED;

use super::context::{Context, Registers};
use super::instruction::{self, CALL, PUSH, SIZE, TRAP};
use super::{entry, frame, kernel, patch, records, threads};
use crate::arch::Entry;
use crate::memory::ProgramMemory;
use crate::signals::SignalInfo;
use crate::sys;

/// The kernel's `ucontext`, up to its list of records.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Interrupted {
    flags: u64,
    link: u64,
    pub(super) stack: [u64; 3],
    pub(super) mask: u64,
    unused: [u64; 16],
    pub(super) fault_address: u64,
    pub(super) registers: Registers,
    padding: u64,
}

const _: () = assert!(size_of::<Interrupted>() == 464);

/// The bits of the processor's state that say how an indirect branch came here.
pub(super) const BRANCH_TYPE: u64 = 3 << 10;

impl Interrupted {
    pub fn instruction(&self) -> u64 {
        self.registers.pc
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.sp
    }

    pub fn set_result(&mut self, result: i64) {
        self.registers.x[0] = result as u64;
    }

    /// Keeps these signals blocked once the handler has returned.
    pub fn block(&mut self, mask: u64) {
        self.mask |= mask;
    }

    /// If the signal stands for a call, leaves the thread as if that call had just entered the kernel.
    pub fn trapped_call(&mut self, info: &SignalInfo) -> Option<Entry> {
        let pc = self.registers.pc;
        let word = |address| ProgramMemory.get::<u32>(address).ok();
        // With every signal blocked a probe cannot fail, so code is read only once it has been fetched.
        let was_fetched = self.fault_address != pc;
        self.registers.pc = match info.signal {
            SIGSEGV if frame::restorer().contains(&pc) => {
                self.registers.x[8] = __NR_rt_sigreturn.into();
                frame::restorer().end
            }
            SIGILL if word(pc) == Some(TRAP) => pc + SIZE,
            SIGSYS if info.code == SYS_SECCOMP as i32 => pc,
            SIGSYS if word(pc) == Some(CALL) => pc + SIZE,
            // A call needs no stack, though its trampoline does.
            SIGSEGV | SIGBUS if was_fetched && pc.is_multiple_of(patch::TRAMPOLINE) && word(pc) == Some(PUSH) => {
                let last = pc + patch::TRAMPOLINE - SIZE;
                word(last - SIZE).filter(|word| *word == instruction::POP)?;
                instruction::branch_target(word(last)?, last)?
            }
            _ => return None,
        };
        Some(Entry::Call)
    }

    /// Makes the thread enter the shim when the handler returns, as if the program had jumped there.
    pub fn divert(&mut self, context: &mut Context, why: Entry) {
        // The list is the kernel's, and so is sound.
        let _ = records::read(context, sys::address_of(self) + size_of::<Self>() as u64);
        if why == Entry::Call {
            context.scalable.clear();
        }
        (context.registers, context.fault_address, context.way_back) = (self.registers, self.fault_address, 0);
        context.set_entry(why);
        let block = threads::current_block();
        (self.registers.x[0], self.registers.sp) = (block.this, block.stack_top);
        self.registers.pc = entry::mvx_enter_diverted as *const () as u64;
        self.registers.state &= !BRANCH_TYPE;
    }

    /// Whether the thread is on its way into or out of the shim, with the context half saved.
    pub fn is_in_entry_code(&self) -> bool {
        (entry::mvx_enter as *const () as u64..entry::mvx_entry_end as *const () as u64).contains(&self.registers.pc)
    }

    /// If the fault came from a probe of the program's memory, makes the probe fail.
    pub fn fail_probe(&mut self) -> bool {
        let probes = entry::mvx_probe_read as *const () as u64..entry::mvx_probe_failed as *const () as u64;
        let is_probe = probes.contains(&self.registers.pc);
        if is_probe {
            self.registers.pc = probes.end;
        }
        is_probe
    }

    /// Ends the interruptible call that the thread is in, or, if `even_unstarted`, is about to make.
    ///
    /// A call that the kernel has stepped back to restart looks just like one that is about to start. So a signal
    /// takes it as unstarted, and the shim makes it again under a timer; found there twice by that, it has blocked.
    pub fn abandon_call(&mut self, even_unstarted: bool) {
        let (window, registers) = (kernel::window(), &mut self.registers);
        if even_unstarted && window.contains(&registers.pc) {
            (registers.x[0], registers.pc) = (kernel::NOT_STARTED as u64, window.end);
        } else if registers.pc == window.end - SIZE && core::mem::replace(&mut registers.x[kernel::SEEN], 1) != 0 {
            (registers.x[0], registers.pc) = (RESTART_IF_ASKED as u64, window.end);
        }
    }
}
