//! `mremap`. It is local unless it grows the mapping of a file, whose new part a follower's copy lacks.

use linux_raw_sys::general::*;
use mvx_state::ranges::FileMapping;

use super::code;
use crate::arch::uaccess::{self, ProgramMemory};
use crate::check::{Checker, Follower, Outcome, Role};
use crate::log::{FollowerLog, Note};
use crate::mm::{self, ADDRESS_SPACE};
use crate::monitor::OrFail;
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::syscalls::fs::file_copies;

pub fn remap(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let ([old, old_length, length, flags, wanted, _], memory) = (call.arguments, checker.memory());
    if flags as u32 & (MREMAP_FIXED | MREMAP_DONTUNMAP) != 0 && wanted != 0 {
        code::check_executable_move(checker.thread, old, &mm::pages(wanted, length))?;
    }
    let (kept, length) = (mm::whole_pages(old_length), mm::whole_pages(length));
    let file = ADDRESS_SPACE.lock().files.at(old).filter(|_| length > kept);
    let Some(file) = file else { return Ok(raw(ADDRESS_SPACE.lock().remap(call))) };

    checker.check(call, Class::Input)?;
    let own = if checker.leads() { ADDRESS_SPACE.lock().remap(call) } else { Ok(0) };
    let mut address = checker.leave_with(call, own)?;
    // The descriptor may be closed by now, so the leader reads its mapping, which ends where the file does.
    let added = if checker.leads() { memory.bytes(address + kept, (length - kept) as usize) } else { &[] };
    let (added_length, start) = (checker.share(Note::Word, added.len() as u64), file.offset.saturating_add(kept));
    match &mut checker.role {
        Role::Leader(leader) => file_copies::log_memory(&mut leader.log, start, added, true),
        Role::Follower(Follower { log, .. }) => {
            address = ADDRESS_SPACE.lock().remap(call).or_fail("grow a copy of a file");
            let (file, end) =
                (FileMapping { range: address..address + length, ..file }, start.saturating_add(added_length));
            match added_length {
                0 => Ok(()),
                _ if file.is_shared => extend_shared(log, &file, end),
                _ => replace_private(log, memory, file, kept, end),
            }
            .or_fail("grow a copy of a file");
        }
    }
    Ok(address as i64)
}

fn extend_shared(log: &mut FollowerLog, file: &FileMapping, end: u64) -> Result<(), Errno> {
    let copy = file_copies::shared_copy(file.id, true)?;
    file_copies::fill(log, Some(&copy), sys::status(copy.0)?.stx_size.max(end));
    Ok(())
}

/// A private copy has no descriptor left, so a new one takes over its first `kept` bytes, stores included.
fn replace_private(
    log: &mut FollowerLog,
    memory: ProgramMemory<'_>,
    file: FileMapping,
    kept: u64,
    end: u64,
) -> Result<(), Errno> {
    const PIECE: usize = 1 << 20;
    let (address, copy) = (file.range.start, Fd::new(sys::memfd_create(c"mvx-copy"))?);
    file_copies::fill(log, Some(&copy), end);
    for (offset, piece) in (file.offset..).step_by(PIECE).zip(memory.bytes(address, kept as usize).chunks(PIECE)) {
        if piece.iter().any(|byte| *byte != 0) {
            sys::write_all_at(copy.0, piece, offset)?;
        }
    }
    let protection = if uaccess::is_writable(address) { mm::READ_WRITE } else { PROT_READ };
    let (flags, mut space) = (MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, ADDRESS_SPACE.lock());
    space.map([address, file.range.end - address, protection.into(), flags.into(), copy.0 as u64, file.offset])?;
    space.files.insert(file);
    Ok(())
}
