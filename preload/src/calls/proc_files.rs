//! Reads of the files of `/proc` that hold addresses.
//!
//! The program's descriptor leads to a masked copy. A process that reads its own file gets its own addresses, from
//! a text that each variant makes for itself and reads unchecked.

use alloc::vec::Vec;

use bytemuck::Contiguous;
use linux_raw_sys::errno::{EINVAL, EIO, ENODEV, ENOENT, ESRCH};
use linux_raw_sys::general::*;
use mvx_abi::canonical::{MAX_TRANSFER, Memory, Segments};
use mvx_abi::generated::numbers;
use mvx_abi::procfs::{AddressFile, ProcFile};
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::request::Request;
use mvx_abi::{Call, Class};

use super::descriptors::Special;
use super::own_files::path_at;
use crate::control::{self, Line, OrFail};
use crate::exchange::{Note, corrupt};
use crate::guard::{self, arena};
use crate::memory::ProgramMemory;
use crate::sys::{self, Errno, Fd, address_of, raw};
use crate::thread::Thread;

/// One open file, which several descriptors may share.
pub struct View {
    pub id: u32,
    file: ProcFile,
    kind: AddressFile,
    position: u64,
    /// As of the last read from the start.
    text: Option<Vec<u8>>,
}

pub fn adopt(thread: &Thread, fd: i32, file: ProcFile) {
    let (kind, descriptors) =
        (AddressFile::from_integer(file.kind).unwrap_or_else(|| corrupt()), &thread.process.descriptors);
    if kind != AddressFile::MapFiles {
        descriptors.add_view(fd, |id| View { id, file, kind, position: 0, text: None });
    } else if file.is_own != 0 {
        let own = if thread.leads { fd } else { open_own(thread, kind).or_fail("open a follower's map_files").keep() };
        descriptors.set_special(fd, Special::Own(own));
    }
}

pub fn open_own(thread: &Thread, kind: AddressFile) -> Result<Fd, Errno> {
    // A process whose first thread has ended shows no memory. But a thread has no `map_files`, and an emulator
    // describes its program only under the process's name.
    let is_emulated = thread.process.settings.is_emulated != 0;
    let owner = if kind == AddressFile::MapFiles || is_emulated { "self" } else { "thread-self" };
    let path = Line::new(format_args!("/proc/{owner}/{}\0", kind.name()));
    let arguments = [AT_FDCWD as u64, address_of(path.as_bytes()), (O_RDONLY | O_CLOEXEC).into(), 0, 0, 0];
    let open = || control::with_spare_descriptors(|| Fd::from_result(sys::for_program(numbers::openat, arguments)));
    let own = thread.block.filters.allow(numbers::openat, arguments).then(open).and_then(Result::ok);
    own.filter(|own| is_emulated || sys::is_in_proc(own.number()))
        .map_or_else(|| control::ask_for_file(Request::OpenProcFile { kind }, thread.pages.id), Ok)
}

fn read_whole(file: i32) -> Result<Vec<u8>, Errno> {
    let (mut text, mut piece) = (Vec::with_capacity(MAX_PAYLOAD), [0; 4096]);
    while let length @ 1.. = sys::read_at(file, &mut piece, text.len() as u64)? {
        text.extend_from_slice(&piece[..length]);
    }
    Ok(text)
}

fn own_text(thread: &mut Thread, kind: AddressFile) -> Result<Vec<u8>, Errno> {
    if kind != AddressFile::Syscall {
        return read_whole(open_own(thread, kind)?.number());
    }
    // The kernel would describe the shim's call.
    let context = thread.context();
    let ((number, [a, b, c, d, e, f]), stack, caller) =
        (context.call(), context.stack_pointer(), context.original_caller());
    let line = Line::new(format_args!("{number} {a:#x} {b:#x} {c:#x} {d:#x} {e:#x} {f:#x} {stack:#x} {caller:#x}\n"));
    Ok(line.as_bytes().to_vec())
}

/// Makes `call` a checked one, in which every variant gets the leader's masked text.
fn masked_text(thread: &mut Thread, call: &Call, file: ProcFile, is_first: bool) -> Result<Vec<u8>, Errno> {
    thread.check(call, Class::Input);
    let fd = call.arguments[0] as i32;
    let has_ended = || matches!(guard::files::mask_anew(thread.pages.id, fd, file), Err(Errno(ENOENT | ESRCH)));
    let own = match thread.leads {
        false => Ok(Vec::new()),
        true if !is_first && file.pid != 0 && has_ended() => Err(Errno(ESRCH)),
        true => read_whole(fd),
    };
    sys::checked(thread.leave(call, raw(own.as_ref().map(|_| 0).map_err(|error| *error))))?;
    let mut text = own?;
    text.chunks(MAX_PAYLOAD).for_each(|piece| thread.tell(Note::Contents, piece));
    while let Some(piece) = thread.hear(Note::Contents) {
        text.extend_from_slice(piece);
    }
    Ok(text)
}

fn refresh(thread: &mut Thread, call: &Call, id: u32) -> Result<(), Errno> {
    let descriptors = &thread.process.descriptors;
    let (file, kind, is_first) = descriptors.with_view(id, |view| (view.file, view.kind, view.text.is_none()))?;
    let text = match (file.is_own != 0, kind.has_counters()) {
        (true, false) => own_text(thread, kind)?,
        (false, _) => masked_text(thread, call, file, is_first)?,
        (true, true) => {
            let masked = masked_text(thread, call, file, is_first)?;
            own_text(thread, kind).map(|own| kind.merge(&masked, &own)).unwrap_or(masked)
        }
    };
    descriptors.with_view(id, |view| view.text = Some(text))
}

/// Fills one buffer from `position` on.
fn read_piece(
    thread: &Thread,
    (id, kind): (u32, AddressFile),
    position: u64,
    [buffer, length]: [u64; 2],
) -> Result<u64, Errno> {
    if kind == AddressFile::Mem {
        arena::keep_out(position, length).or(Err(Errno(EIO)))?;
    }
    if matches!(kind, AddressFile::Mem | AddressFile::Pagemap) {
        return sys::for_program(numbers::pread64, [open_own(thread, kind)?.word(), buffer, length, position]);
    }
    thread.process.descriptors.with_view(id, |view| {
        let rest = view.text.as_ref().and_then(|text| text.get(position.try_into().ok()?..)).unwrap_or_default();
        let piece = &rest[..length.min(rest.len() as u64) as usize];
        Ok(ProgramMemory.write(buffer, piece).map(|()| piece.len() as u64)?)
    })?
}

fn read(thread: &mut Thread, call: &Call, id: u32) -> Result<u64, Errno> {
    let ([_, buffer, count, offset, ..], descriptors) = (call.arguments, &thread.process.descriptors);
    let (kind, position, has_text) =
        descriptors.with_view(id, |view| (view.kind, view.position, view.text.is_some()))?;
    let moves = match call.spec.number {
        numbers::read | numbers::readv => true,
        numbers::preadv2 if offset == u64::MAX => true,
        _ if (offset as i64) < 0 => return Err(Errno(EINVAL)),
        _ => false,
    };
    let start = if moves { position } else { offset };
    if (start == 0 || !has_text) && !matches!(kind, AddressFile::Mem | AddressFile::Pagemap) {
        refresh(thread, call, id)?;
    }
    let is_flat = [numbers::read, numbers::pread64].contains(&call.spec.number);
    let segments = Segments::read(&ProgramMemory, buffer, if is_flat { 0 } else { count as usize })?;
    let pieces = segments.pieces(MAX_TRANSFER).map(|(_, address, length)| [address, length as u64]);
    let mut done = 0;
    for piece @ [_, length] in pieces.chain(is_flat.then_some([buffer, count])) {
        match read_piece(thread, (id, kind), start.wrapping_add(done), piece) {
            Err(error) if done == 0 => return Err(error),
            Ok(got) if got == length => done += got,
            short => {
                done += short.unwrap_or(0);
                break;
            }
        }
    }
    descriptors.with_view(id, |view| view.position = if moves { start.wrapping_add(done) } else { position })?;
    Ok(done)
}

fn seek(view: &mut View, offset: u64, whence: u32) -> Result<u64, Errno> {
    let position = match whence {
        SEEK_SET => offset,
        SEEK_CUR => view.position.wrapping_add(offset),
        _ => u64::MAX,
    };
    view.position = Some(position).filter(|position| *position as i64 >= 0).ok_or(Errno(EINVAL))?;
    Ok(position)
}

/// Carries out a call whose argument at `position` is the view `id`, unless the masked copy can answer it.
#[cold]
pub fn run(thread: &mut Thread, call: &Call, position: usize, id: u32) -> Option<i64> {
    let fail = |thread: &mut Thread, error| thread.replicate_with(call, Class::Input, |_, _| sys::error(error));
    Some(match (call.spec.number, position) {
        (numbers::read | numbers::readv | numbers::pread64 | numbers::preadv | numbers::preadv2, _) => {
            raw(read(thread, call, id))
        }
        (numbers::lseek, _) => {
            let [_, offset, whence, ..] = call.arguments;
            raw(thread.process.descriptors.with_view(id, |view| seek(view, offset, whence as u32)).flatten())
        }
        // As the kernel does for most of these files, so that the program falls back on `read`.
        (numbers::sendfile, 1) | (numbers::splice | numbers::copy_file_range, 0) => fail(thread, EINVAL),
        (numbers::mmap, _) => fail(thread, ENODEV),
        (numbers::statx, _) if path_at(call.arguments[1]).is_empty() => {
            let result = thread.replicate(call);
            // A program that is told a size reads no further.
            if result == 0 {
                let _ =
                    ProgramMemory.put(call.arguments[4] + core::mem::offset_of!(statx, stx_size) as u64, &[0u64; 2]);
            }
            result
        }
        _ => return None,
    })
}
