//! Opening a file by its path, and what follows from the kind of file that it turns out to be.

use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use linux_raw_sys::general::*;
use mvx_abi::control::Policy;
use mvx_abi::generated::numbers;
use mvx_abi::procfs::ProcFile;
use mvx_abi::{Call, Class};

use super::own_files::{self, path_at};
use super::{file_copies, mixed, proc_files};
use crate::exchange::Note;
use crate::guard;
use crate::sys::{self, Errno, Fd, raw};
use crate::thread::Thread;

/// Hashes of the paths that led to a regular file or a directory when they were last opened. They spare a server a
/// look at each file before it opens it.
static PLAIN_PATHS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; _];

/// The path's slot, and its hash.
fn plain_path(call: &Call) -> (&'static AtomicU32, u32) {
    let mix = |hash: u64, word: &[u8]| {
        let mut bytes = [0; 8];
        bytes[..word.len()].copy_from_slice(word);
        (hash.rotate_left(29) ^ u64::from_ne_bytes(bytes)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let hash = path_at(call.arguments[1]).chunks(8).fold(call.arguments[0], mix);
    (&PLAIN_PATHS[(hash >> 52) as usize % PLAIN_PATHS.len()], (hash >> 20) as u32 | 1)
}

fn kind(status: &statx) -> u32 {
    u32::from(status.stx_mode) & S_IFMT
}

/// Opening a FIFO lets its writer go on, and opening a device can do anything, even to read. So those are output.
fn is_output(call: &Call, (slot, hash): (&AtomicU32, u32)) -> bool {
    let [directory, path, flags, ..] = call.arguments;
    let is_special = |status| ![S_IFREG, S_IFDIR].contains(&kind(&status));
    flags as u32 & (O_PATH | O_DIRECTORY) == 0
        && slot.load(Relaxed) != hash
        && sys::status_at(directory as i32, path, 0).is_ok_and(is_special)
}

/// What the leader has opened.
#[derive(Clone, Copy, Default)]
struct Opened {
    kind: u32,
    addresses: Option<ProcFile>,
}

fn examine(thread: &Thread, file: &Fd) -> Result<Opened, Errno> {
    let status = sys::status(file.number())?;
    Ok(Opened { kind: kind(&status), addresses: guard::files::mask(thread.pages.id, file.number(), &status)? })
}

/// `openat` and `openat2`.
pub fn open(thread: &mut Thread, call: &Call) -> i64 {
    let only_reads = call.spec.class == Class::Input;
    let path = (only_reads && thread.leads && thread.process.policy == Policy::Safe).then(|| plain_path(call));
    let class = if path.is_some_and(|path| is_output(call, path)) { Class::Output } else { call.spec.class };
    let opened = Cell::new(Opened::default());
    let result = mixed::replicate_then(thread, call, class, |thread, result| {
        raw(Fd::from_result(sys::checked(result)).and_then(|file| {
            opened.set(examine(thread, &file)?);
            Ok(file.keep() as u64)
        }))
    });
    if result < 0 {
        return result;
    }
    let (fd, Opened { kind, addresses }) = (result as i32, opened.get());
    // A follower takes the class only as a hint of how soon it is needed.
    let is_plain = [S_IFREG, S_IFDIR].contains(&kind) || !thread.leads;
    path.inspect(|(slot, hash)| slot.store(if is_plain { *hash } else { 0 }, Relaxed));
    thread.process.descriptors.read_only.set(fd, only_reads && is_plain);
    if kind == S_IFREG {
        thread.note_regular_file(fd);
    }
    addresses.inspect(|file| thread.tell(Note::ProcFile, bytemuck::bytes_of(file)));
    if let Some(file) = addresses.or_else(|| thread.hear_value(Note::ProcFile)) {
        proc_files::adopt(thread, fd, file);
    } else if only_reads {
        own_files::adopt_if_own(thread, call, fd);
    } else if call.spec.number == numbers::openat && call.arguments[2] as u32 & O_TRUNC != 0 {
        file_copies::update(thread, fd, || (0, 0));
    }
    result
}
