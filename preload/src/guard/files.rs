//! Files that lead into the shim's memory, whatever its key and protection.

use linux_raw_sys::errno::EACCES;
use linux_raw_sys::general::*;
use mvx_abi::Call;
use mvx_abi::generated::numbers;

use crate::control::{self, Line};
use crate::sys::{self, Fd, address_of, address_of_mut};
use crate::thread::Thread;

/// Makes a call that may open a file to write, and takes the descriptor back if it is such a file.
pub fn open(thread: &Thread, call: &Call) -> i64 {
    let result = thread.execute(call);
    if result < 0 || !leads_into_memory(result as i32) {
        return result;
    }
    drop(Fd(result as i32));
    control::warn(format_args!("opening a process's memory to write fails with EACCES: it could blind the monitor"));
    sys::error(EACCES)
}

/// Decided on the file that was opened, however it was named.
fn leads_into_memory(fd: i32) -> bool {
    let Ok(status) = sys::status(fd) else { return true };
    let is_writable =
        || sys::plain(numbers::fcntl, [fd as u64, F_GETFL.into()]).is_ok_and(|it| it as u32 & O_ACCMODE != O_RDONLY);
    // Such files are on no device.
    if status.stx_dev_major != 0 || u32::from(status.stx_mode) & S_IFMT != S_IFREG || !is_writable() {
        return false;
    }
    let (link, mut name, mut system) = (Line::new(format_args!("/proc/self/fd/{fd}\0")), [0u8; 256], [0usize; 32]);
    let arguments = [AT_FDCWD as u64, address_of(link.as_bytes()), address_of_mut(&mut name), name.len() as u64];
    let name = sys::for_program(numbers::readlinkat, arguments).ok().map(|length| &name[..length as usize]);
    let is_in_proc = sys::for_program(numbers::fstatfs, [fd as u64, address_of_mut(&mut system)]).is_ok()
        && system[0] == PROC_SUPER_MAGIC as usize;
    match name {
        // Through /proc/self/map_files, for root.
        Some(name) if !is_in_proc => name.starts_with(b"/memfd:mvx-"),
        // A name can be changed by a mount, but only `mem` has no end to seek from and takes a negative position.
        _ => is_in_proc && status.stx_mode & 0o777 == 0o600 && is_memory(fd),
    }
}

fn is_memory(fd: i32) -> bool {
    sys::plain(numbers::lseek, [fd as u64, i64::MIN as u64, SEEK_SET.into()]).is_ok()
}

/// For start-up. A follower can open nothing to write, so the core does it.
#[allow(dead_code, reason = "only for architectures with a vDSO")]
pub fn own_memory() -> Result<Fd, sys::Errno> {
    sys::open(AT_FDCWD, c"/proc/self/mem", O_RDWR).or_else(|error| {
        let log = crate::arch::current_block().process.channel.pages.id;
        control::ask(mvx_abi::control::Ask::OwnMemory, log, [0; 3], None)?.descriptors().next().ok_or(error)
    })
}
