//! The vector registers, in the records in which a signal frame holds them.

use crate::prelude::*;

/// A header, and 32 vectors and 17 predicates of the greatest length that the architecture allows.
const LARGEST_SCALABLE: usize = 16 + 32 * 256 + 17 * 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub magic: u32,
    pub size: u32,
}

/// The kernel's `fpsimd_context`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Vectors {
    pub header: Header,
    pub status: u32,
    pub control: u32,
    pub registers: [[u8; 16]; 32],
}

/// The kernel's `sve_context`, whole. A call may lose these registers, so only a fault or an interrupt fills it in.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Scalable {
    pub header: Header,
    pub rest: [u8; LARGEST_SCALABLE - size_of::<Header>()],
}

impl Scalable {
    pub fn clear(&mut self) {
        self.header.size = 0;
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(self)[..(self.header.size as usize).next_multiple_of(16)]
    }
}
