//! Reads of the files of `/proc` that hold addresses.
//!
//! The program's descriptor leads to a masked copy. A process that reads its own file gets its own addresses, from
//! a text that each variant makes for itself and reads unchecked.

use bytemuck::Contiguous;
use linux_raw_sys::general::*;
use mvx_abi::canonical::{MAX_TRANSFER, Segments};
use mvx_abi::procfs::{AddressFile, ProcFile};
use mvx_abi::record::MAX_PAYLOAD;
use mvx_state::fd_table::{ProcView, Special};

use super::proc_masking;
use crate::arch::Context;
use crate::arch::uaccess::{self, copy_to_user, put_user};
use crate::check::{CallError, Checker, Outcome, Role};
use crate::log::{Note, corrupt};
use crate::monitor::OrFail;
use crate::prelude::*;
use crate::sys::{self, Text};
use crate::task::own_files::{open_own, read_whole};
use crate::task::{Process, Thread};

/// `fd` has just been opened.
pub fn adopt(thread: &Thread, fd: i32, file: ProcFile) {
    let (kind, descriptors) =
        (AddressFile::from_integer(file.kind).unwrap_or_else(|| corrupt()), &thread.process().descriptors);
    if kind != AddressFile::MapFiles {
        descriptors.set_special(fd, Special::Addresses);
        descriptors.with_file(fd, |open| open.view = Some(ProcView { file, kind, position: 0, text: None }));
    } else if file.is_own != 0 {
        let real = (!thread.leads()).then(|| open_own(thread, kind).or_fail("open a follower's map_files").keep());
        descriptors.set_special(fd, Special::Own { real });
    }
}

/// Fails if a parallel thread has closed it.
fn with_view<T>(process: &Process, fd: i32, work: impl FnOnce(&mut ProcView) -> T) -> Result<T, Errno> {
    process.descriptors.with_file(fd, |file| file.view.as_mut().map(work)).flatten().ok_or(Errno(EBADF))
}

fn own_text(thread: &Thread, context: &Context, kind: AddressFile) -> Result<Vec<u8>, Errno> {
    if kind != AddressFile::Syscall {
        return read_whole(open_own(thread, kind)?.0);
    }
    // The kernel would describe the shim's call.
    let ((number, [a, b, c, d, e, f]), stack, caller) =
        (context.call(), context.stack_pointer(), context.original_caller());
    let line = Text::new(format_args!("{number} {a:#x} {b:#x} {c:#x} {d:#x} {e:#x} {f:#x} {stack:#x} {caller:#x}\n"));
    Ok(line.as_bytes().to_vec())
}

/// Makes `call` a checked one, in which every variant gets the leader's masked text.
fn masked_text(checker: &mut Checker<'_>, call: &Call, file: ProcFile, is_first: bool) -> Result<Vec<u8>, CallError> {
    checker.check(call, Class::Input)?;
    let fd = call.arguments[0] as i32;
    let has_ended = || matches!(proc_masking::refresh(fd, file), Err(Errno(ENOENT | ESRCH)));
    let own = match checker.leads() {
        false => Ok(Vec::new()),
        true if !is_first && file.pid != 0 && has_ended() => Err(Errno(ESRCH)),
        true => read_whole(fd),
    };
    let mut text = checker.leave_with(call, own)?;
    match &mut checker.role {
        Role::Leader(leader) => text.chunks(MAX_PAYLOAD).for_each(|piece| leader.log.write_note(Note::Contents, piece)),
        Role::Follower(follower) => while follower.log.read_note(Note::Contents).map(|it| text.extend(it)).is_some() {},
    }
    Ok(text)
}

fn refresh(checker: &mut Checker<'_>, context: &Context, call: &Call) -> Result<(), CallError> {
    let (process, fd) = (checker.process, call.arguments[0] as i32);
    let (file, kind, is_first) = with_view(process, fd, |view| (view.file, view.kind, view.text.is_none()))?;
    let text = match (file.is_own != 0, kind.has_counters()) {
        (true, false) => own_text(checker.thread, context, kind)?,
        (false, _) => masked_text(checker, call, file, is_first)?,
        (true, true) => {
            let masked = masked_text(checker, call, file, is_first)?;
            own_text(checker.thread, context, kind).map(|own| kind.merge(&masked, &own)).unwrap_or(masked)
        }
    };
    Ok(with_view(process, fd, |view| view.text = Some(text))?)
}

/// Fills one buffer from `position` on.
fn read_piece(
    thread: &Thread,
    fd: i32,
    kind: AddressFile,
    position: u64,
    [buffer, length]: [u64; 2],
) -> Result<u64, Errno> {
    if kind == AddressFile::Mem {
        uaccess::check_range(position, length).or(Err(Errno(EIO)))?;
    }
    if matches!(kind, AddressFile::Mem | AddressFile::Pagemap) {
        let mut piece = alloc::vec![0; length.min(16 << 20) as usize];
        let length = sys::pread(open_own(thread, kind)?.0, &mut piece, position)?;
        return Ok(copy_to_user(buffer, &piece[..length as usize]).map(|()| length)?);
    }
    with_view(thread.process(), fd, |view| {
        let rest = view.text.as_ref().and_then(|text| text.get(position.try_into().ok()?..)).unwrap_or_default();
        let piece = &rest[..length.min(rest.len() as u64) as usize];
        Ok(copy_to_user(buffer, piece).map(|()| piece.len() as u64)?)
    })?
}

fn read(checker: &mut Checker<'_>, context: &Context, call: &Call) -> Outcome {
    let ([fd, buffer, count, offset, ..], process, memory) = (call.arguments, checker.process, checker.memory());
    let (kind, position, has_text) = with_view(process, fd as i32, |it| (it.kind, it.position, it.text.is_some()))?;
    let moves = match call.spec.number {
        numbers::read | numbers::readv => true,
        numbers::preadv2 if offset == u64::MAX => true,
        _ if (offset as i64) < 0 => return Ok(error(EINVAL)),
        _ => false,
    };
    let start = if moves { position } else { offset };
    if (start == 0 || !has_text) && !matches!(kind, AddressFile::Mem | AddressFile::Pagemap) {
        refresh(checker, context, call)?;
    }
    let is_flat = [numbers::read, numbers::pread64].contains(&call.spec.number);
    let segments = Segments::read(&memory, buffer, if is_flat { 0 } else { count as usize })?;
    let pieces = segments.pieces(MAX_TRANSFER).map(|(_, address, length)| [address, length as u64]);
    let mut done = 0;
    for piece @ [_, length] in pieces.chain(is_flat.then_some([buffer, count])) {
        let got = read_piece(checker.thread, fd as i32, kind, start.wrapping_add(done), piece);
        done += if done == 0 { got? } else { got.unwrap_or(0) };
        if got != Ok(length) {
            break;
        }
    }
    with_view(process, fd as i32, |view| view.position = if moves { start.wrapping_add(done) } else { position })?;
    Ok(done as i64)
}

fn seek(view: &mut ProcView, offset: u64, whence: u32) -> Outcome {
    let position = match whence {
        SEEK_SET => offset,
        SEEK_CUR => view.position.wrapping_add(offset),
        _ => u64::MAX,
    };
    view.position = Some(position).filter(|position| *position as i64 >= 0).ok_or(Errno(EINVAL))?;
    Ok(position as i64)
}

/// Carries out a call whose argument at `position` is such a file, unless the masked copy can answer it.
#[cold]
pub fn run(checker: &mut Checker<'_>, context: &Context, call: &Call, position: usize) -> Option<Outcome> {
    let [fd, second, whence, _, status, _] = call.arguments;
    let fail = |checker: &mut Checker<'_>, number| checker.replicate_with(call, Class::Input, |_, _| error(number));
    Some(match (call.spec.number, position) {
        (numbers::read | numbers::readv | numbers::pread64 | numbers::preadv | numbers::preadv2, _) => {
            read(checker, context, call)
        }
        (numbers::lseek, _) => with_view(checker.process, fd as i32, |view| seek(view, second, whence as u32)).ok()?,
        // As the kernel does for most of these files, so that the program falls back on `read`.
        (numbers::sendfile, 1) | (numbers::splice | numbers::copy_file_range, 0) => fail(checker, EINVAL),
        (numbers::mmap, _) => fail(checker, ENODEV),
        // A program that is told a size reads no further.
        (numbers::statx, _) if checker.memory().path(second).is_empty() => checker.replicate(call).inspect(|result| {
            (*result == 0).then(|| put_user(status + core::mem::offset_of!(statx, stx_size) as u64, &[0u64; 2]));
        }),
        _ => return None,
    })
}
