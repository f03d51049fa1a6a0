//! Memory that lasts for one call: staged arguments, and arguments that the shim makes up.
#![allow(unsafe_code)]

use core::cell::{Cell, RefCell};
use core::mem::ManuallyDrop;

use mvx_abi::memory::Arena;
use mvx_abi::table::SPARE_SIZE;

use super::mapping::Mapping;
use super::pages::page_size;
use crate::arch::uaccess::{MIN_PAGE_SIZE, ProgramMemory, copy_to_user, put_user};
use crate::prelude::*;

const SIZE: usize = (1 << 20) + (64 << 10);

pub struct Scratch {
    own: Mapping,
    /// The part that is free.
    next: Cell<u64>,
    end: Cell<u64>,
    /// Not dropped: the child of a fork drops the scratch memory of threads that may have been growing this.
    overflow: ManuallyDrop<RefCell<Vec<Mapping>>>,
}

impl Scratch {
    pub fn new() -> Result<Self, Errno> {
        let own = Mapping::anonymous(SIZE, true)?;
        let mut scratch = Self { own, next: 0.into(), end: 0.into(), overflow: Default::default() };
        scratch.reset();
        Ok(scratch)
    }

    #[inline]
    pub fn reset(&mut self) {
        (self.next, self.end) = ((self.spare() + SPARE_SIZE as u64).into(), self.own.range().end.into());
        self.overflow.get_mut().clear();
    }

    /// Views that end before the next `reset`.
    #[inline]
    pub fn memory(&self) -> ProgramMemory<'_> {
        // SAFETY: only `reset` unmaps scratch memory, and the handlers that unmap the program's hold no view.
        unsafe { ProgramMemory::new() }
    }

    /// Takes the rest of this call's memory from pages that are unmapped afterwards, and never written again. The
    /// kernel may go on reading those after the call.
    pub fn use_new_pages(&self) {
        self.next.set(self.end.get());
    }

    /// The room that is kept for rewriting a legacy call.
    #[inline]
    pub fn spare(&self) -> u64 {
        self.own.range().start
    }

    #[inline]
    pub fn room(&self, length: usize) -> Result<u64, Fault> {
        // Direct I/O moves whole sectors, and needs them aligned.
        let alignment = if length.is_multiple_of(512) { MIN_PAGE_SIZE } else { 16 };
        let mut address = self.next.get().next_multiple_of(alignment as u64);
        if address + length as u64 > self.end.get() {
            let mapping = Mapping::anonymous(length.max(SIZE), true).or(Err(Fault))?;
            address = mapping.range().start;
            self.end.set(mapping.range().end);
            self.overflow.borrow_mut().push(mapping);
        }
        self.next.set(address + length as u64);
        Ok(address)
    }

    pub fn bytes(&self, data: &[u8]) -> Result<u64, Fault> {
        self.room(data.len()).and_then(|address| copy_to_user(address, data).map(|()| address))
    }

    pub fn value<T: Pod>(&self, value: &T) -> Result<u64, Fault> {
        self.bytes(bytemuck::bytes_of(value))
    }

    /// Joins `pieces` into a C string.
    pub fn string<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8], IntoIter: Clone>) -> Result<u64, Fault> {
        let mut pieces = pieces.into_iter().chain([&[0][..]]);
        let address = self.room(pieces.clone().map(<[u8]>::len).sum())?;
        pieces.try_fold(address, |next, piece| copy_to_user(next, piece).map(|()| next + piece.len() as u64))?;
        Ok(address)
    }

    /// An array of pointers that ends with a null.
    pub fn list(&self, entries: impl Iterator<Item = u64> + Clone) -> Result<u64, Fault> {
        let list = self.room((entries.clone().count() + 1) * size_of::<usize>())?;
        let mut places = (list..).step_by(size_of::<usize>()).zip(entries.chain([0]));
        places.try_for_each(|(place, entry)| put_user(place, &(entry as usize))).map(|()| list)
    }
}

impl Arena for &Scratch {
    #[inline]
    fn allocate(&mut self, length: usize) -> Option<u64> {
        self.room(length).ok()
    }

    fn allocate_before_fault(&mut self, length: usize) -> Option<u64> {
        let room = (length as u64).next_multiple_of(page_size());
        let mapping = Mapping::anonymous((room + page_size()) as usize, true).ok()?;
        // SAFETY: only its address is used.
        unsafe { mapping.guard(room, page_size()) }.ok()?;
        let end = mapping.range().start + room;
        self.overflow.borrow_mut().push(mapping);
        Some(end - length as u64)
    }
}
