//! Files that lead into a variant's memory, whatever its key and protection, or that tell its addresses. The core
//! decides on the file that was opened, however it was named.

use linux_raw_sys::errno::{EACCES, EPROTO};
use linux_raw_sys::general::*;
use mvx_abi::generated::numbers;
use mvx_abi::procfs::ProcFile;
use mvx_abi::request::Request;

use crate::control::{self, Answer};
use crate::sys::{self, Errno, Fd};

/// The permissions of `map_files`.
const PRIVATE_DIRECTORY: u32 = S_IFDIR | 0o500;

/// Spares nearly every other file the question to the core. mvx's own files are memfds, which have no link.
fn may_concern(fd: i32, status: &statx) -> bool {
    let is_regular = u32::from(status.stx_mode) & S_IFMT == S_IFREG;
    let looks_like_proc = status.stx_blocks == 0 && (is_regular || u32::from(status.stx_mode) == PRIVATE_DIRECTORY);
    status.stx_dev_major == 0 && (is_regular && status.stx_nlink == 0 || looks_like_proc && sys::is_in_proc(fd))
}

/// In the leader, for a descriptor that the program has just got. If its file holds addresses, a masked copy takes its
/// place, so that no call can move the addresses, and no process that gets the descriptor can read them.
pub fn mask(log: u32, fd: i32, status: &statx) -> Result<Option<ProcFile>, Errno> {
    if !may_concern(fd, status) {
        return Ok(None);
    }
    let answer = control::ask(Request::ExamineFile { pid: sys::real_pid() }, log, Some(fd));
    if answer.as_ref().is_err_and(|error| *error == Errno(EACCES)) {
        control::warn(format_args!("opening a process's memory fails with EACCES: it could blind the monitor"));
    }
    replace(fd, answer?)
}

/// Puts a new copy in the place of the old one. With any error the old one stays.
pub fn mask_anew(log: u32, fd: i32, file: ProcFile) -> Result<(), Errno> {
    let answer = control::ask(Request::RefreshFile { file }, log, None)?;
    replace(fd, answer).map(drop)
}

fn replace(fd: i32, mut answer: Answer) -> Result<Option<ProcFile>, Errno> {
    if let Some(copy) = answer.descriptors().next() {
        let closes_on_exec = sys::plain(numbers::fcntl, [fd as u64, F_GETFD.into()])? as u32 & FD_CLOEXEC != 0;
        sys::plain(numbers::dup3, [copy.word(), fd as u64, if closes_on_exec { O_CLOEXEC.into() } else { 0 }])?;
    }
    (answer.reply.value != 0)
        .then(|| bytemuck::try_pod_read_unaligned(answer.text()).or(Err(Errno(EPROTO))))
        .transpose()
}

/// For start-up. A follower can open nothing to write, and a program may have forbidden it, so the core does it.
#[allow(dead_code, reason = "only for architectures with a vDSO")]
pub fn own_memory() -> Result<Fd, Errno> {
    let block = crate::arch::current_block();
    let own = (!block.filters.is_on()).then(|| sys::open(AT_FDCWD, c"/proc/self/mem", O_RDWR).ok()).flatten();
    own.map_or_else(|| control::ask_for_file(Request::OpenMem, block.process.channel.pages.id), Ok)
}
