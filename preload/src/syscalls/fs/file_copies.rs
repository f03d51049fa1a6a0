//! A follower's copies of mapped files: filled from the leader's, and kept in step with the run's own writes.

use linux_raw_sys::general::*;
use mvx_abi::canonical::Segments;
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::request::{FileId, Request};
use mvx_abi::table::kinds::Kind;

use crate::check::{Checker, Leader, Role};
use crate::log::{FollowerLog, LeaderLog, Note, corrupt};
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::Process;

/// With the time of birth, since a new file may get an old one's number.
pub fn file_id(status: &statx) -> FileId {
    let born = (status.stx_btime.tv_sec as u64) << 30 | u64::from(status.stx_btime.tv_nsec);
    FileId([born ^ (u64::from(status.stx_dev_major) << 52 | u64::from(status.stx_dev_minor) << 32), status.stx_ino])
}

const MAPPED: u32 = 1;
const WRITTEN: u32 = 2;

fn marks(process: &Process, FileId([high, low]): FileId) -> &AtomicU32 {
    let marks = &process.variant.mapped_files;
    &marks[((high ^ low).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % marks.len()]
}

/// Returns whether any process of the run may write the file through a mapping.
pub fn mark_mapped(process: &Process, id: FileId, may_write: bool) -> bool {
    process.variant.maps_files.store(1, SeqCst);
    let own = if may_write { MAPPED | WRITTEN } else { MAPPED };
    (marks(process, id).fetch_or(own, SeqCst) | own) & WRITTEN != 0
}

pub fn shared_copy(file: FileId, create: bool) -> Result<Fd, Errno> {
    monitor::open(Request::OpenSharedCopy { file, create })
}

/// Logs the data in `range` of the file, without its holes. Returns false if it cannot be read.
pub fn log_file(log: &mut LeaderLog, fd: i32, range: Range<u64>) -> bool {
    // Finding holes moves the file's position, so it is done only where there are some.
    let has_holes = sys::status(fd).is_ok_and(|status| status.stx_blocks * 512 < status.stx_size);
    let position = has_holes.then(|| sys::lseek(fd, 0, SEEK_CUR).ok()).flatten();
    let (mut offset, mut buffer, mut is_readable) = (range.start, [0; MAX_PAYLOAD], true);
    while offset < range.end {
        let mut end = range.end;
        if position.is_some() {
            let Ok(data) = sys::lseek(fd, offset, SEEK_DATA) else { break };
            (offset, end) = (data, sys::lseek(fd, data, SEEK_HOLE).unwrap_or(end).min(end));
        }
        let wanted = end.saturating_sub(offset).min(MAX_PAYLOAD as u64) as usize;
        let length = sys::pread(fd, &mut buffer[..wanted], offset).inspect_err(|_| is_readable = false).unwrap_or(0);
        if length == 0 {
            break;
        }
        log_memory(log, offset, &buffer[..length as usize], false);
        offset += length;
    }
    position.map(|position| sys::lseek(fd, position, SEEK_SET));
    is_readable
}

pub fn log_memory(log: &mut LeaderLog, start: u64, data: &[u8], skips_zeros: bool) {
    for (offset, piece) in (start..).step_by(MAX_PAYLOAD).zip(data.chunks(MAX_PAYLOAD)) {
        if !skips_zeros || piece.iter().any(|byte| *byte != 0) {
            log.write_value(Note::Extent, &offset);
            log.write_note(Note::Contents, piece);
        }
    }
}

/// Gives `copy` the file's size, and what the leader has logged of it.
pub fn fill(log: &mut FollowerLog, copy: Option<&Fd>, size: u64) {
    copy.map(|copy| sys::ftruncate(copy.0, size)).transpose().or_fail("size a copy of a file");
    while let Some(offset) = log.read_value(Note::Extent) {
        let data = log.read_note(Note::Contents).unwrap_or_else(|| corrupt());
        copy.map(|copy| sys::write_all_at(copy.0, data, offset)).transpose().or_fail("fill a copy of a file");
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Change {
    id: FileId,
    size: u64,
    start: u64,
    length: u64,
}

/// After `call` has changed the file of `fd`. In the leader, `range` gives the start and length of the change.
#[inline]
pub fn update(checker: &mut Checker<'_>, call: &Call, fd: i32, range: impl FnOnce() -> (u64, u64)) {
    match &mut checker.role {
        Role::Leader(leader) if checker.process.variant.maps_files.load(Relaxed) != 0 => {
            log_change(leader, call, fd, range)
        }
        Role::Leader(_) => {}
        Role::Follower(follower) => {
            let Some(change) = follower.log.read_value::<Change>(Note::FileChange) else { return };
            let copy = shared_copy(change.id, false).ok();
            if let Some(copy) = copy.as_ref().filter(|_| call.spec.number == numbers::fallocate) {
                let _ = sys::punch_hole(copy.0, change.start, change.length);
            }
            fill(&mut follower.log, copy.as_ref(), change.size);
            follower.log.read_note(Note::Word);
            follower.log.publish();
        }
    }
}

fn log_change(Leader { kernel, log, .. }: &mut Leader<'_>, call: &Call, fd: i32, range: impl FnOnce() -> (u64, u64)) {
    let is_mapped =
        |status: &statx| sys::file_type(status) == S_IFREG && marks(kernel.process, file_id(status)).load(SeqCst) != 0;
    let Some(status) = sys::status(fd).ok().filter(is_mapped) else { return };
    let ((start, length), [_, buffer, count, ..], memory) = (range(), call.arguments, kernel.scratch.memory());
    log.write_value(Note::FileChange, &Change { id: file_id(&status), size: status.stx_size, start, length });
    let is_logged = log_file(log, fd, start..start.saturating_add(length).min(status.stx_size));
    // A descriptor may be open only to write.
    match call.spec.arguments.get(1).filter(|_| !is_logged).map(|argument| argument.kind) {
        Some(Kind::In(_)) => log_memory(log, start, memory.bytes(buffer, length as usize), false),
        Some(Kind::Gather(_)) => {
            let segments = Segments::read(&memory, buffer, count as usize);
            for (offset, address, length) in segments.into_iter().flat_map(|all| all.pieces(length as usize)) {
                log_memory(log, start + offset as u64, memory.bytes(address, length), false);
            }
        }
        _ => {}
    }
    // Another process may look at its mapping as soon as this call returns, and so may that one's follower.
    log.write_note(Note::Word, &[]);
    log.writer.await_readers();
}
