//! The only `syscall` instructions that reach the kernel.
#![allow(unsafe_code)]

use core::arch::asm;
use core::mem::offset_of;

use linux_raw_sys::general::*;
use linux_raw_sys::prctl::{PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON};
use mvx_abi::address_plan::CALL_PAGE_SIZE;

use super::context::ThreadArea;
use crate::arch::call_page::*;
use crate::arch::thread_area::Attempt;
use crate::prelude::*;

assembly!(
    r#"
    .macro arguments
        mov %rdi, %rax; mov (%rsi), %rdi; mov 16(%rsi), %rdx; mov 24(%rsi), %r10
        mov 32(%rsi), %r8; mov 40(%rsi), %r9; mov 8(%rsi), %rsi
    .endm

    .text
    .p2align 6
    symbol mvx_syscall
        arguments
        syscall
        ret
    # Takes the kernel's own registers, and goes back to r12: the kernel's mitigations spoil the prediction of a return.
    symbol mvx_interruptible
        xor %ecx, %ecx
    symbol mvx_window_start
        cmpb $0, %gs:{interrupt}
        jne 1f
        syscall
    symbol mvx_window_end
        jmp *%r12
    1:
        mov ${not_started}, %rax
        jmp *%r12
    symbol mvx_clone
        push %rbx; push %r12
        mov %rdx, %rbx; mov %rcx, %r12
        arguments
        syscall
        test %rax, %rax
        jz 2f
        pop %r12; pop %rbx
        ret
    2:
        mov %rbx, %rdi
        jmp *%r12
    3:
        mov ${sigreturn}, %eax
        syscall
        ud2
    symbol mvx_calls_end

    .macro jump_to_copy label
        lea \label(%rip), %rax
        add {shift}(%rip), %rax
        jmp *%rax
    .endm
    symbol mvx_signal_return
        jump_to_copy 3b
    # For the patcher's C code.
    symbol mvx_syscall_from_c
        jump_to_copy mvx_syscall
    "#,
    interrupt = const offset_of!(ThreadArea, interrupt),
    not_started = const NOT_STARTED,
    sigreturn = const __NR_rt_sigreturn,
    shift = sym SHIFT,
    options(att_syntax),
);

/// From now on, every call of this thread from anywhere else traps. Neither fork nor clone passes this on.
pub fn arm_backstop() -> Result<bool, Errno> {
    let (Range { start, end }, shift) = (call_instructions(), SHIFT.load(Relaxed));
    let (start, length) = (start.wrapping_add(shift), if shift == 0 { end - start } else { CALL_PAGE_SIZE });
    let arguments = [PR_SET_SYSCALL_USER_DISPATCH.into(), PR_SYS_DISPATCH_ON.into(), start, length, 0, 0];
    // SAFETY: with no selector the kernel reads no memory, and the program has no switch to flip.
    checked(unsafe { syscall(__NR_prctl, &arguments) }).map(|_| true)
}

/// # Safety
/// As for `syscall`.
#[inline(always)]
pub unsafe fn interruptible(_: &ThreadArea, number: u32, &[a, b, c, d, e, f]: &Arguments) -> Attempt {
    let result;
    // SAFETY: the code changes only the registers that the instruction does; the rest is the caller's promise.
    unsafe {
        asm!(
            "lea r12, [rip + 2f]", "jmp r11", "2:",
            inlateout("rax") i64::from(number) => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            inout("r11") in_use(mvx_interruptible) => _, out("rcx") _, out("r12") _,
            options(nostack),
        );
    }
    if result == NOT_STARTED { Attempt::NotStarted } else { Attempt::Returned(result) }
}
