//! The ways into and out of the shim.
//!
//! `gs` points to the thread's `ThreadArea`, whose first field is its `Context`. Opening and closing the protection key
//! takes three registers, which wait meanwhile in the thread's spill area, outside the key.
//!
//! Both ways are jumps, since the kernel's mitigations make every return across a system call a misprediction.
#![allow(unsafe_code)]

use core::arch::asm;
use core::mem::offset_of;

use linux_raw_sys::general::*;
use mvx_abi::control::Injection;

use super::context::{Context, ThreadArea};
use crate::arch::call_page;
use crate::arch::thread_area::{AREA_OFFSET, GUARD_SIZE, SIGNAL_STACK_SIZE, SPILL_SIZE};
use crate::prelude::*;

const ARCH_SET_GS: u64 = 0x1001;

const _: () = assert!(offset_of!(ThreadArea, context) == 0 && offset_of!(Context, registers) == 0);

assembly!(
    r#"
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

    .hidden mvx_dispatch, mvx_start_child, mvx_start_injected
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
        mov %rax, %gs:{spill}; mov %rdx, %gs:{spill} + 8; mov %rcx, %gs:{spill} + 16
        open_key
        each_register save
        mov %gs:{spill}, %rax; mov %gs:{spill} + 8, %rdx; mov %gs:{spill} + 16, %rcx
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
        jmp mvx_dispatch
    symbol mvx_resume
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
        movaps %gs:{xmm} + 16 * \n, %xmm\n
        .endr
        each_register load
        cmpq $0, %gs:{exact}
        jne 3f
        mov %gs:104, %rax; mov %gs:96, %rdx
        mov %rax, %gs:{spill}; mov %rdx, %gs:{spill} + 8
        mov %gs:128, %r11
        mov %gs:120, %rsp
        close_key
        mov %gs:{spill}, %rax; mov %gs:{spill} + 8, %rdx
        mov %r11, %rcx
        jmp *%rcx
    3:
        mov %gs:{this}, %rsp
        add ${spill} + {spill_size}, %rsp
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
        call mvx_start_child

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

# The shim's own entry point, with an Injection on the stack. The program gets zeros in its registers and below its
# stack, as from the kernel.
symbol mvx_injected
    mov %rsp, %rdi
    call mvx_start_injected
    mov {entry}(%rsp), %r11; mov {first_stack}(%rsp), %rdx
    lea {injection_size} - {used_stack}(%rsp), %rdi
    mov ${used_stack}, %ecx
    xor %eax, %eax
    rep stosb
    mov %rdx, %rsp
    .irp register, ebx, edx, esi, edi, ebp, r8d, r9d, r10d, r12d, r13d, r14d, r15d
    xor %\register, %\register
    .endr
    jmp *%r11
"#,
    entry = const offset_of!(Injection, entry),
    first_stack = const offset_of!(Injection, stack),
    injection_size = const size_of::<Injection>(),
    used_stack = const 48 << 10,
    exact = const offset_of!(Context, exact),
    xmm = const offset_of!(Context, xmm),
    stack = const offset_of!(ThreadArea, this),
    this = const offset_of!(ThreadArea, this),
    rights = const offset_of!(Context, rights),
    spill = const (GUARD_SIZE + SIGNAL_STACK_SIZE - SPILL_SIZE) as isize - AREA_OFFSET as isize,
    spill_size = const SPILL_SIZE,
    has_key = sym crate::arch::pkru::HAS_KEY,
    options(att_syntax),
);

unsafe extern "C" {
    pub fn intercept_wrapper();
    pub(super) fn mvx_enter_diverted();
    fn mvx_enter_child() -> !;
    pub(super) fn mvx_entry_end();
    fn mvx_resume() -> !;
}

/// Every call here is in the table.
#[inline]
pub fn before_dispatch(_: &mut Context) -> bool {
    true
}

/// Starts a child in `mvx_start_child`, on the stack of `area`.
///
/// # Safety
/// `area` is a new one that no thread runs on, and lives as long as the child uses it.
pub unsafe fn clone(flags: u64, area: &ThreadArea, parent_tid: u64, tls: u64) -> i64 {
    let arguments = [flags, area.this, parent_tid, area.alive.as_ptr() as u64, tls, 0];
    // SAFETY: the child never returns into the parent's frames.
    unsafe { call_page::clone_call(&arguments, mvx_enter_child, area.this) }
}

/// Goes back to the program, by a jump: a return after a call to the kernel is always mispredicted.
///
/// # Safety
/// No frame on the shim's stack holds a lock, or anything else that must be dropped.
#[inline(always)]
pub unsafe fn resume(_: &ThreadArea) -> ! {
    // SAFETY: the exit code needs only the context.
    unsafe { asm!("jmp {}", sym mvx_resume, options(noreturn, nostack)) }
}

/// Makes `area` the calling thread's.
///
/// # Safety
/// It starts a `Thread` that outlives the calling one, and that no other uses.
pub unsafe fn adopt(area: &ThreadArea) -> Result<(), Errno> {
    // SAFETY: only the shim uses gs, and the area outlives the thread.
    checked(unsafe { call_page::syscall(__NR_arch_prctl, &[ARCH_SET_GS, area.this, 0, 0, 0, 0]) }).map(drop)
}

#[inline]
pub fn current_area() -> *const ThreadArea {
    let area: *const ThreadArea;
    // SAFETY: a thread adopts its area before it unblocks signals or runs the program.
    unsafe {
        asm!("mov {}, gs:[{}]", out(reg) area, const offset_of!(ThreadArea, this), options(nostack, readonly, preserves_flags));
    }
    area
}

pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer in the first word that it points to.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// # Safety
/// `pointer` leads to valid TLS for this thread.
pub unsafe fn set_thread_pointer(pointer: u64) {
    const ARCH_SET_FS: u64 = 0x1002;
    // SAFETY: the caller's promise. The call fails only for an address of the kernel's.
    unsafe { crate::arch::syscall(linux_raw_sys::general::__NR_arch_prctl, &[ARCH_SET_FS, pointer, 0, 0, 0, 0]) };
}

/// The signature with which glibc registers its restartable-sequence area.
pub const RSEQ_SIGNATURE: u64 = 0x5305_3053;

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
