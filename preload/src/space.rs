//! Where the program's heap and mappings go. Every variant runs this allocator from its own base, so that equal
//! requests get addresses that differ by just the difference of the bases.

use alloc::vec::Vec;
use core::ops::Range;

use linux_raw_sys::errno::{EEXIST, ENOMEM};
use linux_raw_sys::general::*;
use mvx_abi::address_plan::DataRange;
use mvx_abi::control::Layout;
use mvx_abi::generated::numbers;

use crate::calls::FileId;
use crate::guard::arena;
use crate::lock::Lock;
use crate::sys::{self, Errno};

/// The one table that belongs to an address space rather than to a process.
pub static SPACE: Lock<Space> = Lock::new(Space { band: 0..0, heap: 0..0, gaps: Vec::new(), files: Vec::new() });

const HEAP_ROOM: u64 = 256 << 30;
pub const STACK_ROOM: u64 = DataRange::STACK_ROOM;

pub struct Space {
    /// Empty if the kernel chooses all addresses.
    band: Range<u64>,
    heap: Range<u64>,
    /// The free parts of the band, in rising order.
    gaps: Vec<Range<u64>>,
    files: Vec<FileRange>,
}

/// A mapping of a file or a System V segment, for which a follower maps a copy.
#[derive(Clone)]
pub struct FileRange {
    pub range: Range<u64>,
    pub id: FileId,
    /// Where in the file the range starts.
    pub offset: u64,
    pub is_shared: bool,
    pub may_write: bool,
}

impl FileRange {
    fn overlaps(&self, range: &Range<u64>) -> bool {
        self.range.start.max(range.start) < self.range.end.min(range.end)
    }

    /// The part from `address` on, which is not below the range.
    fn tail(&self, address: u64) -> Self {
        Self { range: address..self.range.end, offset: self.offset.wrapping_add(address - self.range.start), ..*self }
    }
}

pub fn whole_pages(length: u64) -> u64 {
    length.saturating_add(sys::page_size() - 1) & !(sys::page_size() - 1)
}

pub fn pages(address: u64, length: u64) -> Range<u64> {
    address..address.saturating_add(whole_pages(length))
}

impl Space {
    pub fn arrange(&mut self, layout: Layout, variant: u32, leaders_base: u64) {
        let Some(data) = DataRange::new(layout, variant, leaders_base, sys::random()) else { return };
        (self.band, self.heap) = (data.heap().start..data.mappings().end, data.heap().start..data.heap().start);
        self.gaps.push(data.mappings());
    }

    pub fn is_in_band(&self, address: u64) -> bool {
        (self.band.start..self.band.end + STACK_ROOM).contains(&address) && !self.band.is_empty()
    }

    /// `brk`.
    pub fn set_break(&mut self, wanted: u64) -> u64 {
        if self.band.is_empty() {
            return sys::for_program(numbers::brk, [wanted]).unwrap_or(0);
        }
        if (self.heap.start..self.heap.start + HEAP_ROOM).contains(&wanted) {
            let (old, new) = (whole_pages(self.heap.end), whole_pages(wanted));
            let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
            let moved = match new.cmp(&old) {
                core::cmp::Ordering::Greater => sys::for_program(
                    numbers::mmap,
                    [old, new - old, (PROT_READ | PROT_WRITE).into(), flags.into(), u64::MAX, 0],
                ),
                core::cmp::Ordering::Less => sys::for_program(numbers::munmap, [new, old - new]),
                core::cmp::Ordering::Equal => Ok(0),
            };
            self.heap.end = if moved.is_ok() { wanted } else { self.heap.end };
        }
        self.heap.end
    }

    /// The highest free place, as the kernel would choose it; the hint, if it is free and ours.
    pub fn place(&self, hint: u64, length: u64) -> Option<u64> {
        let hinted = pages(whole_pages(hint), length);
        if hint != 0 && self.is_free(&hinted) {
            return Some(hinted.start);
        }
        self.gaps
            .iter()
            .rev()
            .find(|gap| gap.end - gap.start >= whole_pages(length))
            .map(|gap| gap.end - whole_pages(length))
    }

    fn is_free(&self, range: &Range<u64>) -> bool {
        let index = self.gaps.partition_point(|gap| gap.end <= range.start);
        self.gaps.get(index).is_some_and(|gap| gap.start <= range.start && range.end <= gap.end)
    }

    /// `mmap`.
    pub fn map(&mut self, [hint, length, protection, flags, file, offset]: [u64; 6]) -> Result<u64, Errno> {
        if flags as u32 & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 {
            arena::keep_out(hint, length)?;
        }
        let hint = if arena::keep_out(hint, length).is_ok() { hint } else { 0 };
        let map = |address, extra: u32| {
            sys::for_program(numbers::mmap, [address, length, protection, flags | u64::from(extra), file, offset])
        };
        // Code stays where the kernel puts it, which is apart in every layout. So does what must be low or aligned.
        let is_kernels = flags as u32 & (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_HUGETLB | crate::arch::MAP_LOW) != 0
            || protection as u32 & PROT_EXEC != 0
            || (1..1 << 32).contains(&hint);
        let address =
            match self.place(hint, length).filter(|_| !is_kernels).map(|place| map(place, MAP_FIXED_NOREPLACE)) {
                None | Some(Err(Errno(EEXIST))) => map(hint, 0),
                Some(result) => result,
            }?;
        self.occupy(address, length);
        Ok(address)
    }

    /// `munmap`.
    pub fn unmap(&mut self, address: u64, length: u64) -> Result<u64, Errno> {
        arena::keep_out(address, length)?;
        sys::for_program(numbers::munmap, [address, length])?;
        self.vacate(address, length);
        Ok(0)
    }

    /// `mremap`.
    pub fn remap(&mut self, [old, old_length, length, flags, wanted, _]: [u64; 6]) -> Result<u64, Errno> {
        let remap = |flags: u64, to| sys::for_program(numbers::mremap, [old, old_length, length, flags, to]);
        let (may_move, fixed) = (u64::from(MREMAP_MAYMOVE), u64::from(MREMAP_FIXED));
        arena::keep_out(old, old_length)?;
        if flags & fixed != 0 {
            arena::keep_out(wanted, length)?;
        }
        let is_ours = self.band.contains(&old) && flags == may_move && old_length != 0;
        let grown = pages(old, old_length).end..pages(old, length).end;
        let address = if !is_ours || grown.is_empty() {
            remap(flags, wanted)
        } else if self.is_free(&grown) {
            remap(0, 0)
        } else {
            // A fixed move replaces what it finds, so the place is taken first.
            let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
            let place =
                self.map([0, length, PROT_NONE.into(), flags.into(), u64::MAX, 0]).map_err(|_| Errno(ENOMEM))?;
            remap(may_move | fixed, place).or_else(|error| self.unmap(place, length).and(Err(error)))
        }?;
        let file = self.file_at(old);
        if flags & u64::from(MREMAP_DONTUNMAP) == 0 {
            self.vacate(old, old_length);
        }
        self.occupy(address, length);
        self.files.extend(file.map(|file| FileRange { range: pages(address, length), ..file }));
        Ok(address)
    }

    pub fn shared_at(&self, address: u64, length: u64) -> Option<&FileRange> {
        self.files.iter().find(|file| file.is_shared && file.overlaps(&pages(address, length)))
    }

    /// The mapping of a file from `address` on.
    pub fn file_at(&self, address: u64) -> Option<FileRange> {
        self.files.iter().find(|file| file.range.contains(&address)).map(|file| file.tail(address))
    }

    pub fn mark_file(&mut self, file: FileRange) {
        self.files.push(file);
    }

    fn forget_files(&mut self, range: &Range<u64>) {
        while let Some(index) = self.files.iter().position(|file| file.overlaps(range)) {
            let file = self.files.swap_remove(index);
            let rests = [file.tail(range.end), FileRange { range: file.range.start..range.start, ..file }];
            self.files.extend(rests.into_iter().filter(|rest| !rest.range.is_empty()));
        }
    }

    pub fn occupy(&mut self, address: u64, length: u64) {
        let range = pages(address, length);
        self.forget_files(&range);
        let first = self.gaps.partition_point(|gap| gap.end <= range.start);
        let end = self.gaps.partition_point(|gap| gap.start < range.end);
        if first < end {
            let rests = [self.gaps[first].start..range.start, range.end..self.gaps[end - 1].end];
            self.gaps.drain(first..end);
            rests.into_iter().rev().filter(|rest| !rest.is_empty()).for_each(|rest| self.gaps.insert(first, rest));
        }
    }

    pub fn vacate(&mut self, address: u64, length: u64) {
        self.occupy(address, length);
        let range = pages(address, length);
        let mut gap = range.start.max(self.band.start + HEAP_ROOM)..range.end.min(self.band.end);
        if gap.is_empty() {
            return;
        }
        let first = self.gaps.partition_point(|other| other.end < gap.start);
        let end = self.gaps.partition_point(|other| other.start <= gap.end);
        for other in self.gaps.drain(first..end) {
            gap = gap.start.min(other.start)..gap.end.max(other.end);
        }
        self.gaps.insert(first, gap);
    }
}
