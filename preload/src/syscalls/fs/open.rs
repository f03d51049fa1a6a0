//! Opening a file by its path, and what follows from the kind of file that it turns out to be.

use core::cell::Cell;

use linux_raw_sys::general::*;
use mvx_abi::control::Policy;
use mvx_state::fd_table::{FileKind, Status};

use super::{mapped_writes, proc_files, proc_masking, special};
use crate::check::{Checker, Outcome, Role};
use crate::log::Note;
use crate::output::destination;
use crate::prelude::*;
use crate::sys::{self, Fd};

/// Hashes of the paths that led to a regular file or a directory when they were last opened. They spare a server a
/// look at each file before it opens it.
static PLAIN_PATHS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; _];

/// The path's slot, and its hash.
fn plain_path(directory: u64, path: &[u8]) -> (usize, u32) {
    let mix = |hash: u64, word: &[u8]| {
        let mut bytes = [0; 8];
        bytes[..word.len()].copy_from_slice(word);
        (hash.rotate_left(29) ^ u64::from_ne_bytes(bytes)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let hash = path.chunks(8).fold(directory, mix);
    ((hash >> 52) as usize % PLAIN_PATHS.len(), (hash >> 20) as u32 | 1)
}

/// Opening a FIFO lets its writer go on, and opening a device can do anything, even to read. So those are output.
fn is_output(call: &Call, (slot, hash): (usize, u32)) -> bool {
    let [directory, path, flags, ..] = call.arguments;
    flags as u32 & (O_PATH | O_DIRECTORY) == 0
        && PLAIN_PATHS[slot].load(Relaxed) != hash
        && sys::status_at(directory as i32, path, 0).is_ok_and(|it| ![S_IFREG, S_IFDIR].contains(&sys::file_type(&it)))
}

fn is_locale_path(path: &[u8]) -> bool {
    path.starts_with(b"/usr/lib/locale/")
        || path.starts_with(b"/usr/lib") && path.ends_with(b"/gconv/gconv-modules.cache")
}

/// `openat` and `openat2`.
pub fn open(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let ([directory, path, flags, ..], only_reads) = (call.arguments, call.spec.class == Class::Input);
    let is_safe_leader = checker.leads() && checker.process.policy == Policy::Safe;
    let path = (only_reads && is_safe_leader).then(|| plain_path(directory, checker.memory().path(path)));
    let class = if path.is_some_and(|path| is_output(call, path)) { Class::Output } else { call.spec.class };
    // The type and inode of the leader's file, and what it is if it holds addresses.
    let opened = Cell::new((0, 0, None));
    let result = checker.replicate_with(call, class, |kernel, call| {
        raw(Fd::new(checked(kernel.execute(call))).and_then(|file| {
            let status = sys::status(file.0)?;
            opened.set((sys::file_type(&status), status.stx_ino, proc_masking::mask(file.0, &status)?));
            Ok(file.keep() as u64)
        }))
    });
    let (fd, (kind, inode, addresses)) = (checked(result?)? as i32, opened.get());
    // A follower takes the class only as a hint of how soon it is needed.
    let is_plain = [S_IFREG, S_IFDIR].contains(&kind) || !checker.leads();
    path.inspect(|(slot, hash)| PLAIN_PATHS[*slot].store(if is_plain { *hash } else { 0 }, Relaxed));
    let status = (kind == S_IFREG).then(|| Status { kind: FileKind::Regular, inode, ..Status::default() });
    let is_locale_data = only_reads && is_locale_path(checker.memory().path(call.arguments[1]));
    checker.process.descriptors.with(|table| {
        table.open(fd).map(|it| {
            (it.is_read_only, it.is_locale_data, it.status) = (only_reads && is_plain, is_locale_data, status)
        })
    });
    if kind == S_IFIFO {
        // It may be an outsider's pipe, by way of `/proc`.
        destination::leave_run(checker.process, fd, true);
    }
    let addresses = match &mut checker.role {
        Role::Leader(leader) => addresses.inspect(|file| leader.log.write_value(Note::ProcFile, file)),
        Role::Follower(follower) => follower.log.read_value(Note::ProcFile),
    };
    if let Some(file) = addresses {
        proc_files::adopt(checker.thread, fd, file);
    } else if only_reads {
        special::adopt_if_own(checker, call, fd);
    } else if call.spec.number == numbers::openat && flags as u32 & O_TRUNC != 0 {
        mapped_writes::update(checker, call, fd, || (0, 0));
    }
    Ok(fd.into())
}
