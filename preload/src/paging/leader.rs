//! The leader's side: gives copies a part of a file before it stores into that.

use linux_raw_sys::general::PROT_WRITE;
use mvx_abi::request::Request;
use mvx_state::file_mappings::FileMapping;

use crate::mm::{self, ADDRESS_SPACE, HAS_WRITE_PROTECTION};
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::task::Thread;

const LEAST_PART: u64 = 256 << 10;
/// Each part may become a mapping of its own, and the kernel limits their number.
const MOST_PARTS: u64 = 4096;

pub(super) fn protects_any() -> bool {
    HAS_WRITE_PROTECTION.load(Relaxed)
}

/// Gives every copy all of `file`'s range.
pub fn push(file: &FileMapping) -> Result<(), Errno> {
    let Range { mut start, end } = file.offsets();
    while start < end {
        start = monitor::request(Request::PushRange { file: file.id, start, end }, None)?.text_as()?;
    }
    Ok(())
}

/// Makes the first store into each part of `file` fault.
pub fn protect(file: &FileMapping) -> Result<(), Errno> {
    HAS_WRITE_PROTECTION.store(true, Relaxed);
    let mut space = ADDRESS_SPACE.lock();
    mm::protect(file.range.start, file.length(), file.protection & !PROT_WRITE)?;
    space.files.insert(FileMapping { is_write_protected: true, ..file.clone() });
    Ok(())
}

pub(super) fn resolve(thread: &Thread, file: &FileMapping, address: u64) -> bool {
    if !file.is_written || !file.may_write || file.protection & PROT_WRITE == 0 {
        return false;
    } else if !file.is_write_protected {
        // A parallel thread may have been first. If not, the fault comes again, and is the program's.
        return !thread.process().is_serial() && thread.inbox.retried_fault.swap(address, Relaxed) != address;
    }
    let size = (file.length() / MOST_PARTS).next_power_of_two().max(LEAST_PART);
    let part = file.part(&(address / size * size..(address / size + 1) * size));
    // With too many mappings to divide this one, all of it is given.
    allow(&part).or_else(|_| allow(file)).or_fail("give the followers a part of a mapped file");
    true
}

fn allow(part: &FileMapping) -> Result<(), Errno> {
    push(part)?;
    let mut space = ADDRESS_SPACE.lock();
    mm::protect(part.range.start, part.length(), part.protection)?;
    space.files.update(&part.range, |part| part.is_write_protected = false);
    Ok(())
}
