//! A thread's registers on each architecture: as its shim saved them, or as they are while it computes.

use std::time::{Duration, Instant};

use mvx_abi::Arch;
use mvx_unwind::{Machine, Registers};
use nix::sys::ptrace;
use nix::unistd::Pid;

/// Stand-ins for DWARF numbers in the orders below: the program counter, and a word to ignore.
const PC: u16 = 100;
const OTHER: u16 = 101;

/// The start of each architecture's `Context` in the shim, as DWARF numbers.
fn saved_order(machine: Machine) -> Vec<u16> {
    match machine {
        Machine::X86_64 => vec![8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC],
        Machine::Aarch64 => (0..32).chain([PC]).collect(),
        Machine::Arm => (0..15).chain([PC]).collect(),
        Machine::I386 => vec![7, 6, 5, 4, 3, 2, 1, 0, OTHER, OTHER, PC],
    }
}

pub const fn machine_of(arch: Arch) -> Machine {
    [Machine::X86_64, Machine::Aarch64, Machine::Arm, Machine::I386][arch as usize]
}

pub const NATIVE: Machine = machine_of(Arch::NATIVE);

fn in_order(machine: Machine, order: Vec<u16>, words: impl IntoIterator<Item = u64>) -> Registers {
    let mut registers = Registers::default();
    for (number, word) in order.into_iter().zip(words) {
        if number == PC { registers.pc = machine.code_address(word) } else { registers.set(number, Some(word)) }
    }
    registers
}

/// The little-endian words of `bytes`.
pub fn words(machine: Machine, bytes: &[u8]) -> impl Iterator<Item = u64> {
    let words = bytes.chunks_exact(machine.word().into());
    words.map(|word| word.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

/// `read` gives as much as there is at an address.
pub fn saved(machine: Machine, context: u64, read: impl Fn(u64, usize) -> Vec<u8>) -> Option<Registers> {
    let size = saved_order(machine).len() * usize::from(machine.word());
    Some(read(context, size))
        .filter(|bytes| bytes.len() == size)
        .map(|bytes| in_order(machine, saved_order(machine), words(machine, &bytes)))
}

/// On x86-64 a patched call returns to a wrapper: `jmp *%r11`, `syscall`, any instruction that the patch displaced,
/// and a jump back. Gives the address in libc that `pc` stands for.
pub fn site_of(machine: Machine, pc: u64, read: impl Fn(u64, usize) -> Vec<u8>) -> Option<u64> {
    const CALL: &[u8] = &[0x41, 0xff, 0xe3, 0x0f, 0x05];
    const JUMP_BACK: &[u8] = &[0xff, 0x25, 0, 0, 0, 0];
    let code = (machine == Machine::X86_64).then(|| read(pc.wrapping_sub(CALL.len() as u64), 48))?;
    // A call that is to be restarted stands two bytes earlier.
    let after = code.strip_prefix(CALL).or_else(|| code.get(2..)?.strip_prefix(CALL))?;
    let displaced = memchr::memmem::find(after, JUMP_BACK)?;
    u64::from_le_bytes(*after[displaced + JUMP_BACK.len()..].first_chunk()?).checked_sub(displaced as u64)
}

/// A thread that stands still under ptrace until this is dropped.
pub struct Paused(Pid);

impl Paused {
    /// With its registers, as the kernel lays them out.
    pub fn new(tid: u32) -> nix::Result<(Self, Vec<u64>)> {
        const TIMEOUT: Duration = Duration::from_secs(1);
        let (tid, start) = (Pid::from_raw(tid.cast_signed()), Instant::now());
        crate::os::restrictions::check_call("ptrace")?;
        ptrace::seize(tid, ptrace::Options::empty())?;
        let paused = Self(tid);
        ptrace::interrupt(tid)?;
        // Waiting for the stop with `wait` could take the status of a child that has just ended.
        loop {
            match live(tid) {
                Err(nix::Error::ESRCH) if start.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_micros(200)),
                registers => return Ok((paused, registers?)),
            }
        }
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        // It may have stopped for a signal just before the interruption, and must still get that.
        let is_delivery = |info: &libc::siginfo_t| info.si_code >> 8 != libc::PTRACE_EVENT_STOP;
        let signal = ptrace::getsiginfo(self.0).ok().filter(is_delivery).and_then(|info| info.si_signo.try_into().ok());
        let _ = ptrace::detach(self.0, signal);
    }
}

/// The kernel's `user_regs_struct`.
fn live(tid: Pid) -> nix::Result<Vec<u64>> {
    cfg_select! {
        target_arch = "x86_64" => ptrace::getregs(tid).map(|r| vec![
            r.r15, r.r14, r.r13, r.r12, r.rbp, r.rbx, r.r11, r.r10, r.r9, r.r8, r.rax, r.rcx, r.rdx, r.rsi, r.rdi,
            r.orig_rax, r.rip, r.cs, r.eflags, r.rsp, r.ss, r.fs_base, r.gs_base, r.ds, r.es, r.fs, r.gs,
        ]),
        target_arch = "aarch64" => ptrace::getregs(tid).map(|r| [&r.regs[..], &[r.sp, r.pc, r.pstate]].concat()),
        _ => ptrace::getsiginfo(tid).and(Err(nix::Error::ENOSYS)),
    }
}

/// The start of what `live` gives, as DWARF numbers.
fn kernel_order() -> Vec<u16> {
    match NATIVE {
        Machine::X86_64 => vec![15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, OTHER, PC, OTHER, OTHER, 7],
        _ => (0..32).chain([PC]).collect(),
    }
}

/// The registers in the words of a paused thread.
pub fn from_kernel(words: &[u64]) -> Registers {
    in_order(NATIVE, kernel_order(), words.iter().copied())
}

/// Puts `registers` in the words of a paused thread.
pub fn to_kernel(registers: &Registers, words: &mut [u64]) {
    for (number, word) in kernel_order().into_iter().zip(words) {
        *word = if number == PC { registers.pc } else { registers.get(number).unwrap_or(*word) };
    }
}

/// Whether these `live` registers are the shim's own, in the thread whose saved ones are at `context`.
pub fn is_in_shim(live: &Registers, context: u64) -> bool {
    // They lie just below the saved registers.
    const SHIM_STACKS: u64 = 256 << 10;
    context.wrapping_sub(live.get(NATIVE.stack_pointer()).unwrap_or(0)) <= SHIM_STACKS
}
