//! The ways into and out of the shim.
//!
//! `gs` points to the thread's `Block`, whose first field is its `Context`. Opening and closing the protection key
//! takes three registers, which wait meanwhile on the thread's porch, outside the key.
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};
use core::mem::offset_of;

use linux_raw_sys::general::*;

use super::context::Context;
use crate::sys::{self, Errno};
use crate::thread::{Block, PORCH_OFFSET, PORCH_SIZE};

const ARCH_SET_GS: u64 = 0x1001;
const ARCH_SET_FS: u64 = 0x1002;
const ARCH_GET_FS: u64 = 0x1003;

const _: () = assert!(offset_of!(Block, context) == 0 && offset_of!(Context, registers) == 0);

global_asm!(
    r#"
    .macro symbol name
        .globl \name
        .hidden \name
        \name:
    .endm
    .macro each_register action
        \action r8, 0;   \action r9, 8;    \action r10, 16; \action r12, 32; \action r13, 40
        \action r14, 48; \action r15, 56;  \action rdi, 64; \action rsi, 72; \action rbp, 80
        \action rbx, 88
    .endm
    .macro save register, offset
        mov %\register, %gs:\offset
    .endm
    .macro load register, offset
        mov %gs:\offset, %\register
    .endm
    # Leaves the rights that were in force in r11.
    .macro open_key
        cmpb $0, {has_key}(%rip)
        je 8f
        xor %ecx, %ecx
        rdpkru
        mov %eax, %r11d
        xor %eax, %eax
        wrpkru
    8:  mov %r11d, %gs:{rights}
    .endm
    .macro close_key
        cmpb $0, {has_key}(%rip)
        je 9f
        mov %gs:{rights}, %eax
        xor %ecx, %ecx; xor %edx, %edx
        wrpkru
    9:
    .endm

    .text
    # What syscall_intercept puts in the place of each call. It fills in the first instruction's operand twice,
    # last with the address of intercept_wrapper. The call here is reached only to restart one, and traps.
    symbol intercept_asm_wrapper_tmpl
    symbol intercept_asm_wrapper_patch_desc_addr
    symbol intercept_asm_wrapper_wrapper_level1_addr
        movabs $0, %r11
        lea 1f(%rip), %rcx
        jmp *%r11
        syscall
    1:
    symbol intercept_asm_wrapper_tmpl_end

    # Like the syscall instruction: returns to rcx, and uses none of the caller's stack.
    .p2align 6
    symbol intercept_wrapper
        mov %rax, %gs:{porch}; mov %rdx, %gs:{porch} + 8; mov %rcx, %gs:{porch} + 16
        open_key
        each_register save
        mov %gs:{porch}, %rax; mov %gs:{porch} + 8, %rdx; mov %gs:{porch} + 16, %rcx
        mov %rax, %gs:104; mov %rdx, %gs:96; mov %rcx, %gs:128
        mov %rsp, %gs:120
        movq $0, %gs:{exact}
        mov %gs:{stack}, %rsp
    1:
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
        movaps %xmm\n, %gs:{xmm} + 16 * \n
        .endr
        mov %gs:{this}, %rdi
        push $0
        jmp {enter}
    symbol mvx_resume
    2:
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
        movaps %gs:{xmm} + 16 * \n, %xmm\n
        .endr
        each_register load
        cmpq $0, %gs:{exact}
        jne 3f
        mov %gs:104, %rax; mov %gs:96, %rdx
        mov %rax, %gs:{porch}; mov %rdx, %gs:{porch} + 8
        mov %gs:128, %r11
        mov %gs:120, %rsp
        close_key
        mov %gs:{porch}, %rax; mov %gs:{porch} + 8, %rdx
        mov %r11, %rcx
        jmp *%rcx
    3:
        mov %gs:{this}, %rsp
        add ${porch} + {porch_size}, %rsp
        mov %ss, %ecx; push %rcx
        pushq %gs:120
        pushq %gs:136
        mov %cs, %ecx; push %rcx
        pushq %gs:128
        pushq %gs:104; pushq %gs:96; pushq %gs:112
        mov %gs:24, %r11
        close_key
        pop %rcx; pop %rdx; pop %rax
        iretq

    symbol mvx_enter_diverted
        open_key
        jmp 1b
    symbol mvx_enter_child
        call {born}
        jmp 2b

    symbol mvx_probe_read
        movzbl (%rdi), %eax
        mov $1, %eax
        ret
    symbol mvx_probe_write
        lock orb $0, (%rdi)
        mov $1, %eax
        ret
    symbol mvx_probe_failed
        xor %eax, %eax
        ret

    symbol mvx_call_on_stack
        mov %rdi, %rsp
        mov %rdx, %rdi
        xor %ebp, %ebp
        push %rbp; push %rbp
        call *%rsi
        ud2
    symbol mvx_entry_end
    "#,
    exact = const offset_of!(Context, exact),
    xmm = const offset_of!(Context, xmm),
    stack = const offset_of!(Block, stack_top),
    this = const offset_of!(Block, this),
    rights = const offset_of!(Context, rights),
    porch = const PORCH_OFFSET,
    porch_size = const PORCH_SIZE,
    has_key = sym crate::guard::keys::HAS_KEY,
    enter = sym enter,
    born = sym crate::thread::born,
    options(att_syntax),
);

unsafe extern "C" {
    pub(super) fn intercept_wrapper();
    pub(super) fn mvx_enter_diverted();
    pub(super) safe fn mvx_probe_read(address: u64) -> bool;
    safe fn mvx_probe_write(address: u64) -> bool;
    pub(super) fn mvx_probe_failed();
    fn mvx_call_on_stack(top: u64, function: extern "C" fn(usize) -> !, argument: usize) -> !;
    fn mvx_enter_child();
    pub(super) fn mvx_entry_end();
    fn mvx_resume() -> !;
}

/// Entered and left by jumps, since a return after a call to the kernel is always mispredicted.
extern "C" fn enter(block: &'static Block) -> ! {
    crate::thread::enter(block);
    // SAFETY: the call is over, and the exit code needs only the context.
    unsafe { asm!("jmp {}", sym mvx_resume, options(noreturn, nostack)) }
}

/// A fault here comes back as `false`, through the shim's handler.
#[inline]
pub fn is_readable(address: u64) -> bool {
    mvx_probe_read(address)
}

#[inline]
pub fn is_writable(address: u64) -> bool {
    mvx_probe_write(address)
}

/// Starts a child in `thread::born`, on the stack of `block`.
///
/// # Safety
/// `block` is a new one that no thread runs on, and lives as long as the child uses it.
pub unsafe fn clone(flags: u64, block: &Block, parent_tid: u64, tls: u64) -> i64 {
    let arguments = [flags, block.stack_top, parent_tid, block.alive.as_ptr() as u64, tls, 0];
    // SAFETY: the child never returns into the parent's frames.
    unsafe { super::kernel::clone(&arguments, mvx_enter_child, block.this) }
}

/// Goes back to the program at once.
///
/// # Safety
/// No frame on the shim's stack holds a lock, or anything else that must be dropped.
pub unsafe fn resume() -> ! {
    // SAFETY: the exit code needs only the context.
    unsafe { mvx_resume() }
}

/// Makes `block` the calling thread's.
pub fn adopt(block: &'static Block) -> Result<(), Errno> {
    // SAFETY: only the shim uses gs, and the block outlives the thread.
    unsafe { sys::call(__NR_arch_prctl, [ARCH_SET_GS, block.this]) }.map(drop)
}

#[inline]
pub fn current_block() -> &'static Block {
    let block: *const Block;
    // SAFETY: a thread adopts its block before it unblocks signals or runs the program.
    unsafe {
        asm!("mov {}, gs:[{}]", out(reg) block, const offset_of!(Block, this), options(nostack, readonly, preserves_flags));
        &*block
    }
}

pub(super) fn shim_stack() -> u64 {
    current_block().stack_top
}

pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer in the first word that it points to.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// The signature with which glibc registers its restartable-sequence area.
pub const RSEQ_SIGNATURE: u64 = 0x5305_3053;

/// Whether the program may make this `arch_prctl`: not those that take `gs`, or change the signal frame.
pub fn allows_control(operation: u64) -> bool {
    [ARCH_SET_FS, ARCH_GET_FS].contains(&u64::from(operation as u32))
}

/// # Safety
/// `top` is the aligned end of a stack that nothing else uses.
pub unsafe fn call_on_stack(top: u64, function: extern "C" fn(usize) -> !, argument: usize) -> ! {
    // SAFETY: the caller's promise.
    unsafe { mvx_call_on_stack(top, function, argument) }
}

/// Makes a call as the program, from shim code that stands in for a library's and runs on the program's stack.
///
/// # Safety
/// The call must be sound for the caller's own memory.
#[inline]
pub unsafe fn program_call(number: u32, [a, b, c, d]: [u64; 4]) -> i64 {
    let result;
    // SAFETY: the wrapper keeps every register but these, as the instruction does. The call is only for restarts.
    unsafe {
        asm!(
            "lea rcx, [rip + 2f]", "jmp {wrapper}", "syscall", "2:",
            wrapper = sym intercept_wrapper,
            inlateout("rax") i64::from(number) => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    result
}
