//! The ways into and out of the shim, and the only `svc` instructions that reach the kernel.
//!
//! The thread register that programs may write, and that no library uses, points to the thread's `Block`.
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};
use core::mem::offset_of;
use core::ops::Range;

use linux_raw_sys::general::{__NR_rt_sigreturn, __NR_sigreturn, PROT_EXEC, PROT_READ, PROT_WRITE};
use mvx_abi::table::Arguments;

use super::registers::{ARM_TRAP, IF_THEN, Registers, THUMB};
use crate::arch::ilp32::{self, Context};
use crate::sys::Errno;
use crate::thread::Block;

/// The calls that only ARM has, from `asm/unistd.h`.
const FLUSH_CACHE: u32 = 0xf_0002;
const SET_TLS: u32 = 0xf_0005;
const GET_TLS: u32 = 0xf_0006;

/// The signature with which glibc registers its restartable-sequence area.
pub const RSEQ_SIGNATURE: u64 = 0xe7f5_def3;

const _: () = assert!(offset_of!(Context, registers) == 0);

global_asm!(
    r#"
    .macro symbol name
        .globl \name
        .hidden \name
        .type \name, %function
        \name:
    .endm
    @ For a handler that brings no way back of its own. An unwinder looks just before the return address.
    .macro restorer name, number, registers
        .fnstart
        .save {{r0-r15}}
        .pad #\registers
        nop
    symbol \name
        mov r7, #\number
        .inst {trap}
        .fnend
    .endm

    .text
    .arm
    .fpu vfpv3-d16
    .balign 4
    restorer mvx_restore, {sigreturn}, 32
    restorer mvx_restore_with_info, {rt_sigreturn}, 160

    symbol mvx_program_call
        .fnstart
        .save {{r4, r5, r7, lr}}
        push {{r4, r5, r7, lr}}
        mov r7, r0
        ldm r1, {{r0-r5}}
        .inst {trap}
        pop {{r4, r5, r7, pc}}
        .fnend

    symbol mvx_entry_start
    symbol mvx_enter_diverted
        mrc p15, 0, r0, c13, c0, 2
        add r1, r0, #{vectors}
        vstmia r1!, {{d0-d15}}
        vmrs r2, fpscr
        str r2, [r1]
        bl {enter}
    symbol mvx_resume
        mrc p15, 0, r0, c13, c0, 2
        ldr r1, [r0, #{status}]
        movw r2, #{if_then} & 0xffff
        movt r2, #{if_then} >> 16
        tst r1, r2
        bne {resume_in_block}
        add r2, r0, #{vectors}
        vldmia r2!, {{d0-d15}}
        ldr r2, [r2]
        vmsr fpscr, r2
        @ Loading an odd address enters Thumb code.
        ldr r2, [r0, #{pc}]
        tst r1, #{thumb}
        orrne r2, #1
        str r2, [r0, #{pc}]
        msr APSR_nzcvqg, r1
        @ ldm r0, with all sixteen registers, which assemblers frown on.
        .inst 0xe890ffff

    symbol mvx_probe_read
        ldrb r0, [r0]
        mov r0, #1
        bx lr
    symbol mvx_probe_write
        ldrexb r1, [r0]
        strexb r2, r1, [r0]
        cmp r2, #0
        bne mvx_probe_write
        mov r0, #1
        bx lr
    symbol mvx_probe_failed
        mov r0, #0
        bx lr

    symbol mvx_call_on_stack
        mov sp, r0
        mov r0, r2
        mov lr, #0
        bx r1

    symbol mvx_syscall
        push {{r4, r5, r7, lr}}
        mov r7, r0
        ldm r1, {{r0-r5}}
        svc #0
        pop {{r4, r5, r7, pc}}
    symbol mvx_clone
        push {{r4-r7, lr}}
        mov r7, r0
        mov r6, r2
        ldm r1, {{r0-r5}}
        svc #0
        cmp r0, #0
        popne {{r4-r7, pc}}
        mov r0, r6
        bl {born}
        b mvx_resume
    symbol mvx_return_through
        mov sp, r0
        mov r7, #{sigreturn}
        svc #0
    symbol mvx_signal_return
        mov r7, #{rt_sigreturn}
        svc #0
    symbol mvx_allowed_end

    @ Unwinding tables name these, though nothing here unwinds, and an unwinder knows the numbered ones by itself.
    symbol rust_eh_personality
    symbol __aeabi_unwind_cpp_pr0
    symbol __aeabi_unwind_cpp_pr1
        udf #0
    "#,
    trap = const ARM_TRAP,
    vectors = const offset_of!(Context, vectors),
    pc = const offset_of!(Registers, pc),
    status = const offset_of!(Registers, status),
    thumb = const THUMB,
    if_then = const IF_THEN,
    sigreturn = const __NR_sigreturn,
    rt_sigreturn = const __NR_rt_sigreturn,
    enter = sym ilp32::enter,
    born = sym crate::thread::born,
    resume_in_block = sym super::frame::resume_in_conditional_block,
);

unsafe extern "C" {
    pub fn mvx_program_call(number: u32, arguments: &[u32; 6]) -> u32;
    pub fn mvx_restore();
    pub fn mvx_restore_with_info();
    /// Has the kernel load the signal frame at `frame`.
    pub fn mvx_return_through(frame: u32) -> !;
}

/// Makes `block` the calling thread's.
pub fn adopt(block: &'static Block) -> Result<(), Errno> {
    // SAFETY: only the shim uses this register, and the block outlives the thread.
    unsafe { asm!("mcr p15, 0, {}, c13, c0, 2", in(reg) block, options(nostack, preserves_flags)) };
    Ok(())
}

#[inline]
pub fn current_block() -> &'static Block {
    let block: *const Block;
    // SAFETY: a thread adopts its block before it unblocks signals or runs the program.
    unsafe {
        asm!("mrc p15, 0, {}, c13, c0, 2", out(reg) block, options(nostack, nomem, preserves_flags));
        &*block
    }
}

pub fn thread_pointer() -> u64 {
    let pointer: u32;
    // SAFETY: reads the register that the ABI keeps it in.
    unsafe { asm!("mrc p15, 0, {}, c13, c0, 3", out(reg) pointer, options(nostack, nomem, preserves_flags)) };
    pointer.into()
}

/// The kernel has no Syscall User Dispatch for ARM.
pub fn arm_backstop() -> Result<bool, Errno> {
    Ok(false)
}

/// Makes the processor fetch what has been written to the range.
pub fn flush_code(range: Range<u64>) {
    // SAFETY: the call changes no memory.
    unsafe { ilp32::syscall(FLUSH_CACHE, &[range.start, range.end, 0, 0, 0, 0]) };
}

pub fn serve_private_call(number: u32, arguments: &Arguments) -> Option<i64> {
    let [start, end, ..] = *arguments;
    // New code in memory that stays writable shows itself only here. That in other memory is patched already.
    if number == FLUSH_CACHE && start < end && ilp32::is_writable(start) {
        ilp32::patch_generated(start..end, PROT_READ | PROT_WRITE | PROT_EXEC);
    }
    // SAFETY: none of these touches memory, and the shim has no use for the program's thread pointer.
    [FLUSH_CACHE, SET_TLS, GET_TLS].contains(&number).then(|| unsafe { ilp32::syscall(number, arguments) })
}
