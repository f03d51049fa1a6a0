//! Makes a call of the program's. The table says which arguments are addresses, so each is first checked not to let
//! the kernel write or unmap the shim's memory.
#![allow(unsafe_code)]

use linux_raw_sys::general::{MAP_FIXED, MAP_FIXED_NOREPLACE, MREMAP_FIXED};
use mvx_abi::canonical::written_through;
use mvx_abi::seccomp;

use super::raw::syscall;
use crate::arch::thread_area::Attempt;
use crate::arch::uaccess::{self, ProgramMemory};
use crate::arch::{self, Context, ThreadArea};
use crate::prelude::*;

#[inline(always)]
fn check(call: &Call, arguments: &Arguments) -> Result<(), Errno> {
    let (spec, [address, length, new_length, flags, new_address, _]) = (call.spec, *arguments);
    match spec.handler {
        _ if spec.addresses == 0 && spec.handler != Handler::SignalReturn => return Ok(()),
        Handler::Map if flags as u32 & (MAP_FIXED | MAP_FIXED_NOREPLACE) == 0 => return Ok(()),
        Handler::Remap if flags as u32 & MREMAP_FIXED != 0 => {
            return uaccess::check_range(address, length).and(uaccess::check_range(new_address, new_length));
        }
        Handler::Map | Handler::Remap | Handler::Unmap | Handler::Protect | Handler::OnRange => {
            return uaccess::check_range(address, length);
        }
        // The shim carries these out in ways of its own.
        Handler::Clone
        | Handler::AttachSegment
        | Handler::SignalAction
        | Handler::SignalStack
        | Handler::SignalReturn => {
            return Err(Errno(EPERM));
        }
        _ => {}
    }
    for position in positions(spec.written | spec.addresses & !spec.pointers) {
        if uaccess::is_private(arguments[position]) {
            return Err(Errno(EFAULT));
        }
    }
    if spec.indirect != 0 && is_private_behind(&Call { arguments: *arguments, ..*call }) {
        Err(Errno(EFAULT))
    } else {
        Ok(())
    }
}

/// Through an `iovec` or the like.
fn is_private_behind(call: &Call) -> bool {
    // SAFETY: the views end within this function.
    let memory = unsafe { ProgramMemory::new() };
    positions(call.spec.indirect).any(|position| written_through(&memory, call, position, uaccess::is_private))
}

/// No signal ends the call before it starts.
#[inline]
pub fn forward(call: &Call) -> Result<u64, Errno> {
    forward_with(call, call.arguments)
}

#[inline]
pub fn forward_with(call: &Call, arguments: Arguments) -> Result<u64, Errno> {
    check(call, &arguments)?;
    // SAFETY: the call can reach only the program's memory, and scratch memory.
    unsafe { syscall(call.spec.number, arguments) }
}

/// A call by its old number, such as `open`. The program's seccomp filters may forbid the modern form that the shim
/// has made of it, so the kernel gets it as the program made it.
#[derive(Clone, Copy)]
pub struct OldCall {
    number: u32,
    arguments: Arguments,
}

impl OldCall {
    pub fn of(context: &Context) -> Self {
        let (number, arguments) = context.call();
        Self { number, arguments }
    }

    #[cold]
    fn instead_of(&self, call: &Call, modern: &Arguments) -> Option<(u32, Arguments)> {
        Some((self.number, seccomp::in_old_form(self.number, self.arguments, call, *modern)?))
    }
}

/// Makes the call unless a signal waits for the thread of `area`, and lets a signal end it.
#[inline(always)]
pub fn attempt(area: &ThreadArea, call: &Call, arguments: &Arguments, old: Option<&OldCall>) -> Attempt {
    let old = old.and_then(|old| old.instead_of(call, arguments));
    if call.spec.is_gated && old.is_none() {
        // The wait at the gate is not the program's, so no signal may end it.
        return Attempt::Returned(raw(forward_with(call, *arguments)));
    } else if let Err(refusal) = check(call, arguments) {
        return Attempt::Returned(raw(Err(refusal)));
    }
    let (number, arguments) = old.unwrap_or((call.spec.number.native(), *arguments));
    // SAFETY: as in `forward_with`. An old form has the pointers of the modern one.
    unsafe { arch::interruptible(area, number, &arguments) }
}
