//! Files that lead into a variant's memory, whatever its key and protection, or that tell its addresses. The core
//! decides on the file that was opened, however it was named.

use linux_raw_sys::general::*;
use mvx_abi::procfs::ProcFile;
use mvx_abi::request::Request;

use crate::monitor::{self, Reply};
use crate::prelude::*;
use crate::sys;

/// The permissions of `map_files`.
const PRIVATE_DIRECTORY: u32 = S_IFDIR | 0o500;

/// Spares nearly every other file the request to the core. mvx's own files are memfds, which have no link.
fn may_concern(fd: i32, status: &statx) -> bool {
    let is_regular = sys::file_type(status) == S_IFREG;
    let looks_like_proc = status.stx_blocks == 0 && (is_regular || u32::from(status.stx_mode) == PRIVATE_DIRECTORY);
    status.stx_dev_major == 0 && (is_regular && status.stx_nlink == 0 || looks_like_proc && sys::is_in_proc(fd))
}

/// In the leader, for a descriptor that the program has just got. If its file holds addresses, a masked copy takes its
/// place, so that no call can move the addresses, and no process that gets the descriptor can read them.
pub fn mask(fd: i32, status: &statx) -> Result<Option<ProcFile>, Errno> {
    if !may_concern(fd, status) {
        return Ok(None);
    }
    let reply = monitor::request(Request::ExamineFile { pid: sys::real_pid() }, Some(fd));
    if reply.as_ref().is_err_and(|error| *error == Errno(EACCES)) {
        monitor::warn("opening a process's memory fails with EACCES: it could blind the monitor");
    }
    replace(fd, reply?)
}

/// Puts a new copy in the place of the old one. With any error the old one stays.
pub fn refresh(fd: i32, file: ProcFile) -> Result<(), Errno> {
    replace(fd, monitor::request(Request::RefreshFile { file }, None)?).map(drop)
}

fn replace(fd: i32, mut reply: Reply) -> Result<Option<ProcFile>, Errno> {
    if let Ok(copy) = reply.next_descriptor() {
        sys::dup3(copy.0, fd, sys::fd_flags(fd)? as u32 & FD_CLOEXEC != 0)?;
    }
    (reply.value != 0).then(|| reply.text_as()).transpose()
}
