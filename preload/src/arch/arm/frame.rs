//! Signal frames on the program's stack, laid out as the kernel does it, so that handlers, unwinders and
//! `siglongjmp` see nothing new. A handler that wants a `siginfo` finds it below the frame that any other gets.
#![allow(unsafe_code)]

use core::arch::asm;

use linux_raw_sys::general::*;
use mvx_state::signals::AltStack;

use crate::arch::ilp32::arm_registers::SignalContext;
use crate::arch::ilp32::{self, Context, Interrupted};
use crate::arch::signal::{Action, SignalInfo};
use crate::arch::uaccess::{address_of, get_user, put_user};
use crate::prelude::*;

/// The kernel's `sigframe`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Frame {
    interrupted: Interrupted,
    rest_of_mask: [u64; 15],
    floats: Floats,
    /// Zeros end the list of coprocessors.
    unused: [u64; 30],
}

/// The kernel's `vfp_sigframe`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Floats {
    magic: u32,
    size: u32,
    low: [u64; 16],
    high: [u64; 16],
    control: u32,
    padding: u32,
    exception: [u32; 4],
}

const FLOATS_MAGIC: u32 = 0x5646_5001;
const UNIT_ENABLED: u32 = 1 << 30;
const INFO_SIZE: u32 = 128;

const _: () = assert!(size_of::<Frame>() == 760 && size_of::<Floats>() == 288);

unsafe extern "C" {
    /// Reads what the loader has kept: no call, no lock, and no `errno` for an entry that is there.
    safe fn getauxval(entry: u32) -> u32;
}

fn has_upper_registers() -> bool {
    const CAPABILITIES: u32 = 16;
    const THIRTY_TWO_DOUBLES: u32 = 1 << 19;
    getauxval(CAPABILITIES) & THIRTY_TWO_DOUBLES != 0
}

impl Frame {
    fn of(context: &Context, stack: AltStack, mask: u64) -> Self {
        let mut floats = Floats {
            magic: FLOATS_MAGIC,
            size: size_of::<Floats>() as u32,
            low: context.vectors.low,
            control: context.vectors.control,
            exception: [UNIT_ENABLED, 0, 0, 0],
            ..Zeroable::zeroed()
        };
        if has_upper_registers() {
            // SAFETY: `vstmia r0, {d16-d31}`, which the target's assembler does not take, fills the array.
            unsafe { asm!(".inst 0xecc00b20", in("r0") &mut floats.high, options(nostack, preserves_flags)) };
        }
        let machine = SignalContext::new(context.registers, context.fault, mask);
        Self { interrupted: Interrupted::new(machine, stack, mask), floats, ..Zeroable::zeroed() }
    }
}

/// Makes the thread go on in `action`'s handler. `stack_top` is the alternate stack's, if it is to be entered.
pub fn push_signal_frame(
    context: &mut Context,
    (action, info): (&Action, &SignalInfo),
    (stack_top, saved_stack, saved_mask): (Option<u64>, AltStack, u64),
) -> Result<(), Fault> {
    let top = stack_top.map_or(context.registers.sp, |top| top as u32);
    let frame = top.wrapping_sub(size_of::<Frame>() as u32) & !7;
    put_user(frame.into(), &Frame::of(context, saved_stack, saved_mask))?;

    let (registers, has) = (&mut context.registers, |flag: u32| action.flags & u64::from(flag) != 0);
    let (mut bottom, mut restorer) = (frame, mvx_restore as *const ());
    if has(SA_SIGINFO) {
        (bottom, restorer) = (frame.wrapping_sub(INFO_SIZE), mvx_restore_with_info as _);
        put_user(bottom.into(), &info.native())?;
        (registers.r[1], registers.r[2]) = (bottom, frame);
    }
    registers.r[0] = info.signal;
    registers.lr = if has(SA_RESTORER) { action.restorer as u32 } else { restorer as u32 };
    registers.start_function(action.handler as u32, bottom);
    Ok(())
}

/// Does what `sigreturn` or `rt_sigreturn` does, and returns the mask and alternate stack that the frame holds.
pub fn pop_signal_frame(context: &mut Context) -> Result<(u64, AltStack), Fault> {
    let skipped = if context.registers.call().0 == __NR_rt_sigreturn { INFO_SIZE } else { 0 };
    let Frame { interrupted, floats, .. } = get_user(context.registers.sp.wrapping_add(skipped).into())?;
    if floats.magic != FLOATS_MAGIC {
        return Err(Fault);
    }
    (context.vectors.low, context.vectors.control) = (floats.low, floats.control);
    if has_upper_registers() {
        // SAFETY: `vldmia r0, {d16-d31}` loads registers that compiled code does not use.
        unsafe { asm!(".inst 0xecd00b20", in("r0") &floats.high, options(nostack, readonly, preserves_flags)) };
    }
    context.registers.restore(&interrupted.machine.registers);
    Ok(interrupted.signal_state())
}

/// Only the kernel can put a thread back into the middle of a conditional block.
pub(super) extern "C" fn resume_in_conditional_block(context: &Context) -> ! {
    let (mut frame, mut mask) = (Frame::of(context, AltStack::default(), 0), 0u64);
    // SAFETY: the kernel fills in the real mask and alternate stack, and then sets them to the same again.
    unsafe {
        ilp32::syscall(__NR_rt_sigprocmask, &[SIG_BLOCK.into(), 0, &raw mut mask as u64, 8, 0, 0]);
        ilp32::syscall(__NR_sigaltstack, &[0, &raw mut frame.interrupted.stack as u64, 0, 0, 0, 0]);
        frame.interrupted.block(mask);
        mvx_return_through(address_of(&frame) as u32)
    }
}

unsafe extern "C" {
    fn mvx_restore();
    fn mvx_restore_with_info();
    /// Has the kernel load the signal frame at `frame`.
    fn mvx_return_through(frame: u32) -> !;
}
