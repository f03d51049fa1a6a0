//! Where the program's heap and mappings go. Every variant runs this allocator in its own `DataRange`, so that equal
//! requests get addresses that differ by just the difference of the ranges.

use linux_raw_sys::general::*;
use mvx_abi::address_plan::DataRange;
use mvx_state::file_mappings::{FileMapping, FileMappings};
use mvx_state::ranges::{FreeRanges, overlap};

use super::near_code::is_near_code;
use super::pages::{map_anonymous, mmap, munmap, pages, whole_pages};
use crate::arch::{self, uaccess};
use crate::prelude::*;
use crate::sys::{self, Lock};

/// A static, since the child of a `vfork` shares it.
pub static ADDRESS_SPACE: Lock<AddressSpace> = Lock::new(AddressSpace {
    data: None,
    heap_end: 0,
    used: [0; 2],
    kernels: 0..0,
    free: FreeRanges::NONE,
    files: FileMappings::NONE,
});

/// Set once the leader has taken `PROT_WRITE` from a mapping behind the program's back. The kernel must then write
/// to none of the program's buffers directly.
pub static HAS_WRITE_PROTECTION: AtomicBool = AtomicBool::new(false);

/// Not the kernel's: with this flag a mapping goes among the libraries, where each variant's code has its own addresses.
pub const MAP_LIBRARY: u64 = 1 << 32;

pub struct AddressSpace {
    /// `None` if the kernel chooses all addresses.
    data: Option<DataRange>,
    heap_end: u64,
    /// The furthest that the heap has grown up, and the mappings down.
    used: [u64; 2],
    /// Without `data`: from the lowest to the highest place that the kernel has chosen.
    kernels: Range<u64>,
    free: FreeRanges,
    pub files: FileMappings,
}

/// The size of the huge pages that a mapping with these flags asks for, or else the usual one.
fn huge_page_size(flags: u32) -> Option<u64> {
    let bits = flags >> MAP_HUGE_SHIFT & MAP_HUGE_MASK;
    (flags & MAP_HUGETLB != 0).then_some(if bits == 0 { 2 << 20 } else { 1 << bits })
}

impl AddressSpace {
    pub fn use_range(&mut self, data: DataRange) {
        (self.data, self.heap_end, self.free) = (Some(data), data.heap().start, FreeRanges::new(data.mappings()));
        self.used = [data.heap().start, data.mappings().end];
    }

    /// Whether any of `range` has ever been in the heap or among the mappings. A program may print a pointer after
    /// it has freed the memory.
    pub fn has_used(&self, range: &Range<u64>) -> bool {
        let used = self.data.map(|data| [data.heap().start..self.used[0] + 1, self.used[1]..data.mappings().end]);
        used.iter().flatten().chain([&self.kernels]).any(|used| overlap(used, range))
    }

    /// Whether `range` reaches up to the lowest mapping so far.
    pub fn touches_mappings(&self, range: &Range<u64>) -> bool {
        range.end >= self.used[1]
    }

    pub fn is_data(&self, address: u64) -> bool {
        self.data.is_some_and(|data| data.contains(address))
    }

    /// `brk`. `None` if the heap is the kernel's.
    pub fn set_break(&mut self, wanted: u64) -> Option<u64> {
        if self.data?.heap().contains(&wanted) {
            let (old, new) = (whole_pages(self.heap_end), whole_pages(wanted));
            let moved = match new.cmp(&old) {
                core::cmp::Ordering::Greater => map_anonymous(old, new - old, MAP_PRIVATE | MAP_FIXED_NOREPLACE),
                core::cmp::Ordering::Less => munmap(new, old - new),
                core::cmp::Ordering::Equal => Ok(0),
            };
            self.heap_end = if moved.is_ok() { wanted } else { self.heap_end };
            self.used[0] = self.used[0].max(self.heap_end);
        }
        Some(self.heap_end)
    }

    /// The hint, if it is free and in this variant's `DataRange`; or else the highest free place.
    pub fn find_place(&self, hint: u64, length: u64) -> Option<u64> {
        let hinted = pages(whole_pages(hint), length);
        if hint != 0 && self.free.contains(&hinted) {
            Some(hinted.start)
        } else {
            self.free.highest(whole_pages(length))
        }
    }

    /// `mmap`.
    pub fn map(&mut self, [hint, length, protection, flags, fd, offset]: Arguments) -> Result<u64, Errno> {
        let (is_library, flags) = (flags & MAP_LIBRARY != 0, flags & !MAP_LIBRARY);
        let is_fixed = flags as u32 & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0;
        let hint = if is_fixed || uaccess::check_range(hint, length).is_ok() { hint } else { 0 };
        let map = |address, extra: u32| mmap([address, length, protection, flags | u64::from(extra), fd, offset]);
        // The kernel places code, so that its address differs in each variant, and what must be low.
        let kernel_chooses = is_fixed
            || is_library
            || [arch::MAP_LOW].iter().any(|low| flags as u32 & low != 0)
            || protection as u32 & PROT_EXEC != 0
            || (1..1 << 32).contains(&hint)
            || is_near_code(&pages(hint, length));
        let huge_page = huge_page_size(flags as u32).filter(|_| !kernel_chooses);
        let room = huge_page.and_then(|size| length.checked_next_multiple_of(size)).unwrap_or(length);
        let place = match huge_page {
            Some(size) => self.find_place(0, room.saturating_add(size)).map(|place| place.next_multiple_of(size)),
            None => self.find_place(hint, length).filter(|_| !kernel_chooses),
        };
        let address = match place.map(|place| map(place, MAP_FIXED_NOREPLACE)) {
            None | Some(Err(Errno(EEXIST))) => map(hint, 0),
            // The default huge page is a larger one.
            Some(Err(Errno(EINVAL))) if huge_page.is_some() => map(hint, 0),
            Some(result) => result,
        }?;
        if self.data.is_none() && hint == 0 && address >> 32 != 0 {
            let start = if self.kernels.is_empty() { address } else { self.kernels.start.min(address) };
            self.kernels = start..self.kernels.end.max(pages(address, room).end);
        }
        self.occupy(address, room);
        Ok(address)
    }

    /// `munmap`.
    pub fn unmap(&mut self, address: u64, length: u64) -> Result<u64, Errno> {
        munmap(address, length).inspect(|_| self.vacate(address, length))
    }

    /// `call` is an `mremap`.
    pub fn remap(&mut self, call: &Call) -> Result<u64, Errno> {
        let [old, old_length, length, flags, wanted, _] = call.arguments;
        let remap = |flags: u64, to| sys::program::forward_with(call, [old, old_length, length, flags, to, 0]);
        let (may_move, fixed) = (u64::from(MREMAP_MAYMOVE), u64::from(MREMAP_FIXED));
        let is_ours = self.data.is_some_and(|data| data.heap().contains(&old) || data.mappings().contains(&old));
        let grown = pages(old, old_length).end..pages(old, length).end;
        let address = if !is_ours || flags != may_move || old_length == 0 || grown.is_empty() {
            remap(flags, wanted)
        } else if self.free.contains(&grown) {
            remap(0, 0)
        } else {
            // A fixed move replaces what it finds, so the place is taken first.
            let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
            let place = self.map([0, length, PROT_NONE.into(), flags.into(), u64::MAX, 0]).or(Err(Errno(ENOMEM)))?;
            remap(may_move | fixed, place).or_else(|error| self.unmap(place, length).and(Err(error)))
        }?;
        let file = self.files.at(old).map(|file| file.part(&(old..u64::MAX)));
        if flags & u64::from(MREMAP_DONTUNMAP) == 0 {
            self.vacate(old, old_length);
        }
        self.occupy(address, length);
        file.into_iter().for_each(|file| self.files.insert(FileMapping { range: pages(address, length), ..file }));
        Ok(address)
    }

    /// `shmat`, for a segment of `size` bytes.
    #[allow(unsafe_code)]
    pub fn attach(&mut self, [id, wanted, flags, ..]: Arguments, size: u64, is_code: bool) -> Result<u64, Errno> {
        if wanted != 0 {
            uaccess::check_range(super::pages::page_of(wanted), size)?;
        }
        let place = if wanted == 0 && !is_code { self.find_place(0, size).unwrap_or(0) } else { wanted };
        // SAFETY: it replaces none of the shim's memory.
        unsafe { sys::raw::syscall(numbers::shmat, [id, place, flags]) }.inspect(|address| self.occupy(*address, size))
    }

    fn occupy(&mut self, address: u64, length: u64) {
        self.files.remove(&pages(address, length));
        self.free.remove(&pages(address, length));
        if pages(address, length).end >= self.used[1] && self.is_data(address) {
            self.used[1] = self.used[1].min(address);
        }
    }

    fn vacate(&mut self, address: u64, length: u64) {
        self.files.remove(&pages(address, length));
        self.free.insert(&pages(address, length));
    }
}
