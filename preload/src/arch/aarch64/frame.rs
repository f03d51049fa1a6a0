//! Signal frames on the program's stack, laid out as the kernel does it, so that handlers, unwinders and
//! `siglongjmp` see nothing new.
#![allow(unsafe_code)]

use core::mem::{MaybeUninit, offset_of};
use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::general::*;
use mvx_abi::canonical::Fault;

use super::context::Context;
use super::interrupted::{BRANCH_TYPE, Interrupted};
use super::records::{self, Plan};
use super::{entry, instruction, kernel};
use crate::control::OrFail;
use crate::memory::ProgramMemory;
use crate::signals::{Action, SignalInfo, Stack};
use crate::sys::{self, Errno};

/// The list of records follows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Frame {
    info: [u8; 128],
    interrupted: Interrupted,
}

const HEAD: u64 = size_of::<Frame>() as u64;
/// The part of the processor's state that a handler may change: the condition flags, and what a branch left.
const USER_STATE: u64 = 0xf << 28 | BRANCH_TYPE;

/// Where handlers return to. Unwinders know a signal frame by these two instructions, so they cannot be patched. They
/// lie among data instead, and the fault of fetching them stands for the call.
#[unsafe(link_section = ".data.rel.ro")]
static RESTORER: [u32; 2] = [0xd280_0008 | __NR_rt_sigreturn << 5, instruction::CALL];

pub(super) fn restorer() -> Range<u64> {
    let start = sys::address_of(&RESTORER);
    start..start + size_of_val(&RESTORER) as u64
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
    (stack_top, saved_stack, saved_mask): (Option<u64>, Stack, u64),
) -> Result<(), Fault> {
    let plan = Plan::of(context);
    // Above the frame, a link in the chain of frame pointers.
    let link = stack_top.unwrap_or(context.registers.sp).wrapping_sub(16) & !15;
    let address = link.wrapping_sub(HEAD + plan.size);
    let mut frame = Frame { info: info.native(), ..frame_of(context) };
    (frame.interrupted.stack, frame.interrupted.mask) = (bytemuck::cast(saved_stack.native()), saved_mask);
    ProgramMemory.put(link, &[context.registers.x[29], context.registers.x[30]])?;
    ProgramMemory.put(address, &frame)?;
    plan.write(context, address + HEAD)?;

    let registers = &mut context.registers;
    registers.x[..3].copy_from_slice(&[info.signal.into(), address, address + offset_of!(Frame, interrupted) as u64]);
    let has_restorer = action.has(SA_RESTORER);
    (registers.x[29], registers.x[30]) = (link, if has_restorer { action.restorer } else { restorer().start });
    (registers.sp, registers.pc, registers.x[16]) = (address, action.handler, action.handler);
    registers.state &= !BRANCH_TYPE;
    (context.way_back, context.syndrome) = (entry::mvx_enter_handler as *const () as u64, 0);
    context.scalable.clear();
    Ok(())
}

/// Does what `rt_sigreturn` does, and returns the mask and alternate stack that the frame holds.
pub fn pop_signal_frame(context: &mut Context) -> Result<(u64, Stack), Fault> {
    let (address, state) = (context.registers.sp, context.registers.state);
    let Frame { interrupted, .. } = ProgramMemory.get(address)?;
    records::read(context, address + HEAD)?;
    (context.registers, context.way_back) = (interrupted.registers, 0);
    context.registers.state = interrupted.registers.state & USER_STATE | state & !USER_STATE;
    Ok((interrupted.mask, Stack::from_native(bytemuck::cast(interrupted.stack))))
}

/// Goes on in the program through the kernel's own `rt_sigreturn`: no instruction can set every register and `pc`.
///
/// # Safety
/// As for `resume`.
#[cold]
#[inline(never)]
pub(super) unsafe fn restore_exactly(context: &Context) -> ! {
    let mut room = MaybeUninit::<[u128; (size_of::<Frame>() + records::LARGEST).div_ceil(16)]>::uninit();
    let (address, mut frame) = (sys::address_of_mut(&mut room), frame_of(context));
    // The kernel passes over an alternate stack with flags that it does not know, and so keeps the shim's.
    frame.interrupted.stack = [0, (SS_ONSTACK | SS_DISABLE).into(), 0];
    // Blocked meanwhile, or the frame would undo what a handler has added to the mask.
    frame.interrupted.mask = sys::set_mask(!0);
    let written = ProgramMemory.put(address, &frame).and(Plan::of(context).write(context, address + HEAD));
    written.map_err(Errno::from).or_fail("restore a thread's registers");
    // SAFETY: the frame is whole, and the caller has let go of the rest of the stack.
    unsafe { kernel::return_through(address) }
}
