//! The run's own writes to a file that it has mapped. Every variant must see each at the same call.

use bytemuck::Contiguous;
use linux_raw_sys::general::*;
use mvx_abi::canonical::Segments;
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::request::{FileId, Presence, Request, file_version};
use mvx_abi::table::kinds::Kind;
use mvx_state::fd_table::FileKind;

use crate::check::{Checker, Leader, Role};
use crate::log::{FollowerLog, LeaderLog, Note, corrupt};
use crate::monitor::{self, OrFail};
use crate::output::destination;
use crate::paging;
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::{Process, watched_files};

/// With the time of birth, since a new file may get an old one's number.
pub fn file_id(status: &statx) -> FileId {
    let born = (status.stx_btime.tv_sec as u64) << 30 | u64::from(status.stx_btime.tv_nsec);
    FileId([born ^ (u64::from(status.stx_dev_major) << 52 | u64::from(status.stx_dev_minor) << 32), status.stx_ino])
}

#[inline]
fn maps_files(process: &Process) -> bool {
    process.variant.mapped_files.has_any.load(Relaxed) != 0
}

/// In the leader, before a call that changes the file of `fd`.
#[inline]
pub fn prepare(checker: &mut Checker<'_>, fd: i32) {
    let process = checker.process;
    if maps_files(process) && checker.leads() {
        let file = destination::status(process, fd).filter(|status| status.kind == FileKind::Regular);
        checker.adjustments.changes_mapping =
            file.is_some_and(|it| process.variant.mapped_files.mapped.may_have(it.inode));
    }
}

/// Logs the data in `range` of the file, without its holes. Returns false if it cannot be read.
fn log_file(log: &mut LeaderLog, fd: i32, status: &statx, range: Range<u64>) -> bool {
    // Finding holes moves the file's position, so it is done only where that can pay.
    let has_holes = status.stx_blocks * 512 < status.stx_size && range.end.saturating_sub(range.start) > 1 << 20;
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

/// Gives `copy` what the leader has logged.
pub fn fill(log: &mut FollowerLog, copy: Option<&Fd>) {
    while let Some(offset) = log.read_value(Note::Extent) {
        let data = log.read_note(Note::Contents).unwrap_or_else(|| corrupt());
        copy.map(|copy| sys::write_all_at(copy.0, data, offset)).transpose().or_fail("fill a copy of a file");
    }
}

/// A follower's copy, if it has one, and whether that needs the change of `range`. It has all of the range then.
pub fn open_copy(file: FileId, Range { start, end }: Range<u64>) -> Option<(Fd, bool)> {
    let mut reply = match monitor::request(Request::ChangeCopy { file, start, end }, None) {
        Err(Errno(ENOENT)) => return None,
        reply => reply.or_fail("open a copy of a file"),
    };
    let presence = Presence::from_integer(reply.value);
    if presence == Some(Presence::Part) {
        let pages = crate::mm::page_of(start)..crate::mm::whole_pages(end);
        paging::follower::fetch(file, pages).or_fail("fetch a part of a mapped file");
    }
    Some((reply.next_descriptor().or_fail("open a copy of a file"), presence != Some(Presence::None)))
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
        Role::Leader(leader) if maps_files(checker.process) => log_change(leader, call, fd, range),
        Role::Leader(_) => {}
        Role::Follower(follower) => {
            if let Some(change) = follower.log.read_value(Note::FileChange) {
                follow_change(&mut follower.log, call, change);
            }
        }
    }
}

#[cold]
fn follow_change(log: &mut FollowerLog, call: &Call, Change { id, size, start, length }: Change) {
    let copy = open_copy(id, start..start.saturating_add(length));
    if let Some((copy, _)) = &copy {
        // Setting the size clears the rest of the last page, as only a call that truncates does to the file.
        let truncates = call.spec.class == Class::Critical && call.spec.number != numbers::fallocate;
        if truncates || sys::status(copy.0).is_ok_and(|status| status.stx_size != size) {
            sys::ftruncate(copy.0, size).or_fail("size a copy of a file");
        }
        if call.spec.number == numbers::fallocate || length > 1 << 20 {
            let _ = sys::punch_hole(copy.0, start, length);
        }
    }
    fill(log, copy.as_ref().filter(|(_, is_needed)| *is_needed).map(|(copy, _)| copy));
    log.read_note(Note::Word);
    log.publish();
}

fn log_change(Leader { kernel, log, .. }: &mut Leader<'_>, call: &Call, fd: i32, range: impl FnOnce() -> (u64, u64)) {
    let is_copied = |inode: u64| kernel.process.variant.mapped_files.copied.may_have(inode);
    // The descriptor of a `truncate` is the shim's own, and not in the table.
    let may_be_copied = call.spec.number == numbers::truncate
        || destination::status(kernel.process, fd)
            .is_some_and(|it| it.kind == FileKind::Regular && is_copied(it.inode));
    let Some(status) = may_be_copied.then(|| sys::status(fd).ok()).flatten().filter(|it| is_copied(it.stx_ino)) else {
        return;
    };
    let ((start, length), [_, buffer, count, ..], memory) = (range(), call.arguments, kernel.scratch.memory());
    let (id, size) = (file_id(&status), status.stx_size);
    watched_files::set_version(id, file_version(status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec, size));
    log.write_value(Note::FileChange, &Change { id, size, start, length });
    let is_logged = log_file(log, fd, &status, start..start.saturating_add(length).min(size));
    // A descriptor may be open only to write.
    match call.spec.arguments.get(1).filter(|_| !is_logged).map(|argument| argument.kind()) {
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
