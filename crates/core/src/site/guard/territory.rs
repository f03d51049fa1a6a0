//! Addresses that belong to one variant of this host, by construction.
//!
//! The kernel maps libraries below the room that `RLIMIT_STACK` asks for. A follower starts with that limit raised, so
//! its libraries land in a band of their own. The leader's stay where the kernel puts them, which is outside every band.
//! The program itself does not move with that limit; a follower's shim sees to it.

use std::ops::Range;

use mvx_abi::control::MAX_VARIANTS;
use mvx_abi::guard::arena_size;

const TIB: u64 = 1 << 40;
/// Above the bands: the stack, and the leader's libraries at the most that the kernel randomizes.
const HEADROOM: u64 = 16 * TIB + TIB / 4;
/// The kernel's usual randomization, a quarter more for mvx's own, and as much again for the mappings themselves.
const BAND_SIZE: u64 = TIB + TIB / 2;
const SMALLEST_PAGE: u64 = 4 << 10;
const LARGEST_PAGE: u64 = 64 << 10;

/// The end of the address space, which the stack is close to.
fn top() -> u64 {
    (std::ptr::from_ref(&std::hint::black_box(0)) as u64).next_power_of_two()
}

/// Where the variant with this index keeps the shim's page of calls, and after it all of the shim's memory.
pub fn arena(index: usize, random: u64) -> u64 {
    let first = top() / 8 * 5;
    first + arena_size(first) * 2 * index as u64 + random % arena_size(first) / LARGEST_PAGE * LARGEST_PAGE
}

/// The bands of the variants with these indexes, of which the leader's is empty. `None` in a small address space.
pub fn bands(indexes: Range<usize>) -> Option<Range<u64>> {
    let edge = |index: usize| top() - HEADROOM - BAND_SIZE * (index.clamp(1, MAX_VARIANTS) as u64 - 1);
    (top() >= 128 * TIB).then(|| edge(indexes.end)..edge(indexes.start))
}

/// Whether the kernel spreads mappings over more than a band. Only root may read the setting; this process's own
/// libraries show it fifteen times in sixteen.
pub fn is_randomization_wide() -> bool {
    let bits = std::fs::read_to_string("/proc/sys/vm/mmap_rnd_bits").ok().and_then(|text| text.trim().parse().ok());
    let library = libc::getpid as *const () as u64;
    bits.map_or((top() - HEADROOM..top() - TIB - TIB / 8).contains(&library), |bits: u32| {
        bits + SMALLEST_PAGE.ilog2() > TIB.ilog2()
    })
}
