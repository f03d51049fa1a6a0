//! The only `syscall` instructions that reach the kernel. They work at any address, so that they can move to the one
//! page from which the variant's filter takes calls.
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};
use core::mem::{offset_of, transmute};

use linux_raw_sys::general::*;
use linux_raw_sys::prctl::{PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON};
use mvx_abi::address_plan::CALL_PAGE_SIZE;

use super::context::ThreadArea;
use crate::arch::thread_area::Attempt;
use crate::prelude::*;

pub(super) const NOT_STARTED: i64 = -600;

/// How far from these instructions the copy in use is.
static SHIFT: AtomicU64 = AtomicU64::new(0);

global_asm!(
    r#"
    .macro kernel_symbol name
        .globl \name
        .hidden \name
        \name:
    .endm
    .macro arguments
        mov %rdi, %rax; mov (%rsi), %rdi; mov 16(%rsi), %rdx; mov 24(%rsi), %r10
        mov 32(%rsi), %r8; mov 40(%rsi), %r9; mov 8(%rsi), %rsi
    .endm

    .text
    .p2align 6
    kernel_symbol mvx_plain_call
        arguments
        syscall
        ret
    # Takes the kernel's own registers, and goes back to r12: the kernel's mitigations spoil the prediction of a return.
    kernel_symbol mvx_interruptible
        xor %ecx, %ecx
    kernel_symbol mvx_window_start
        cmpb $0, %gs:{interrupt}
        jne 1f
        syscall
    kernel_symbol mvx_window_end
        jmp *%r12
    1:
        mov ${not_started}, %rax
        jmp *%r12
    kernel_symbol mvx_clone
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
    kernel_symbol mvx_calls_end

    .macro jump_to_copy label
        lea \label(%rip), %rax
        add {shift}(%rip), %rax
        jmp *%rax
    .endm
    kernel_symbol mvx_signal_return
        jump_to_copy 3b
    # For the patcher's C code.
    kernel_symbol mvx_syscall
        jump_to_copy mvx_plain_call
    "#,
    interrupt = const offset_of!(ThreadArea, interrupt),
    not_started = const NOT_STARTED,
    sigreturn = const __NR_rt_sigreturn,
    shift = sym SHIFT,
    options(att_syntax),
);

unsafe extern "C" {
    fn mvx_plain_call();
    fn mvx_interruptible();
    fn mvx_window_start();
    fn mvx_window_end();
    fn mvx_clone();
    fn mvx_calls_end();
    pub fn mvx_signal_return();
}

#[inline]
fn in_use(symbol: unsafe extern "C" fn()) -> *const () {
    (symbol as *const ()).wrapping_byte_add(SHIFT.load(Relaxed) as usize)
}

/// From the test for a waiting signal to the end of the interruptible call's instruction.
pub(super) fn window() -> Range<u64> {
    in_use(mvx_window_start) as u64..in_use(mvx_window_end) as u64
}

/// All of them, for `use_calls_at`.
pub fn call_instructions() -> Range<u64> {
    mvx_plain_call as *const () as u64..mvx_calls_end as *const () as u64
}

/// # Safety
/// `page` starts with an executable copy of `call_instructions`, and the process has one thread.
pub unsafe fn use_calls_at(page: u64) {
    SHIFT.store(page.wrapping_sub(call_instructions().start), Relaxed);
}

/// From now on, every call of this thread from anywhere else traps. Neither fork nor clone passes this on.
pub fn arm_backstop() -> Result<bool, Errno> {
    let (start, end) = (in_use(mvx_plain_call) as u64, in_use(mvx_calls_end) as u64);
    let length = if SHIFT.load(Relaxed) == 0 { end - start } else { CALL_PAGE_SIZE };
    let arguments = [PR_SET_SYSCALL_USER_DISPATCH.into(), PR_SYS_DISPATCH_ON.into(), start, length, 0, 0];
    // SAFETY: with no selector the kernel reads no memory, and the program has no switch to flip.
    checked(unsafe { syscall(__NR_prctl, &arguments) }).map(|_| true)
}

type Function = unsafe extern "C" fn(u64, &Arguments) -> i64;

/// # Safety
/// The call must leave the shim's own memory and descriptors as the shim expects them.
#[inline]
pub unsafe fn syscall(number: u32, arguments: &Arguments) -> i64 {
    // SAFETY: the code has this type; the rest is the caller's promise.
    unsafe { transmute::<*const (), Function>(in_use(mvx_plain_call))(number.into(), arguments) }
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

/// The child jumps to `start`, with `argument` as its first.
///
/// # Safety
/// The arguments give the child a stack of its own, and `start` never returns.
pub(super) unsafe fn clone(arguments: &Arguments, start: unsafe extern "C" fn(), argument: u64) -> i64 {
    type Clone = unsafe extern "C" fn(u64, &Arguments, u64, unsafe extern "C" fn()) -> i64;
    // SAFETY: as in `syscall`.
    unsafe { transmute::<*const (), Clone>(in_use(mvx_clone))(__NR_clone.into(), arguments, argument, start) }
}
