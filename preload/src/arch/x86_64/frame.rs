//! Signal frames on the program's stack, laid out as the kernel does it, so that handlers, unwinders and
//! `siglongjmp` see nothing new.
#![allow(unsafe_code)]

use core::arch::asm;
use core::arch::x86_64::__cpuid_count;

use mvx_state::signals::AltStack;

use super::context::{Context, USUAL_FLAGS};
use super::interrupted::Interrupted;
use super::wrappers;
use crate::arch::signal::{Action, SignalInfo};
use crate::arch::uaccess::{copy_from_user, copy_to_user, get_user};
use crate::prelude::*;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Frame {
    return_address: u64,
    interrupted: Interrupted,
    info: SignalInfo,
}

const RED_ZONE: u64 = 128;
/// Offsets into the area that `xsave` fills.
const CONTROL_WORD: usize = 24;
const XMM: usize = 160;
const SOFTWARE_BYTES: usize = 464;
const HEADER: usize = 512;
const MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
/// x87, SSE, AVX and AVX-512. Protection keys are left out, so that a forged frame cannot open one.
const SAVED_FEATURES: u64 = 0xe7;
const SSE: u64 = 2;
const LARGEST_AREA: usize = 2752;
/// The flags that a handler may change.
const USER_FLAGS: u64 = 0x5_0dd5;

#[repr(C, align(64))]
struct VectorState([u8; LARGEST_AREA]);

/// The features to save and the size of their area. Asking the processor is slow in a virtual machine.
fn features() -> (u64, usize) {
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    if KNOWN.load(Relaxed) == 0 {
        let enabled: u32;
        // SAFETY: reads a register that every processor with `xsave` has.
        unsafe { asm!("xgetbv", in("ecx") 0, out("eax") enabled, out("edx") _, options(nomem, nostack)) };
        let features = u64::from(enabled) & SAVED_FEATURES;
        let ends = (2..8).filter(|bit| features >> bit & 1 != 0).map(|bit| __cpuid_count(0xd, bit));
        let size = ends.map(|leaf| leaf.ebx + leaf.eax).fold(HEADER as u32 + 64, u32::max);
        KNOWN.store(u64::from(size) << 32 | features, Relaxed);
    }
    let known = KNOWN.load(Relaxed);
    (known & SAVED_FEATURES, ((known >> 32) as usize).min(LARGEST_AREA - 4))
}

/// Makes the thread go on in `action`'s handler. `stack_top` is the alternate stack's, if it is to be entered.
pub fn push_signal_frame(
    context: &mut Context,
    (action, info): (&Action, &SignalInfo),
    (stack_top, saved_stack, saved_mask): (Option<u64>, AltStack, u64),
) -> Result<(), Fault> {
    context.make_exact();
    let (features, size) = features();
    let top = stack_top.unwrap_or(context.registers.rsp.wrapping_sub(RED_ZONE));
    let vector_state = top.wrapping_sub(size as u64 + 4) & !63;
    let address = (vector_state.wrapping_sub(size_of::<Frame>() as u64) & !15).wrapping_sub(8);

    let mut frame = Frame { return_address: action.restorer, interrupted: Zeroable::zeroed(), info: *info };
    let interrupted = &mut frame.interrupted;
    (interrupted.flags, interrupted.segments) = (7, 0x2b << 48 | 0x33);
    (interrupted.stack, interrupted.mask) = (bytemuck::cast(saved_stack.native()), saved_mask);
    (interrupted.registers, interrupted.fault) = (context.registers, context.fault);
    interrupted.registers.rip = wrappers::original_address(context.registers.rip);
    interrupted.vector_state = vector_state;
    copy_to_user(vector_state, &save_vector_state(context, features, size).0[..size + 4])?;
    copy_to_user(address, bytemuck::bytes_of(&frame))?;

    let registers = &mut context.registers;
    (registers.rdi, registers.rax) = (info.signal as u64, 0);
    (registers.rsi, registers.rdx) = (address + core::mem::offset_of!(Frame, info) as u64, address + 8);
    (registers.rsp, registers.rip, registers.flags) = (address, action.handler, USUAL_FLAGS);
    // SAFETY: a handler starts with the default floating-point settings; the program's are in the frame.
    unsafe { asm!("fninit", "ldmxcsr [{}]", in(reg) &0x1f80u32, options(nostack, readonly)) };
    Ok(())
}

fn save_vector_state(context: &Context, features: u64, size: usize) -> VectorState {
    let mut state = VectorState([0; LARGEST_AREA]);
    // SAFETY: the area is aligned, and large enough for every feature of `SAVED_FEATURES`.
    unsafe { asm!("xsave64 [{}]", in(reg) &mut state, in("eax") features as u32, in("edx") 0, options(nostack)) };
    let area = &mut state.0;
    area[XMM..][..256].copy_from_slice(context.xmm.as_flattened());
    area[HEADER] |= SSE as u8;
    let software = [MAGIC[0], size as u32 + 4, features as u32, 0, size as u32];
    area[SOFTWARE_BYTES..][..20].copy_from_slice(bytemuck::bytes_of(&software));
    area[size..][..4].copy_from_slice(&MAGIC[1].to_le_bytes());
    state
}

/// Does what `rt_sigreturn` does, and returns the mask and alternate stack that the frame holds.
pub fn pop_signal_frame(context: &mut Context) -> Result<(u64, AltStack), Fault> {
    let interrupted: Interrupted = get_user(context.registers.rsp)?;
    if interrupted.vector_state != 0 {
        let (features, size) = features();
        let mut state = VectorState([0; LARGEST_AREA]);
        copy_from_user(&mut state.0[..size], interrupted.vector_state)?;
        context.xmm.as_flattened_mut().copy_from_slice(&state.0[XMM..][..256]);
        // Reserved bits would make the instruction fault.
        state.0[HEADER] &= features as u8;
        state.0[HEADER + 1..HEADER + 64].fill(0);
        state.0[CONTROL_WORD + 2..CONTROL_WORD + 4].fill(0);
        // SAFETY: the area is aligned and valid. Rust's own vector registers are declared lost.
        unsafe { asm!("xrstor64 [{}]", in(reg) &state, in("eax") features as u32, in("edx") 0, clobber_abi("C")) };
    }
    (context.registers, context.exact) = (interrupted.registers, 1);
    context.registers.rip = wrappers::patched_address(interrupted.registers.rip);
    context.registers.flags = interrupted.registers.flags & USER_FLAGS | USUAL_FLAGS;
    Ok((interrupted.mask, AltStack::from_native(bytemuck::cast(interrupted.stack))))
}
