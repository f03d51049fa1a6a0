//! Memory that lasts for one call: staged arguments, and arguments that the shim makes up.

use alloc::vec::Vec;

use bytemuck::Pod;
use linux_raw_sys::general::PROT_NONE;
use mvx_abi::canonical::{Arena, Fault, Memory};
use mvx_abi::generated::numbers;
use mvx_abi::table::SPARE_SIZE;

use crate::arch::PAGE_SIZE;
use crate::memory::ProgramMemory;
use crate::sys::{self, Mapping};

pub const SCRATCH_SIZE: usize = (1 << 20) + (64 << 10);

pub struct Scratch {
    own: u64,
    next: u64,
    end: u64,
    overflow: Vec<Mapping>,
}

impl Scratch {
    /// Over `SCRATCH_SIZE` bytes at `address`.
    pub fn new(address: u64) -> Self {
        Self {
            own: address,
            next: address + SPARE_SIZE as u64,
            end: address + SCRATCH_SIZE as u64,
            overflow: Vec::new(),
        }
    }

    #[inline]
    pub fn reset(&mut self) {
        (self.next, self.end) = (self.own + SPARE_SIZE as u64, self.own + SCRATCH_SIZE as u64);
        self.overflow.clear();
    }

    /// Takes the rest of this call's memory from pages that are unmapped afterwards, and never written again. The
    /// kernel may go on reading those after the call.
    pub fn use_new_pages(&mut self) {
        self.next = self.end;
    }

    /// The room that is kept for rewriting a legacy call.
    pub fn spare(&self) -> u64 {
        self.own
    }

    pub fn bytes(&mut self, data: &[u8]) -> Result<u64, Fault> {
        let address = self.allocate(data.len()).ok_or(Fault)?;
        ProgramMemory.write(address, data)?;
        Ok(address)
    }

    pub fn value<T: Pod>(&mut self, value: &T) -> Result<u64, Fault> {
        self.bytes(bytemuck::bytes_of(value))
    }

    /// Joins `pieces` into a C string.
    pub fn text(&mut self, pieces: &[&[u8]]) -> Result<u64, Fault> {
        self.joined(pieces.iter().copied())
    }

    pub fn joined<'a>(&mut self, pieces: impl Iterator<Item = &'a [u8]> + Clone) -> Result<u64, Fault> {
        let address = self.allocate(pieces.clone().map(<[u8]>::len).sum::<usize>() + 1).ok_or(Fault)?;
        let mut next = address;
        for piece in pieces.chain([&[0][..]]) {
            ProgramMemory.write(next, piece)?;
            next += piece.len() as u64;
        }
        Ok(address)
    }
}

impl Arena for Scratch {
    #[inline]
    fn allocate(&mut self, length: usize) -> Option<u64> {
        // Direct I/O moves whole sectors, and needs them aligned.
        let alignment = if length.is_multiple_of(512) { PAGE_SIZE } else { 16 };
        let mut address = self.next.next_multiple_of(alignment as u64);
        if address + length as u64 > self.end {
            let mapping = Mapping::anonymous(length.max(SCRATCH_SIZE)).ok()?;
            (address, self.end) = (mapping.address, mapping.address + mapping.length as u64);
            self.overflow.push(mapping);
        }
        self.next = address + length as u64;
        Some(address)
    }

    fn allocate_before_fault(&mut self, length: usize) -> Option<u64> {
        let room = (length as u64).next_multiple_of(sys::page_size());
        let mapping = Mapping::anonymous((room + sys::page_size()) as usize).ok()?;
        let end = mapping.address + room;
        sys::for_program(numbers::mprotect, [end, sys::page_size(), PROT_NONE.into()]).ok()?;
        self.overflow.push(mapping);
        Some(end - length as u64)
    }
}
