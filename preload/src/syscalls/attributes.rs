//! `getxattrat`, which has its buffer in a struct, and no register to spare for it.

use mvx_abi::canonical::BAD_POINTER;
use mvx_abi::memory::Memory;

use crate::arch::uaccess::{get_user, is_shims};
use crate::check::{Checker, Outcome};
use crate::prelude::*;

/// `struct xattr_args`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Room {
    value: u64,
    size: u32,
    flags: u32,
}

/// The buffer and its size take the places of the struct and its size.
pub fn get(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    const SIZE: usize = size_of::<Room>();
    const LARGEST: usize = 4096;
    let [.., address, size] = call.arguments;
    let room = match size as usize {
        ..SIZE => return Ok(error(EINVAL)),
        size @ ..=LARGEST if checker.memory().read(address, size)?[SIZE..].iter().all(|byte| *byte == 0) => {
            get_user::<Room>(address)?
        }
        _ => return Ok(error(E2BIG)),
    };
    if room.flags != 0 {
        return Ok(error(EINVAL));
    }
    call.arguments[4] = if is_shims(room.value) { BAD_POINTER } else { room.value };
    call.arguments[5] = room.size.into();
    checker.replicate_with(call, call.spec.class, |kernel, call| {
        let [directory, path, flags, name, value, _] = call.arguments;
        match kernel.scratch.value(&Room { value, ..room }) {
            Ok(room) => kernel.execute_with(call, [directory, path, flags, name, room, SIZE as u64]),
            Err(Fault) => error(ENOMEM),
        }
    })
}
