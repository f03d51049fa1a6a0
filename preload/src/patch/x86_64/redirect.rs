//! Sends whole functions elsewhere: the vDSO's, which make no call, and those that a quirk replaces.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use linux_raw_sys::general::*;

use super::decoder::is_movable;
use crate::arch::uaccess::{MIN_PAGE_SIZE, copy_to_user, get_user};
use crate::arch::vdso::{REAL_CLOCK, as_call, get_random};
use crate::patch::library::{self, CODE};
use crate::prelude::*;
use crate::sys::Lock;
use crate::{mm, sys};

/// Functions start on multiples of 16, so there is always room for this many bytes.
const JUMP_SIZE: usize = 12;

/// Through `rax`, which carries no argument to the functions concerned.
fn jump(target: u64) -> [u8; JUMP_SIZE] {
    let mut code = [0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0];
    code[2..10].copy_from_slice(&target.to_le_bytes());
    code
}

/// The function that the one at `address` jumps to after setting some registers. Every program comes here, and the
/// decoder's tables are slow to build.
pub fn tail_callee(mut address: u64) -> Option<u64> {
    loop {
        address += match *CODE.bytes(address, 5) {
            // `endbr64`, `xor` or `mov` between registers, and `mov` of a constant.
            [0xf3, 0x0f, 0x1e, 0xfa, _] => 4,
            [0x31 | 0x33 | 0x89 | 0x8b, 0xc0..=0xff, ..] => 2,
            [0xb8..=0xbf, ..] => 5,
            [0xe9, a, b, c, d] => return (address + 5).checked_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
            [0xeb, near, ..] => return (address + 2).checked_add_signed((near as i8).into()),
            _ => return None,
        };
    }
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
    *CLOCK.lock() = entry("__vdso_clock_gettime").and_then(|address| Some((address, get_user(address).ok()?)));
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

/// The vDSO's `clock_gettime`, and how it began.
static CLOCK: Lock<Option<(u64, [u8; 32])>> = Lock::new(None);

/// Lets the shim read the clock without a call.
pub(super) fn restore_clock() {
    REAL_CLOCK
        .store(CLOCK.lock().and_then(|(address, bytes)| keep_callable(address, &bytes, &[])).unwrap_or(0), Relaxed);
}

/// Makes the function at `address` take a second argument that points near it as an offset, which every variant shares.
pub fn make_second_argument_relative(address: u64) -> Result<(), Errno> {
    const REACH: u64 = 16 << 20;
    let prefix = [
        // `movabs` to `rax`, `mov %rsi, %r11`, `sub %rax, %r11`, `cmp` with `r11`, and `cmovb %r11, %rsi`.
        &[0x48, 0xb8][..],
        &address.wrapping_sub(REACH).to_le_bytes(),
        &[0x49, 0x89, 0xf3, 0x49, 0x29, 0xc3, 0x49, 0x81, 0xfb],
        &(2 * REACH as u32).to_le_bytes(),
        &[0x49, 0x0f, 0x42, 0xf3],
    ];
    keep_callable(address, &get_user::<[u8; 32]>(address)?, &prefix.concat())
        .map_or(Ok(()), |stub| redirect(address, stub))
}

/// An address at which the function can still be called, after `prefix`, although its first `bytes` are overwritten.
fn keep_callable(address: u64, bytes: &[u8], prefix: &[u8]) -> Option<u64> {
    let decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
    let mut code = decoder.into_iter().filter(|it| it.mnemonic() != Mnemonic::Endbr64).peekable();
    let start = code.peek()?.ip();
    let last =
        code.find(|instruction| !is_movable(instruction) || instruction.next_ip() >= address + JUMP_SIZE as u64)?;
    let (end, resume) = match last.mnemonic() {
        Mnemonic::Jmp if last.op0_kind() == OpKind::NearBranch64 => (last.ip(), last.near_branch64()),
        _ if is_movable(&last) => (last.next_ip(), last.next_ip()),
        _ => return None,
    };
    let (room, moved) =
        (mm::map_anonymous(0, 1, MAP_PRIVATE).ok()?, &bytes[(start - address) as usize..(end - address) as usize]);
    // An indirect jump that needs no register.
    copy_to_user(room, &[prefix, moved, &[0xff, 0x25, 0, 0, 0, 0], &resume.to_le_bytes()].concat()).ok()?;
    mm::protect(room, 1, PROT_READ | PROT_EXEC).ok()?;
    Some(room)
}
