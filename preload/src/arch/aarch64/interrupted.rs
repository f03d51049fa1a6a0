//! A thread's registers, as the kernel hands them to a signal handler.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;

use super::context::{Context, Registers};
use super::instruction::{self, CALL, PUSH, SIZE, TRAMPOLINE, TRAP};
use super::{kernel, records};
use crate::arch::call_page;
use crate::arch::signal::SignalInfo;
use crate::arch::thread_area::Entry;
use crate::arch::uaccess::{address_of, get_user};
use crate::prelude::*;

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

/// Where handlers return to. Unwinders know a signal frame by these two instructions, so they cannot be patched. They
/// lie among data instead, and the fault of fetching them stands for the call.
#[unsafe(link_section = ".data.rel.ro")]
static RESTORER: [u32; 2] = [0xd280_0008 | __NR_rt_sigreturn << 5, instruction::CALL];

pub(super) fn restorer() -> Range<u64> {
    let start = address_of(&RESTORER);
    start..start + size_of_val(&RESTORER) as u64
}

unsafe extern "C" {
    fn mvx_enter();
    fn mvx_enter_diverted();
    fn mvx_entry_end();
}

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
        let word = |address| get_user::<u32>(address).ok();
        // With every signal blocked a probe cannot fail, so code is read only once it has been fetched.
        let was_fetched = self.fault_address != pc;
        self.registers.pc = match info.signal {
            SIGSEGV if restorer().contains(&pc) => {
                self.registers.x[8] = __NR_rt_sigreturn.into();
                restorer().end
            }
            SIGILL if word(pc) == Some(TRAP) => pc + SIZE,
            SIGSYS if info.code == SYS_SECCOMP as i32 => pc,
            SIGSYS if word(pc) == Some(CALL) => pc + SIZE,
            // A call needs no stack, though its trampoline does.
            SIGSEGV | SIGBUS if was_fetched && pc.is_multiple_of(TRAMPOLINE) && word(pc) == Some(PUSH) => {
                let last = pc + TRAMPOLINE - SIZE;
                word(last - SIZE).filter(|word| *word == instruction::POP)?;
                instruction::branch_target(word(last)?, last)?
            }
            _ => return None,
        };
        Some(Entry::Call)
    }

    /// Makes the thread enter the shim when the handler returns, as if the program had jumped there.
    /// `area` is the address of its `ThreadArea`.
    pub fn divert(&mut self, context: &mut Context, area: u64, why: Entry) {
        // The list is the kernel's, and so is sound.
        let _ = records::read(context, address_of(self) + size_of::<Self>() as u64);
        if why == Entry::Call {
            context.scalable.clear();
        }
        (context.registers, context.fault_address, context.way_back) = (self.registers, self.fault_address, 0);
        context.entry = why as u32;
        (self.registers.x[0], self.registers.sp) = (area, area);
        self.registers.pc = mvx_enter_diverted as *const () as u64;
        self.registers.state &= !BRANCH_TYPE;
    }

    /// Whether the thread is on its way into or out of the shim, with the context half saved.
    pub fn is_in_entry_code(&self) -> bool {
        (mvx_enter as *const () as u64..mvx_entry_end as *const () as u64).contains(&self.registers.pc)
    }

    pub fn set_instruction(&mut self, address: u64) {
        self.registers.pc = address;
    }

    /// Ends the interruptible call that the thread is in, or, if `even_unstarted`, is about to make.
    ///
    /// A call that the kernel has stepped back to restart looks just like one that is about to start. So a signal
    /// takes it as unstarted, and the shim makes it again under a timer; found there twice by that, it has blocked.
    pub fn abandon_call(&mut self, even_unstarted: bool) {
        let (window, registers) = (call_page::window(), &mut self.registers);
        if even_unstarted && window.contains(&registers.pc) {
            (registers.x[0], registers.pc) = (call_page::NOT_STARTED as u64, window.end);
        } else if registers.pc == window.end - SIZE && core::mem::replace(&mut registers.x[kernel::SEEN], 1) != 0 {
            (registers.x[0], registers.pc) = (RESTART_IF_ASKED as u64, window.end);
        }
    }
}
