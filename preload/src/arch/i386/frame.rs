//! Signal frames on the program's stack, laid out as the kernel does it, so that handlers, unwinders and
//! `siglongjmp` see nothing new. A handler that wants a `siginfo` gets another kind of frame than one that does not.
#![allow(unsafe_code)]

use core::arch::asm;
use core::arch::x86::__cpuid;
use core::mem::offset_of;

use linux_raw_sys::general::*;
use mvx_state::signals::AltStack;

use crate::arch::ilp32::i386_registers::{SignalContext, TRAP};
use crate::arch::ilp32::{Context, Interrupted};
use crate::arch::signal::{Action, SignalInfo};
use crate::arch::uaccess::{copy_from_user, copy_to_user, get_user, put_user};
use crate::prelude::*;

/// The kernel's `sigframe`, after the return address.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PlainFrame {
    signal: u32,
    machine: SignalContext,
    /// The kernel leaves this unused too. But the leader's frame does hold the alternate stack, and restores it.
    stack: [u32; 3],
    unused: [[u32; 17]; 9],
    upper_mask: u32,
}

/// The kernel's `rt_sigframe`, after the return address.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct InfoFrame {
    signal: u32,
    pointers: [u32; 2],
    info: [u8; 128],
    interrupted: Interrupted,
}

/// Where the `sigcontext` is, from the stack pointer of a handler that has just returned.
pub const PLAIN_FRAME_CONTEXT: usize = offset_of!(PlainFrame, machine);
pub const INFO_FRAME_CONTEXT: usize = offset_of!(InfoFrame, interrupted) + offset_of!(Interrupted, machine);

/// The area that `fnsave` fills comes before that of `xsave`.
pub const LEGACY_SIZE: usize = 112;
/// Offsets into the area that `xsave` fills, and its size with all of `SAVED_FEATURES`.
const CONTROL_WORD: usize = 24;
const XMM: usize = 160;
pub const SOFTWARE_BYTES: usize = 464;
const HEADER: usize = 512;
const EXTENDED_SIZE: usize = 1664;
pub const EXTENDED_MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
/// x87, SSE, AVX and AVX-512.
pub const SAVED_FEATURES: u32 = 0x67;
const SSE: u8 = 2;

#[repr(C, align(64))]
struct Extended([u8; EXTENDED_SIZE + 4]);

/// The features to save, or 0 without `xsave`. Asking the processor is slow in a virtual machine.
fn features() -> u32 {
    const HAS_XSAVE: u32 = 1 << 27;
    static KNOWN: AtomicU32 = AtomicU32::new(u32::MAX);
    if KNOWN.load(Relaxed) == u32::MAX {
        let mut enabled = 0;
        if __cpuid(1).ecx & HAS_XSAVE != 0 {
            // SAFETY: reads a register that every processor with `xsave` has.
            unsafe { asm!("xgetbv", in("ecx") 0, out("eax") enabled, out("edx") _, options(nomem, nostack)) };
        }
        KNOWN.store(enabled & SAVED_FEATURES, Relaxed);
    }
    KNOWN.load(Relaxed)
}

/// Saves the floating-point state below `top`, returns its address, and gives the handler the default settings.
fn push_floats(context: &Context, top: u32) -> Result<u32, Fault> {
    let (mut legacy, mut extended, features) = ([0u8; LEGACY_SIZE], Extended([0; _]), features());
    // SAFETY: the areas are large enough, and aligned as each instruction needs.
    unsafe {
        match features {
            0 => asm!("fxsave [{}]", in(reg) &mut extended, options(nostack)),
            _ => asm!("xsave [{}]", in(reg) &mut extended, in("eax") features, in("edx") 0, options(nostack)),
        }
        asm!("fnsave [{}]", "ldmxcsr [{}]", in(reg) &mut legacy, in(reg) &0x1f80u32, options(nostack));
    }
    let area = &mut extended.0;
    area[XMM..][..128].copy_from_slice(context.vectors.0.as_flattened());
    if features != 0 {
        area[HEADER] |= SSE;
        let software = [EXTENDED_MAGIC[0], (LEGACY_SIZE + area.len()) as u32, features, 0, EXTENDED_SIZE as u32];
        area[SOFTWARE_BYTES..][..20].copy_from_slice(bytemuck::bytes_of(&software));
        area[EXTENDED_SIZE..].copy_from_slice(&EXTENDED_MAGIC[1].to_le_bytes());
    }
    let address = (top.wrapping_sub(area.len() as u32) & !63).wrapping_sub(LEGACY_SIZE as u32);
    copy_to_user(address.into(), &legacy)?;
    copy_to_user(u64::from(address) + LEGACY_SIZE as u64, area)?;
    Ok(address)
}

fn pop_floats(context: &mut Context, address: u32) -> Result<(), Fault> {
    let legacy: [u8; LEGACY_SIZE] = get_user(address.into())?;
    let (mut extended, features) = (Extended([0; _]), features());
    let area = &mut extended.0;
    copy_from_user(&mut area[..EXTENDED_SIZE], u64::from(address) + LEGACY_SIZE as u64)?;
    context.vectors.0.as_flattened_mut().copy_from_slice(&area[XMM..][..128]);
    // Reserved bits would make the instruction fault.
    area[HEADER] &= features as u8;
    area[HEADER + 1..HEADER + 64].fill(0);
    area[CONTROL_WORD + 2..CONTROL_WORD + 4].fill(0);
    // SAFETY: the areas are aligned and valid. Rust's own vector registers are declared lost.
    unsafe {
        match features {
            0 => asm!("fxrstor [{}]", in(reg) &extended, clobber_abi("C")),
            _ => asm!("xrstor [{}]", in(reg) &extended, in("eax") features, in("edx") 0, clobber_abi("C")),
        }
        asm!("frstor [{}]", in(reg) legacy.as_ptr(), clobber_abi("C"));
    }
    Ok(())
}

unsafe extern "C" {
    fn mvx_restore();
    fn mvx_restore_with_info();
}

/// Unwinders know libc's restorers only by their bytes, which patching has changed. The shim's have tables.
fn restorer(action: &Action, usual_start: &[u8], own: unsafe extern "C" fn()) -> u32 {
    let is_usual = (action.restorer..).zip(usual_start.iter().chain(&TRAP)).all(|(at, byte)| get_user(at) == Ok(*byte));
    if action.flags & u64::from(SA_RESTORER) == 0 || is_usual {
        own as *const () as u32
    } else {
        action.restorer as u32
    }
}

/// Makes the thread go on in `action`'s handler. `stack_top` is the alternate stack's, if it is to be entered.
pub fn push_signal_frame(
    context: &mut Context,
    (action, info): (&Action, &SignalInfo),
    (stack_top, saved_stack, saved_mask): (Option<u64>, AltStack, u64),
) -> Result<(), Fault> {
    let floats = push_floats(context, stack_top.map_or(context.registers.sp, |top| top as u32))?;
    let machine = SignalContext::new(context.registers, context.fault, floats, saved_mask);
    let (signal, interrupted) = (info.signal, Interrupted::new(machine, saved_stack, saved_mask));
    let below_floats = |size: usize| floats.wrapping_sub(size as u32) & !15;

    let (address, pointers, way_back) = if action.flags & u64::from(SA_SIGINFO) == 0 {
        let (address, upper_mask) = (below_floats(size_of::<PlainFrame>()), (saved_mask >> 32) as u32);
        let frame = PlainFrame { signal, machine, stack: interrupted.stack, upper_mask, ..Zeroable::zeroed() };
        put_user(address.into(), &frame)?;
        (address, [0; 2], restorer(action, &[0x58, 0xb8, __NR_sigreturn as u8, 0, 0, 0], mvx_restore))
    } else {
        let address = below_floats(size_of::<InfoFrame>());
        let pointers =
            [offset_of!(InfoFrame, info), offset_of!(InfoFrame, interrupted)].map(|at| address.wrapping_add(at as u32));
        put_user(address.into(), &InfoFrame { signal, pointers, info: info.native(), interrupted })?;
        (address, pointers, restorer(action, &[0xb8, __NR_rt_sigreturn as u8, 0, 0, 0], mvx_restore_with_info))
    };
    let (registers, stack) = (&mut context.registers, address.wrapping_sub(4));
    put_user(stack.into(), &way_back)?;
    // For a handler that takes its arguments in registers.
    (registers.eax, [registers.edx, registers.ecx]) = (signal, pointers);
    registers.start_function(action.handler as u32, stack);
    Ok(())
}

/// Does what `sigreturn` or `rt_sigreturn` does, and returns the mask and alternate stack that the frame holds.
pub fn pop_signal_frame(context: &mut Context) -> Result<(u64, AltStack), Fault> {
    let interrupted = if context.registers.eax == __NR_sigreturn {
        // This kind's restorer has popped the signal's number.
        let frame: PlainFrame = get_user(context.registers.sp.wrapping_sub(4).into())?;
        let mask = u64::from(frame.upper_mask) << 32 | u64::from(frame.machine.old_mask);
        Interrupted::new(frame.machine, AltStack::from_native(bytemuck::cast(frame.stack)), mask)
    } else {
        get_user::<InfoFrame>(context.registers.sp.into())?.interrupted
    };
    if interrupted.machine.float_state != 0 {
        pop_floats(context, interrupted.machine.float_state)?;
    }
    context.registers.restore(&interrupted.machine.registers);
    Ok(interrupted.signal_state())
}
