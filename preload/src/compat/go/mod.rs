//! Go hashes a pointer that is a key of a map. The hash decides when the map grows and in which order it is walked, and
//! so which calls the program makes. So the leader's address is hashed in the place of a follower's.
//!
//! An integer can have the value of a follower's address, and is then the same in every variant. That is why each of
//! them, the leader too, translates the data addresses of all followers.

#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod parameters;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use linux_raw_sys::general::*;
use mvx_abi::address_plan::{DataRange, MAX_VARIANTS};

#[cfg(target_arch = "aarch64")]
use self::aarch64 as native;
use self::parameters::{Functions, Parameters, Ranges, SIZE};
#[cfg(target_arch = "x86_64")]
use self::x86_64 as native;
use crate::arch::uaccess::{copy_to_user, put_user};
use crate::check::{CallError, Checker};
use crate::mm;
use crate::patch::library::Library;
use crate::prelude::*;

/// How much of the heap counts.
const WINDOW: u64 = 64 << 30;
/// The runtime comes first in the program.
const SEARCHED: u64 = 4 << 20;

unsafe extern "C" {
    safe static mvx_go_hash: [u8; SIZE];
}

/// `data` has the range of every variant, the leader's first.
pub fn hash_leaders_addresses(
    checker: &mut Checker<'_>,
    program: &Library,
    data: &[DataRange],
) -> Result<(), CallError> {
    let windows = |data: &DataRange| [data.heap().start..data.heap().start + WINDOW, data.mappings()];
    let leaders_program = checker.share_before(&Call::event(Call::START, 0), program.extent.start)?;
    let leaders_starts = windows(&data[0]).map(|window| window.start);
    let pairs = data.iter().flat_map(|variant| windows(variant).into_iter().zip(leaders_starts));
    let pairs = pairs.chain([(program.extent.clone(), leaders_program)]);
    let all = pairs.map(|(range, leaders)| [range.start, range.end - range.start, leaders]);
    let mut moved = all.filter(|[start, _, leaders]| start != leaders);
    let ranges: Ranges = core::array::from_fn(|_| moved.next().unwrap_or_default());
    if ranges[0] != [0; 3] {
        redirect(program, ranges, checker.process.settings.variant);
    }
    Ok(())
}

/// Does nothing to a runtime whose functions have another form.
fn redirect(program: &Library, ranges: Ranges, variant: u32) -> Option<()> {
    let code = program.code.start..program.code.end.min(program.code.start + SEARCHED);
    let Functions { uses_aes, starts, branches } = native::find(&code)?;
    let page = map_near(program, variant)?;
    copy_to_user(page, &mvx_go_hash).and(put_user(page, &Parameters { uses_aes, branches, ranges })).ok()?;
    #[cfg(target_arch = "aarch64")]
    crate::arch::flush_code(page..page + SIZE as u64);
    mm::protect(page, 1, PROT_READ | PROT_EXEC).ok()?;
    let mut entries = starts.into_iter().zip([0, 16].map(|offset| page + size_of::<Parameters>() as u64 + offset));
    entries.try_for_each(|(function, entry)| native::redirect(program, function, entry)).ok()
}

/// The page holds addresses, so no one address may lead to it in every variant.
fn map_near(program: &Library, variant: u32) -> Option<u64> {
    const LOWEST: u64 = 64 << 10;
    let distances = || (1 + u64::from(variant)..1024).step_by(MAX_VARIANTS).map(|pages| pages * mm::page_size());
    let below = distances().filter_map(|distance| mm::page_of(program.extent.start).checked_sub(distance));
    let above = distances().map(|distance| mm::whole_pages(program.extent.end) + distance);
    let mut places = below.filter(|place| *place >= LOWEST).chain(above);
    places.find_map(|place| mm::map_anonymous(place, 1, MAP_PRIVATE | MAP_FIXED_NOREPLACE).ok())
}
