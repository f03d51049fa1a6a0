//! All of the shim's memory lies in its image or in one range, the arena. No call of the program's may touch either.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use linux_raw_sys::errno::{EEXIST, ENOMEM, EPERM};
use linux_raw_sys::general::*;
use mvx_abi::address_plan::arena_size;
use mvx_abi::canonical::{BAD_POINTER, Fault, Memory, written_through};
use mvx_abi::generated::numbers;
use mvx_abi::table::{SPARE_SIZE, positions};
use mvx_abi::{Arch, Call};

use crate::extent::Extent;
use crate::memory::ProgramMemory;
use crate::space::{pages, whole_pages};
use crate::sys::{self, Errno};

/// Empty where the core could give none, as under an emulator.
static ARENA: Extent = Extent::empty();
static IMAGE: Extent = Extent::empty();
/// How much of the arena has been handed out, over and over.
static USED: AtomicU64 = AtomicU64::new(0);

/// Between two mappings, so that neither runs into the other; and before the first, for the page of calls.
const GAP: u64 = 64 << 10;

pub fn begin(start: u64) {
    ARENA.set(start..start + arena_size(start));
}

pub fn note_image(image: Range<u64>) {
    IMAGE.set(image.start..whole_pages(image.end));
}

/// Maps memory for the shim, behind its key.
pub fn map(length: usize, protection: u32, flags: u32, file: i32) -> Result<u64, Errno> {
    let map = |at: u64, placement: u32| {
        sys::for_program(
            numbers::mmap,
            [at, length as u64, protection.into(), (flags | placement).into(), file as u64, 0],
        )
    };
    let (arena, step) = (ARENA.get(), (length as u64).next_multiple_of(GAP) + GAP);
    if arena.is_empty() {
        return map(0, 0);
    }
    let room = (arena.end - arena.start).checked_sub(step + GAP).filter(|room| *room > 0).ok_or(Errno(ENOMEM))?;
    for _ in 0..room / step + 1 {
        match map(arena.start + GAP + USED.fetch_add(step, Relaxed) % room, MAP_FIXED_NOREPLACE) {
            Err(Errno(EEXIST)) => {}
            mapped => return mapped.inspect(|address| super::keys::cover(*address, length as u64, protection)),
        }
    }
    Err(Errno(ENOMEM))
}

#[inline]
pub fn holds(address: u64) -> bool {
    ARENA.holds(address) || IMAGE.holds(address)
}

/// For the calls that change mappings.
pub fn keep_out(address: u64, length: u64) -> Result<(), Errno> {
    let range = pages(address, length.max(1));
    let touches = |own: Range<u64>| own.start.max(range.start) < own.end.min(range.end);
    if touches(ARENA.get()) || touches(IMAGE.get()) { Err(Errno(EPERM)) } else { Ok(()) }
}

/// The kernel and the shim work on the program's pointers with the key open. So one that leads into the shim's memory
/// becomes a bad one. No buffer can run into that memory from outside: each part starts with a page that nobody writes.
#[inline]
pub fn spoil_pointers(call: &mut Call, spare: u64) {
    for position in positions(call.spec.addresses) {
        let address = call.arguments[position];
        if holds(address) && address.wrapping_sub(spare) >= SPARE_SIZE as u64 {
            call.arguments[position] = BAD_POINTER;
        }
    }
    for position in positions(call.spec.indirect) {
        if written_through(&ProgramMemory, call, position, holds) {
            call.arguments[position] = BAD_POINTER;
        }
    }
}

/// For rewriting a legacy call, which writes through the program's pointers by itself.
pub struct OutsideShim;

impl Memory for OutsideShim {
    const ARCH: Arch = Arch::NATIVE;

    #[inline]
    fn view(&self, address: u64, length: usize) -> &[u8] {
        ProgramMemory.view(address, length)
    }

    #[inline]
    fn write(&self, address: u64, data: &[u8]) -> Result<(), Fault> {
        ProgramMemory.write(address, data)
    }

    #[inline]
    fn is_writable(&self, address: u64) -> bool {
        !holds(address) && ProgramMemory.is_writable(address)
    }
}
