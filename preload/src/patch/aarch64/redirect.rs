//! Sends whole functions elsewhere: the vDSO's, which make no call, and those that a quirk replaces.

use elf::ElfBytes;
use elf::endian::NativeEndian;
use linux_raw_sys::general::*;

use super::code::{self, RUNNABLE, Room};
use crate::arch::instruction::{self, SIZE, branch, far_jump};
use crate::arch::uaccess::address_of;
use crate::arch::vdso::{REAL_CLOCK, as_call, get_random};
use crate::patch::library;
use crate::prelude::*;

/// The function that the one at `address` jumps to after setting some registers.
pub fn tail_callee(address: u64) -> Option<u64> {
    let mut words = (address..).step_by(SIZE as usize).zip(code::words(address..address + 16 * SIZE));
    let (address, word) = words.find(|(_, word)| !instruction::is_hint(**word) && !instruction::is_move(**word))?;
    instruction::branch_target(*word, address)
}

/// The instructions of the function at `address` that make way for a branch. A landing pad must stay one.
fn displaced(address: u64) -> Result<&'static [u32], Errno> {
    match code::words(address..address + 2 * SIZE) {
        both @ [first, _] if instruction::is_landing_pad(*first) => Ok(both),
        words => words.get(..1).ok_or(Errno(EFAULT)),
    }
}

/// `pages` hold the function's start.
fn redirect_within(pages: Range<u64>, address: u64, target: u64) -> Result<(), Errno> {
    let last = address + size_of_val(displaced(address)?) as u64 - SIZE;
    let mut room = Room::near(address..last + SIZE, size_of::<[u32; 4]>())?;
    let jump = branch(last, room.next());
    room.add(&far_jump(target));
    room.finish()?;
    let pad = (last != address).then_some((address, instruction::LANDING_PAD));
    code::overwrite(pages, RUNNABLE, pad.into_iter().chain([(last, jump)]))
}

/// Makes the function at `address`, which no thread is in, jump to `target`.
pub fn redirect(address: u64, target: u64) -> Result<(), Errno> {
    redirect_within(code::pages_of(address..address + size_of_val(displaced(address)?) as u64), address, target)
}

pub fn redirect_vdso(address: u64) -> Result<(), Errno> {
    let image = library::vdso_image(address);
    let start = address_of(image);
    // It has no GNU hash table here.
    let file = ElfBytes::<NativeEndian>::minimal_parse(image).or(Err(Errno(ENOEXEC)))?;
    let (symbols, names) = file.dynamic_symbol_table().ok().flatten().ok_or(Errno(ENOEXEC))?;
    let entry = |name: &str| {
        let symbol = symbols.iter().find(|symbol| names.get(symbol.st_name as usize).is_ok_and(|it| it == name))?;
        Some(start + symbol.st_value)
    };
    let clock = entry("__kernel_clock_gettime").ok_or(Errno(ENOEXEC))?;
    REAL_CLOCK.store(keep_callable(clock).unwrap_or(0), Relaxed);
    let targets = [
        ("__kernel_clock_gettime", as_call::<__NR_clock_gettime> as *const ()),
        ("__kernel_clock_getres", as_call::<__NR_clock_getres> as _),
        ("__kernel_gettimeofday", as_call::<__NR_gettimeofday> as _),
        ("__kernel_getrandom", get_random as _),
    ];
    let pages = code::pages_of(start..start + image.len() as u64);
    targets.into_iter().try_for_each(|(name, target)| {
        entry(name).map_or(Ok(()), |address| redirect_within(pages.clone(), address, target as u64))
    })
}

/// An address at which the function can still be called once its start is overwritten.
fn keep_callable(address: u64) -> Option<u64> {
    let words = displaced(address).ok()?;
    let (last, before) = words.split_last()?;
    let end = address + size_of_val(words) as u64;
    let (moved, resume) = match instruction::branch_target(*last, end - SIZE) {
        Some(target) => (before, target),
        None => (instruction::is_movable(*last).then_some(words)?, end),
    };
    let mut room = Room::near(resume..resume + SIZE, size_of_val(moved) + SIZE as usize).ok()?;
    let start = room.next();
    room.add(moved);
    room.add(&[branch(room.next(), resume)]);
    room.finish().ok().map(|()| start)
}
