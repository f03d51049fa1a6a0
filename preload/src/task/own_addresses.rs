//! Which numbers are addresses of this variant's.

use mvx_abi::procfs::AddressFile;
use mvx_state::addresses::Owner;
use mvx_state::ranges::overlap;

use super::own_files;
use super::thread::Thread;
use crate::arch::uaccess;
use crate::mm::ADDRESS_SPACE;
use crate::prelude::*;

/// What the process has mapped, what it has had as data, and what it has read from a channel of the run.
pub struct OwnAddresses<'a>(pub &'a Thread);

impl Owner for OwnAddresses<'_> {
    fn owns(&self, address: u64) -> bool {
        let is_data = ADDRESS_SPACE.lock().has_used(&(address..address + 1));
        // A pointer may also stand just past the end of its memory.
        is_data
            || self.0.process().variant.own_bytes.has_passed(address)
            || [address, address - 1].into_iter().any(uaccess::is_readable)
    }

    fn owns_part_of(&self, range: Range<u64>) -> bool {
        let is_data = ADDRESS_SPACE.lock().has_used(&range);
        let maps = || own_files::open_own(self.0, AddressFile::Maps).and_then(|own| own_files::read_whole(own.0));
        is_data || maps().is_ok_and(|maps| own_files::mappings(&maps).any(|(mapped, _)| overlap(&mapped, &range)))
    }
}
