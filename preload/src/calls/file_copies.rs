//! A follower's copies of mapped files: filled from the leader's, and kept in step with the run's own writes.

use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::*};

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::errno::EPROTO;
use linux_raw_sys::general::*;
use mvx_abi::Call;
use mvx_abi::canonical::{Memory, Segments};
use mvx_abi::generated::numbers;
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::request::Request;
use mvx_abi::table::kinds::Kind;

use crate::control::{self, OrFail};
use crate::exchange::{Note, corrupt};
use crate::memory::ProgramMemory;
use crate::quirks::libuv;
use crate::sys::{self, Errno, Fd};
use crate::thread::Thread;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct FileId([u64; 2]);

impl FileId {
    /// With the time of birth, since a new file may get an old one's number.
    pub fn of(status: &statx) -> Self {
        let born = (status.stx_btime.tv_sec as u64) << 30 | u64::from(status.stx_btime.tv_nsec);
        Self([born ^ (u64::from(status.stx_dev_major) << 52 | u64::from(status.stx_dev_minor) << 32), status.stx_ino])
    }

    pub fn segment(id: u32) -> Self {
        Self([u64::MAX, id.into()])
    }
}

const MAPPED: u32 = 1;
const WRITTEN: u32 = 2;

fn marks(thread: &Thread, FileId([high, low]): FileId) -> &'static AtomicU32 {
    let marks = &thread.process.variant.mapped_files;
    &marks[((high ^ low).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % marks.len()]
}

/// Returns whether any process of the run may write the file through a mapping.
pub fn mark_mapped(thread: &Thread, id: FileId, may_write: bool) -> bool {
    thread.process.variant.maps_files.store(1, SeqCst);
    let own = if may_write { MAPPED | WRITTEN } else { MAPPED };
    (marks(thread, id).fetch_or(own, SeqCst) | own) & WRITTEN != 0
}

pub fn shared_copy(thread: &Thread, FileId([high, low]): FileId, create: bool) -> Result<Fd, Errno> {
    control::ask(
        Request::OpenSharedCopy { file: mvx_abi::request::FileId([high, low]), create },
        thread.pages.id,
        None,
    )?
    .descriptors()
    .next()
    .ok_or(Errno(EPROTO))
}

/// Logs the data in `range` of the file, without its holes. Returns false if it cannot be read.
pub fn ship(thread: &mut Thread, file: i32, range: Range<u64>) -> bool {
    let seek = |offset: u64, whence: u32| sys::plain(numbers::lseek, [file as u64, offset, whence.into()]);
    // Finding holes moves the file's position, so it is done only where there are some.
    let position = sys::status(file)
        .ok()
        .filter(|status| status.stx_blocks * 512 < status.stx_size)
        .and_then(|_| seek(0, SEEK_CUR).ok());
    let (mut offset, mut buffer, mut is_readable) = (range.start, [0; MAX_PAYLOAD], true);
    while offset < range.end {
        let mut end = range.end;
        if position.is_some() {
            let Ok(data) = seek(offset, SEEK_DATA) else { break };
            (offset, end) = (data, seek(data, SEEK_HOLE).unwrap_or(end).min(end));
        }
        let wanted = end.saturating_sub(offset).min(MAX_PAYLOAD as u64) as usize;
        let length =
            sys::read_at(file, &mut buffer[..wanted], offset).inspect_err(|_| is_readable = false).unwrap_or(0);
        if length == 0 {
            break;
        }
        ship_memory(thread, offset, &buffer[..length], false);
        offset += length as u64;
    }
    position.map(|position| seek(position, SEEK_SET));
    is_readable
}

pub fn ship_memory(thread: &mut Thread, start: u64, data: &[u8], skips_zeros: bool) {
    for (offset, piece) in (start..).step_by(MAX_PAYLOAD).zip(data.chunks(MAX_PAYLOAD)) {
        if !skips_zeros || piece.iter().any(|byte| *byte != 0) {
            thread.tell(Note::Extent, &offset.to_le_bytes());
            thread.tell(Note::Contents, piece);
        }
    }
}

/// Gives `copy` the file's size, and what the leader has shipped.
pub fn receive(thread: &mut Thread, copy: Option<&Fd>, size: u64) {
    copy.map(|copy| sys::plain(numbers::ftruncate, [copy.word(), size])).transpose().or_fail("size a copy of a file");
    while let Some(offset) = thread.hear_value(Note::Extent) {
        let data = thread.hear(Note::Contents).unwrap_or_else(|| corrupt());
        copy.map(|copy| sys::write_at(copy.number(), data, offset)).transpose().or_fail("fill a copy of a file");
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

/// The calls that write to, or resize, what may be a file.
#[inline]
pub fn write(thread: &mut Thread, call: &Call) -> i64 {
    if call.arguments[2] == libuv::MESSAGE_SIZE
        && let Some(result) = libuv::write_message(thread, call)
    {
        return result;
    }
    let result = thread.replicate(call);
    if result >= 0 && (!thread.leads || thread.process.variant.maps_files.load(Relaxed) != 0) {
        let is_copy = [numbers::splice, numbers::copy_file_range].contains(&call.spec.number);
        let file = call.arguments[if is_copy { 2 } else { 0 }] as i32;
        update_from(thread, file, Some(call), || changed_range(call, file, result as u64));
    }
    result
}

/// `truncate`, which names its file by a path.
pub fn truncate(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    if result == 0 {
        let open =
            || sys::for_program(numbers::openat, [AT_FDCWD as u64, call.arguments[0], (O_PATH | O_CLOEXEC).into()]);
        let file = thread.leads.then(|| Fd::from_result(control::with_spare_descriptors(open)).ok()).flatten();
        update(thread, file.as_ref().map_or(-1, Fd::number), || (0, 0));
    }
    result
}

/// Whether Linux has ignored the offset that `call` gave.
fn appends(call: &Call, file: i32) -> bool {
    const RWF_NOAPPEND: u32 = 0x20;
    let asked = if call.spec.number == numbers::pwritev2 { call.arguments[5] as u32 } else { 0 };
    let flags = || sys::plain(numbers::fcntl, [file as u64, F_GETFL.into()]).unwrap_or(0) as u32;
    asked & RWF_APPEND != 0 || asked & RWF_NOAPPEND == 0 && flags() & O_APPEND != 0
}

/// The start and length of what `call` has changed.
fn changed_range(call: &Call, file: i32, written: u64) -> (u64, u64) {
    let end = match (call.spec.number, call.arguments) {
        (numbers::fallocate, [_, mode, start, length, ..]) => {
            return (start, if mode as u32 & !FALLOC_FL_KEEP_SIZE == 0 { 0 } else { length });
        }
        (numbers::ftruncate, _) => return (0, 0),
        (numbers::pwrite64 | numbers::pwritev | numbers::pwritev2, _) if appends(call, file) => {
            sys::status(file).map_or(0, |status| status.stx_size)
        }
        (numbers::pwrite64 | numbers::pwritev | numbers::pwritev2, [_, _, _, start, ..]) if start as i64 >= 0 => {
            return (start, written);
        }
        (numbers::splice | numbers::copy_file_range, [_, _, _, end, ..]) if end != 0 => {
            ProgramMemory.get(end).unwrap_or(0)
        }
        _ => sys::plain(numbers::lseek, [file as u64, 0, SEEK_CUR.into()]).unwrap_or(0),
    };
    (end.saturating_sub(written), written)
}

pub fn update(thread: &mut Thread, file: i32, range: impl FnOnce() -> (u64, u64)) {
    update_from(thread, file, None, range);
}

#[inline]
fn update_from(thread: &mut Thread, file: i32, call: Option<&Call>, range: impl FnOnce() -> (u64, u64)) {
    if let Some(change) = thread.hear_value::<Change>(Note::FileChange) {
        let copy = shared_copy(thread, change.id, false).ok();
        if let Some(copy) = copy.as_ref().filter(|_| call.is_some_and(|call| call.spec.number == numbers::fallocate)) {
            let _ = sys::plain(
                numbers::fallocate,
                [copy.word(), (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE).into(), change.start, change.length],
            );
        }
        receive(thread, copy.as_ref(), change.size);
        thread.hear(Note::Word);
        return thread.publish();
    }
    if !thread.leads || thread.process.variant.maps_files.load(Relaxed) == 0 {
        return;
    }
    let Ok(status) = sys::status(file) else { return };
    if u32::from(status.stx_mode) & S_IFMT != S_IFREG || marks(thread, FileId::of(&status)).load(SeqCst) == 0 {
        return;
    }
    let (start, length) = range();
    thread.tell(
        Note::FileChange,
        bytemuck::bytes_of(&Change { id: FileId::of(&status), size: status.stx_size, start, length }),
    );
    if let (false, Some(call)) = (ship(thread, file, start..start.saturating_add(length).min(status.stx_size)), call) {
        ship_written(thread, call, start, length as usize);
    }
    // Another process may look at its mapping as soon as this call returns, and so may that one's follower.
    thread.tell(Note::Word, &[]);
    thread.await_followers();
}

/// For a descriptor that is open only to write.
fn ship_written(thread: &mut Thread, call: &Call, start: u64, length: usize) {
    let [_, buffer, count, ..] = call.arguments;
    match call.spec.arguments.get(1).map(|argument| argument.kind) {
        Some(Kind::In(_)) => ship_memory(thread, start, ProgramMemory.view(buffer, length), false),
        Some(Kind::Gather(_)) => {
            for (offset, address, length) in
                Segments::read(&ProgramMemory, buffer, count as usize).into_iter().flat_map(|all| all.pieces(length))
            {
                ship_memory(thread, start + offset as u64, ProgramMemory.view(address, length), false);
            }
        }
        _ => {}
    }
}
