//! `mremap`. It is local unless it grows the mapping of a file, whose new part a follower's copy lacks.

use linux_raw_sys::general::*;
use mvx_abi::canonical::Memory;
use mvx_abi::{Call, Class};

use super::file_copies;
use crate::control::OrFail;
use crate::exchange::Note;
use crate::guard::territory;
use crate::memory::ProgramMemory;
use crate::space::{FileRange, SPACE, pages, whole_pages};
use crate::sys::{self, Errno, raw};
use crate::thread::Thread;

pub fn remap(thread: &mut Thread, call: &Call) -> i64 {
    let [old, old_length, length, flags, wanted, _] = call.arguments;
    let names_place = flags as u32 & (MREMAP_FIXED | MREMAP_DONTUNMAP) != 0 && wanted != 0;
    if names_place && let Err(error) = territory::allow_move(thread, old, &pages(wanted, length)) {
        return raw(Err(error));
    }
    let (kept, length) = (whole_pages(old_length), whole_pages(length));
    let file = SPACE.lock().file_at(old).filter(|_| length > kept);
    let Some(file) = file else { return raw(SPACE.lock().remap(call.arguments)) };

    thread.check(call, Class::Input);
    let own = if thread.leads { SPACE.lock().remap(call.arguments) } else { Ok(0) };
    // The address stays out of the log.
    let result = thread.leave(call, raw(own.map(|_| 0)));
    let Some(address) = own.ok().filter(|_| result == 0) else { return result };
    // The descriptor may be closed by now, so the leader reads its mapping, which ends where the file does.
    let added = if thread.leads { ProgramMemory.view(address + kept, (length - kept) as usize) } else { &[] };
    let added_length = thread.share(Note::Word, added.len() as u64);
    let start = file.offset.saturating_add(kept);
    if thread.leads {
        file_copies::ship_memory(thread, start, added, true);
        return address as i64;
    }
    let address = SPACE.lock().remap(call.arguments).or_fail("grow a copy of a file");
    if added_length != 0 {
        let (file, end) = (FileRange { range: address..address + length, ..file }, start.saturating_add(added_length));
        if file.is_shared { extend_shared(thread, &file, end) } else { replace_private(thread, file, kept, end) }
            .or_fail("grow a copy of a file");
    }
    address as i64
}

fn extend_shared(thread: &mut Thread, file: &FileRange, end: u64) -> Result<(), Errno> {
    let copy = file_copies::shared_copy(thread, file.id, true)?;
    file_copies::receive(thread, Some(&copy), sys::status(copy.number())?.stx_size.max(end));
    Ok(())
}

/// A private copy has no descriptor left, so a new one takes over its first `kept` bytes, stores included.
fn replace_private(thread: &mut Thread, file: FileRange, kept: u64, end: u64) -> Result<(), Errno> {
    const PIECE: usize = 1 << 20;
    let (address, copy) = (file.range.start, sys::memory_file(c"mvx-copy")?);
    file_copies::receive(thread, Some(&copy), end);
    for (offset, piece) in (file.offset..).step_by(PIECE).zip(ProgramMemory.view(address, kept as usize).chunks(PIECE))
    {
        if piece.iter().any(|byte| *byte != 0) {
            sys::write_at(copy.number(), piece, offset)?;
        }
    }
    let protection = if ProgramMemory.is_writable(address) { PROT_READ | PROT_WRITE } else { PROT_READ };
    let (flags, mut space) = (MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, SPACE.lock());
    space.map([address, file.range.end - address, protection.into(), flags.into(), copy.word(), file.offset])?;
    space.mark_file(file);
    Ok(())
}
