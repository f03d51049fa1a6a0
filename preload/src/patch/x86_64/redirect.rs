//! Sends whole functions elsewhere: the vDSO's, which make no call, and those that a quirk replaces.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use linux_raw_sys::general::*;

use super::decoder::is_movable;
use crate::arch::uaccess::{MIN_PAGE_SIZE, copy_to_user, put_user};
use crate::arch::vdso::{REAL_CLOCK, as_call, get_random};
use crate::patch::library::{self, CODE};
use crate::prelude::*;
use crate::{mm, sys};

/// Functions start on multiples of 16, so there is always room for this many bytes.
const JUMP_SIZE: usize = 12;

/// Through `rax`, which carries no argument to the functions concerned.
fn jump(target: u64) -> [u8; JUMP_SIZE] {
    let mut code = [0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0];
    code[2..10].copy_from_slice(&target.to_le_bytes());
    code
}

fn instructions(address: u64) -> impl Iterator<Item = Instruction> {
    let code = CODE.bytes(address, 64);
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().filter(|i| i.mnemonic() != Mnemonic::Endbr64)
}

/// The function that the one at `address` jumps to after setting some registers.
pub fn tail_callee(address: u64) -> Option<u64> {
    let first =
        instructions(address).find(|instruction| !matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Xor))?;
    (first.mnemonic() == Mnemonic::Jmp && first.op0_kind() == OpKind::NearBranch64).then(|| first.near_branch64())
}

/// Writes over code. `pages` must hold it, and for the vDSO be all of it.
fn overwrite<const N: usize>(pages: (u64, usize), writes: impl Iterator<Item = (u64, [u8; N])>) -> Result<(), Errno> {
    let protect = |protection: u32| mm::protect(pages.0, pages.1 as u64, protection);
    if protect(PROT_READ | PROT_WRITE | PROT_EXEC).is_ok() {
        for (address, code) in writes {
            copy_to_user(address, &code)?;
        }
        return protect(PROT_READ | PROT_EXEC).map(drop);
    }
    // A sealed mapping can still be written as a debugger does it.
    let memory = library::own_memory()?;
    writes.into_iter().try_for_each(|(address, code)| sys::write_all_at(memory.0, &code, address))
}

/// For a patch that mvx can do without, and so at any time.
pub(super) fn write_code(address: u64, code: &[u8]) -> Result<(), Errno> {
    let page = mm::page_of(address);
    let protect = |more: u32| mm::protect(page, address - page + code.len() as u64, PROT_READ | PROT_EXEC | more);
    protect(PROT_WRITE)?;
    copy_to_user(address, code)?;
    protect(0).map(drop)
}

pub fn overwrite_at<const N: usize>(address: u64, code: [u8; N]) -> Result<(), Errno> {
    let page = address & !(MIN_PAGE_SIZE as u64 - 1);
    overwrite((page, (address - page) as usize + N), [(address, code)].into_iter())
}

/// Makes the function at `address`, which no thread is in, jump to `target`.
pub fn redirect(address: u64, target: u64) -> Result<(), Errno> {
    overwrite_at(address, jump(target))
}

pub fn redirect_vdso(address: u64) -> Result<(), Errno> {
    let image = library::vdso_image(address);
    let entry = |name| library::symbol(image, name).map(|offset| image.as_ptr() as u64 + offset);
    REAL_CLOCK.store(entry("__vdso_clock_gettime").and_then(keep_callable).unwrap_or(0), Relaxed);
    let targets = [
        ("__vdso_clock_gettime", as_call::<__NR_clock_gettime> as *const ()),
        ("__vdso_clock_getres", as_call::<__NR_clock_getres> as _),
        ("__vdso_gettimeofday", as_call::<__NR_gettimeofday> as _),
        ("__vdso_time", as_call::<__NR_time> as _),
        ("__vdso_getcpu", as_call::<__NR_getcpu> as _),
        ("__vdso_getrandom", get_random as _),
    ];
    let writes = targets.map(|(name, target)| entry(name).map(|address| (address, jump(target as u64))));
    overwrite((image.as_ptr() as u64, image.len()), writes.into_iter().flatten())
}

/// An address at which the function can still be called once its start is overwritten.
fn keep_callable(address: u64) -> Option<u64> {
    let mut code = instructions(address).peekable();
    let start = code.peek()?.ip();
    let last =
        code.find(|instruction| !is_movable(instruction) || instruction.next_ip() >= address + JUMP_SIZE as u64)?;
    let (end, resume) = match last.mnemonic() {
        Mnemonic::Jmp if last.op0_kind() == OpKind::NearBranch64 => (last.ip(), last.near_branch64()),
        _ if is_movable(&last) => (last.next_ip(), last.next_ip()),
        _ => return None,
    };
    let (room, moved) = (mm::map_anonymous(0, 1, MAP_PRIVATE).ok()?, end - start);
    copy_to_user(room, CODE.bytes(start, moved as usize)).ok()?;
    // An indirect jump that needs no register.
    copy_to_user(room + moved, &[0xff, 0x25, 0, 0, 0, 0]).ok()?;
    put_user(room + moved + 6, &resume).ok()?;
    mm::protect(room, 1, PROT_READ | PROT_EXEC).ok()?;
    Some(room)
}
