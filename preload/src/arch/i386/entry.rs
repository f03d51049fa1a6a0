//! The ways into and out of the shim, and the only `int $0x80` instructions that reach the kernel.
//!
//! The segment `fs`, which libc leaves alone, starts at the thread's `ThreadArea`.
#![allow(unsafe_code)]

use core::arch::asm;
use core::mem::offset_of;

use linux_raw_sys::general::*;
use linux_raw_sys::prctl::{PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON};

use super::frame::{
    EXTENDED_MAGIC, INFO_FRAME_CONTEXT, LEGACY_SIZE, PLAIN_FRAME_CONTEXT, SAVED_FEATURES, SOFTWARE_BYTES,
};
use crate::arch::ilp32::i386_registers::{Registers, SignalContext, TRAP};
use crate::arch::ilp32::{self, Context, ThreadArea};
use crate::arch::uaccess::{self, get_user};
use crate::prelude::*;

/// The signature with which glibc registers its restartable-sequence area.
pub const RSEQ_SIGNATURE: u64 = 0x5305_3053;

/// A stack pointer no further than this below the top of the shim's stack is on it.
const STACK_IN_USE: usize = 96 << 10;

const _: () = assert!(offset_of!(Context, registers) == 0);

assembly!(
    r#"
    .macro each_register action
        \action edi, 0; \action esi, 4; \action ebp, 8; \action ebx, 16; \action edx, 20; \action ecx, 24
        \action eax, 28
    .endm
    .macro save register, offset
        mov %\register, %fs:\offset
    .endm
    .macro load register, offset
        mov %fs:\offset, %\register
    .endm
    .macro keep register
        push %\register; .cfi_adjust_cfa_offset 4; .cfi_rel_offset %\register, 0
    .endm
    .macro arguments
        keep ebx; keep esi; keep edi; keep ebp
        mov 20(%esp), %eax; mov 24(%esp), %ebp
        mov (%ebp), %ebx; mov 4(%ebp), %ecx; mov 8(%ebp), %edx; mov 12(%ebp), %esi; mov 16(%ebp), %edi
    .endm
    .macro finish
        pop %ebp; pop %edi; pop %esi; pop %ebx
        ret
    .endm

    # Tells an unwinder that the register with this DWARF number is at an offset from esp.
    .macro saved_at number, offset
        .cfi_escape 0x10, \number, 3, 0x74, (\offset) & 127 | 128, (\offset) >> 7
    .endm
    # The way back from a handler. An unwinder looks just before the return address.
    .macro restorer name, number, registers
        .cfi_startproc simple
        .cfi_signal_frame
        .cfi_escape 0x0f, 4, 0x74, (\registers + {sp}) & 127 | 128, (\registers + {sp}) >> 7, 0x06
        saved_at 7, \registers; saved_at 6, \registers+4; saved_at 5, \registers+8; saved_at 3, \registers+16
        saved_at 2, \registers+20; saved_at 1, \registers+24; saved_at 0, \registers+28; saved_at 8, \registers+{pc}
        nop
    symbol \name
        .if \number == {sigreturn}
        pop %eax
        .endif
        mov $\number, %eax
        int ${trap}
        .cfi_endproc
    .endm

    .hidden mvx_dispatch, mvx_start_child, mvx_handle_signal
    .text
    restorer mvx_restore, {sigreturn}, {plain_context}+{in_context}
    restorer mvx_restore_with_info, {rt_sigreturn}, {info_context}+{in_context}

    symbol mvx_program_call
        .cfi_startproc
        arguments
        mov 20(%ebp), %ebp
        call mvx_system
        finish
        .cfi_endproc

    # What libc calls in place of the vDSO's entry. The trap is reached only to restart a call.
    symbol mvx_system
        .cfi_startproc
        jmp 1f
        int ${trap}
    symbol mvx_system_return
    3:  ret
        .cfi_endproc
    symbol mvx_entry_start
    1:  each_register save
        mov %esp, %fs:{sp}
        mov %fs:{stack}, %esp
        pushfl; popl %fs:{flags}
        cld
        call 2f
    2:  pop %eax
        sub $2b - 3b, %eax
        mov %eax, %fs:{pc}
    symbol mvx_enter_diverted
        .irp n, 0,1,2,3,4,5,6,7
        movups %xmm\n, %fs:{vectors} + 16 * \n
        .endr
        sub $12, %esp
        pushl %fs:{this}
        call mvx_dispatch
    symbol mvx_resume
        .irp n, 0,1,2,3,4,5,6,7
        movups %fs:{vectors} + 16 * \n, %xmm\n
        .endr
        each_register load
        pushl %fs:{flags}; popfl
        mov %fs:{sp}, %esp
        jmp *%fs:{pc}

    symbol mvx_probe_read
        mov 4(%esp), %eax
        movzbl (%eax), %eax
        mov $1, %eax
        ret
    symbol mvx_probe_write
        mov 4(%esp), %eax
        lock orb $0, (%eax)
        mov $1, %eax
        ret
    symbol mvx_probe_failed
        xor %eax, %eax
        ret

    symbol mvx_call_on_stack
        mov 8(%esp), %eax; mov 12(%esp), %ecx
        mov 4(%esp), %esp
        xor %ebp, %ebp
        sub $12, %esp
        push %ecx
        call *%eax
        ud2

    symbol mvx_syscall
        .cfi_startproc
        arguments
        mov 20(%ebp), %ebp
        int $0x80
        finish
        .cfi_endproc
    symbol mvx_clone
        .cfi_startproc
        arguments
        mov 28(%esp), %ebp
        int $0x80
        test %eax, %eax
        jz 5f
        finish
        .cfi_endproc
    5:  sub $12, %esp
        push %ebp
        call mvx_start_child

    # qemu-user 7.2 does not align a handler's stack.
    symbol mvx_signal_entry
        mov %esp, %ebp
        and $-16, %esp
        push %eax; push 12(%ebp); push 8(%ebp); push 4(%ebp)
        call mvx_handle_signal
        mov %ebp, %esp
        ret
    # Under qemu-user 7.2, rt_sigreturn loses the x87 state, and reloads fs and gs from descriptors that all threads
    # share. So a handler that goes on in the shim, as nearly all do, takes its frame apart here.
    symbol mvx_signal_return
        lea {info_context} + {in_context}(%esp), %ebp
        mov %fs:{stack}, %eax
        sub {sp}(%ebp), %eax
        cmp ${stack_in_use}, %eax
        ja 7f
        mov {info_context} + {float_state}(%esp), %ecx
        cmpl ${magic}, {legacy} + {software}(%ecx)
        jne 6f
        mov ${features}, %eax; xor %edx, %edx
        xrstor {legacy}(%ecx)
        jmp 8f
    6:  fxrstor {legacy}(%ecx)
    8:  frstor (%ecx)
        mov ${set_mask_call}, %eax; mov ${set_mask}, %ebx; lea {info_context} + {mask}(%esp), %ecx
        xor %edx, %edx; mov $8, %esi
        int $0x80
        # The last two words go on the stack that is returned to. It has no red zone.
        subl $8, {sp}(%ebp)
        mov {sp}(%ebp), %eax
        pushl {flags}(%ebp); popl (%eax)
        pushl {pc}(%ebp); popl 4(%eax)
        mov %ebp, %esp
        mov (%esp), %edi; mov 4(%esp), %esi; mov 8(%esp), %ebp; mov 16(%esp), %ebx
        mov 20(%esp), %edx; mov 24(%esp), %ecx; mov 28(%esp), %eax
        mov {sp}(%esp), %esp
        popfl
        ret
    7:  mov ${rt_sigreturn}, %eax
        int $0x80
        ud2
    symbol mvx_allowed_end

    # The precompiled core library names this, though nothing here unwinds.
    symbol rust_eh_personality
        ud2
    "#,
    trap = const TRAP[1],
    sp = const offset_of!(Registers, sp),
    pc = const offset_of!(Registers, pc),
    flags = const offset_of!(Registers, flags),
    vectors = const offset_of!(Context, vectors),
    stack = const offset_of!(ThreadArea, this),
    this = const offset_of!(ThreadArea, this),
    plain_context = const PLAIN_FRAME_CONTEXT,
    info_context = const INFO_FRAME_CONTEXT,
    in_context = const offset_of!(SignalContext, registers),
    float_state = const offset_of!(SignalContext, float_state),
    mask = const size_of::<SignalContext>(),
    stack_in_use = const STACK_IN_USE,
    features = const SAVED_FEATURES,
    set_mask_call = const __NR_rt_sigprocmask,
    set_mask = const SIG_SETMASK,
    legacy = const LEGACY_SIZE,
    software = const SOFTWARE_BYTES,
    magic = const EXTENDED_MAGIC[0],
    sigreturn = const __NR_sigreturn,
    rt_sigreturn = const __NR_rt_sigreturn,
    options(att_syntax),
);

unsafe extern "C" {
    pub fn mvx_signal_entry();
    fn mvx_system();
}

/// Which of a thread's segment descriptors is the shim's. The kernel chooses a free one for the first thread.
static DESCRIPTOR: AtomicU32 = AtomicU32::new(u32::MAX);

/// Makes `area` the calling thread's.
///
/// # Safety
/// It starts a `Thread` that outlives the calling one, and that no other uses.
pub unsafe fn adopt(area: &ThreadArea) -> Result<(), Errno> {
    /// A usable 32-bit data segment, whose limit counts pages.
    const KIND: u32 = 0x51;
    let mut descriptor = [DESCRIPTOR.load(Relaxed), area.this as u32, 0xf_ffff, KIND];
    // Under qemu-user 7.2 all threads share the descriptor, so another that starts may set it before it is loaded.
    loop {
        // SAFETY: only the shim uses this descriptor and fs, and the area outlives the thread.
        unsafe {
            checked(ilp32::syscall(__NR_set_thread_area, &[&raw mut descriptor as u64, 0, 0, 0, 0, 0]))?;
            asm!("mov fs, {:x}", in(reg) descriptor[0] << 3 | 3, options(nostack, preserves_flags));
        }
        if core::ptr::eq(current_area(), area) {
            DESCRIPTOR.store(descriptor[0], Relaxed);
            return Ok(());
        }
    }
}

#[inline]
pub fn current_area() -> *const ThreadArea {
    let area: *const ThreadArea;
    // SAFETY: a thread adopts its area before it unblocks signals or runs the program.
    unsafe {
        asm!("mov {}, fs:[{}]", out(reg) area, const offset_of!(ThreadArea, this), options(nostack, readonly, preserves_flags));
    }
    area
}

pub fn thread_pointer() -> u64 {
    let pointer: u32;
    // SAFETY: the ABI keeps the thread pointer in the first word that it points to.
    unsafe { asm!("mov {}, gs:[0]", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer.into()
}

/// libc makes its calls through a pointer in the thread's control block, which new threads inherit.
pub fn become_system_entry() {
    // SAFETY: the entry keeps every register but the result, as the vDSO's does.
    unsafe { asm!("mov gs:[16], {}", in(reg) mvx_system as *const (), options(nostack, preserves_flags)) };
}

/// From now on, every call of this thread from outside the shim traps, unless the kernel or emulator cannot do that.
pub fn arm_backstop() -> Result<bool, Errno> {
    let (start, end) = (ilp32::mvx_syscall as *const () as u64, ilp32::mvx_allowed_end as *const () as u64);
    let arguments = [PR_SET_SYSCALL_USER_DISPATCH.into(), PR_SYS_DISPATCH_ON.into(), start, end - start, 0, 0];
    // SAFETY: with no selector the kernel reads no memory, and the program has no switch to flip.
    match checked(unsafe { ilp32::syscall(__NR_prctl, &arguments) }) {
        Err(Errno(EINVAL)) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// The processor fetches new code by itself.
pub fn flush_code(_: core::ops::Range<u64>) {}

/// Returns false if it has made the call itself: one that only this architecture has, and that touches only the
/// caller. The leader has nothing to match that with.
pub fn before_dispatch(context: &mut Context) -> bool {
    let (number, arguments) = context.call();
    let is_private = context.is_at_call() && [__NR_set_thread_area, __NR_get_thread_area].contains(&number);
    if is_private {
        let is_shims = get_user(arguments[0]) == Ok(DESCRIPTOR.load(Relaxed)) || uaccess::is_shims(arguments[0]);
        // SAFETY: the descriptor is not the shim's, and the kernel checks the pointer.
        context.set_result(if is_shims { error(EINVAL) } else { unsafe { ilp32::syscall(number, &arguments) } });
    }
    !is_private
}
