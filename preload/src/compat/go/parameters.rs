//! What the code that translates addresses is told, on every architecture.

use mvx_abi::address_plan::MAX_VARIANTS;

use crate::prelude::*;

/// Of that code, with its parameters.
pub const SIZE: usize = size_of::<Parameters>() + 256;

/// `memhash64` and `memhash`.
pub struct Functions {
    /// The flag that both test first.
    pub uses_aes: u64,
    pub starts: [u64; 2],
    /// Where each acts on that test.
    pub branches: [u64; 2],
}

pub type Ranges = [[u64; 3]; 2 * MAX_VARIANTS];

/// At the start of the code. Its entries for the two functions follow, 16 bytes apart.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Parameters {
    pub uses_aes: u64,
    pub branches: [u64; 2],
    /// Of each, its start, its length, and its start in the leader. They end at an empty one.
    pub ranges: Ranges,
}
