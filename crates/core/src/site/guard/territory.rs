//! Addresses that belong to one variant of this host, by construction.
//!
//! The kernel maps libraries below the room that `RLIMIT_STACK` asks for. A follower starts with that limit raised, so
//! its libraries land in a band of their own. The leader's stay where the kernel puts them, which is outside every band.
//! The program itself does not move with that limit; a follower's shim sees to it.

use std::ops::Range;

use mvx_abi::control::MAX_VARIANTS;
use mvx_abi::guard::arena_size;
use mvx_host::randomization::top_of_addresses as top;

const TIB: u64 = 1 << 40;
/// Above the bands: the stack, and the leader's libraries at the most that the kernel randomizes.
const HEADROOM: u64 = 16 * TIB + TIB / 4;
/// The kernel's usual randomization, a quarter more for mvx's own, and as much again for the mappings themselves.
const BAND_SIZE: u64 = TIB + TIB / 2;
const LARGEST_PAGE: u64 = 64 << 10;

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
