//! Signal frames on the program's stack, laid out as the kernel does it, so that handlers, unwinders and
//! `siglongjmp` see nothing new.
#![allow(unsafe_code)]

use core::mem::offset_of;

use linux_raw_sys::general::*;
use mvx_state::signals::AltStack;

use super::context::Context;
use super::interrupted::{BRANCH_TYPE, Interrupted, restorer};
use super::records::{self, Plan};
use crate::arch::call_page;
use crate::arch::signal::{Action, SignalInfo};
use crate::arch::uaccess::{address_of, get_user, put_user};
use crate::prelude::*;
use mvx_abi::control::OWN_SIGNAL;
use mvx_state::signals::bit;

/// The list of records follows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Frame {
    info: [u8; 128],
    interrupted: Interrupted,
}

static BLOCKED: u64 = !bit(OWN_SIGNAL);
const HEAD: u64 = size_of::<Frame>() as u64;
/// The part of the processor's state that a handler may change: the condition flags, and what a branch left.
const USER_STATE: u64 = 0xf << 28 | BRANCH_TYPE;

unsafe extern "C" {
    fn mvx_enter_handler();
    fn mvx_return_through(frame: u64) -> !;
}

fn frame_of(context: &Context) -> Frame {
    let mut frame = Frame::zeroed();
    (frame.interrupted.registers, frame.interrupted.fault_address) = (context.registers, context.fault_address);
    frame
}

/// Makes the thread go on in `action`'s handler. `stack_top` is the alternate stack's, if it is to be entered.
pub fn push_signal_frame(
    context: &mut Context,
    (action, info): (&Action, &SignalInfo),
    (stack_top, saved_stack, saved_mask): (Option<u64>, AltStack, u64),
) -> Result<(), Fault> {
    let plan = Plan::of(context);
    // Above the frame, a link in the chain of frame pointers.
    let link = stack_top.unwrap_or(context.registers.sp).wrapping_sub(16) & !15;
    let address = link.wrapping_sub(HEAD + plan.size);
    let mut frame = Frame { info: info.native(), ..frame_of(context) };
    (frame.interrupted.stack, frame.interrupted.mask) = (bytemuck::cast(saved_stack.native()), saved_mask);
    put_user(link, &[context.registers.x[29], context.registers.x[30]])?;
    put_user(address, &frame)?;
    plan.write(context, address + HEAD)?;

    let registers = &mut context.registers;
    registers.x[..3].copy_from_slice(&[info.signal.into(), address, address + offset_of!(Frame, interrupted) as u64]);
    let has_restorer = action.has(SA_RESTORER);
    (registers.x[29], registers.x[30]) = (link, if has_restorer { action.restorer } else { restorer().start });
    (registers.sp, registers.pc, registers.x[16]) = (address, action.handler, action.handler);
    registers.state &= !BRANCH_TYPE;
    (context.way_back, context.syndrome) = (mvx_enter_handler as *const () as u64, 0);
    context.scalable.clear();
    Ok(())
}

/// Does what `rt_sigreturn` does, and returns the mask and alternate stack that the frame holds.
pub fn pop_signal_frame(context: &mut Context) -> Result<(u64, AltStack), Fault> {
    let (address, state) = (context.registers.sp, context.registers.state);
    let Frame { interrupted, .. } = get_user(address)?;
    records::read(context, address + HEAD)?;
    (context.registers, context.way_back) = (interrupted.registers, 0);
    context.registers.state = interrupted.registers.state & USER_STATE | state & !USER_STATE;
    Ok((interrupted.mask, AltStack::from_native(bytemuck::cast(interrupted.stack))))
}

/// Goes on in the program through the kernel's own `rt_sigreturn`: no instruction can set every register and `pc`.
///
/// # Safety
/// As for `resume`. The frame goes to `address`, which is the thread's scratch memory.
#[cold]
#[inline(never)]
pub(super) unsafe fn restore_exactly(context: &Context, address: u64) -> ! {
    let mut frame = frame_of(context);
    // The kernel passes over an alternate stack with flags that it does not know, and so keeps the shim's.
    frame.interrupted.stack = [0, (SS_ONSTACK | SS_DISABLE).into(), 0];
    // SAFETY: the kernel fills one word. The frame is then whole, and the caller has let go of the stack.
    unsafe {
        // Blocked meanwhile, or the frame would undo what a handler has added to the mask. A sampling timer that had to
        // wait would find the program where it was, and take it for spinning.
        let masks = [SIG_SETMASK.into(), address_of(&BLOCKED), &raw mut frame.interrupted.mask as u64, 8, 0, 0];
        call_page::syscall(__NR_rt_sigprocmask, &masks);
        let _ = put_user(address, &frame).and(Plan::of(context).write(context, address + HEAD));
        mvx_return_through(address)
    }
}
