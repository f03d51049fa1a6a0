//! Finds room for a write to a regular file, a pipe or a Unix socket. Such a write is held only if it cannot fail.

use linux_raw_sys::general::*;
use linux_raw_sys::net::*;
use mvx_abi::control::Policy;
use mvx_state::fd_table::{FileKind, Holding, Status};
use mvx_state::held_queue::HeldQueue;

use super::{buffers, sockets};
use crate::execute::Kernel;
use crate::prelude::*;
use crate::sys;

/// A process that writes less is spared the flush timer, and a file the reserved room.
const FIRST_WRITES: u32 = 8;
/// With less than this free, a reservation could take room that another file needs.
const LEAST_FREE: u64 = 64 << 20;
const LEAST_RESERVED: u64 = 64 << 10;
const MOST_RESERVED: u64 = 1 << 20;
/// Local ones, on which reserved room is certain.
const FILE_SYSTEMS: [u32; 6] =
    [EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC];
const PAGE: usize = 4096;

/// After a call in lock-step. Room is reserved only here, since that too is an effect that needs agreement.
#[inline]
pub fn prepare(&Kernel { thread, process, .. }: &Kernel<'_>, call: &Call) {
    // The program's filter may not let the shim look, or write in another way.
    if buffers::is_write(call) && process.policy == Policy::Safe && !thread.filters.is_on() {
        let fd = call.arguments[0] as i32;
        sockets::with_status(process, fd, |status| {
            status.writes = status.writes.saturating_add(1);
            let is_due = match status.holding {
                Holding::No => status.writes == FIRST_WRITES,
                holding => matches!(holding, Holding::Append { .. }) && status.room.0 == 0,
            };
            if is_due {
                (status.holding, status.room) = (holding(status.kind, fd).unwrap_or_default(), (1, u32::MAX));
            }
        });
    }
}

#[cold]
fn holding(kind: FileKind, fd: i32) -> Option<Holding> {
    let (flags, file) = (sys::file_flags(fd).ok()? as u32, sys::status(fd).ok()?);
    let option = |name| sys::socket_option::<u32>(fd, SOL_SOCKET, name).ok();
    match sys::file_type(&file) {
        // `O_SYNC` has this bit too. A packet pipe has `O_DIRECT`.
        _ if flags & (O_DSYNC | O_DIRECT) != 0 || kind == FileKind::Tcp => None,
        S_IFREG if flags & O_APPEND != 0 && sys::limit(RLIMIT_FSIZE)[0] == u64::MAX => {
            let [system, block_size, _, _, available, ..] = sys::file_system(fd).ok()?.map(|word| word as u64);
            let length = (file.stx_size / 8).clamp(LEAST_RESERVED, MOST_RESERVED);
            let is_fit = FILE_SYSTEMS.contains(&(system as u32)) && available.saturating_mul(block_size) >= LEAST_FREE;
            (is_fit && sys::reserve(fd, file.stx_size, length).is_ok())
                .then_some(Holding::Append { reserved: file.stx_size + length })
        }
        S_IFCHR if (file.stx_rdev_major, file.stx_rdev_minor) == (1, 3) => Some(Holding::Null),
        S_IFIFO => Some(Holding::Pipe),
        // A datagram can fail, and nothing tells how many more its receiver takes.
        S_IFSOCK if (option(SO_DOMAIN)?, option(SO_TYPE)?) == (AF_UNIX, SOCK_STREAM) => Some(Holding::UnixStream),
        _ => None,
    }
}

#[inline]
pub fn discards(kernel: &Kernel<'_>, call: &Call) -> bool {
    let is_null = |status: &mut Status| status.holding == Holding::Null;
    buffers::is_write(call) && sockets::with_status(kernel.process, call.arguments[0] as i32, is_null) == Some(true)
}

/// Whether the file takes `length` bytes now, after those that are queued.
pub fn take(status: &mut Status, fd: i32, length: usize, queue: &HeldQueue) -> bool {
    let cost = |length: usize| match status.holding {
        Holding::Append { .. } => length,
        Holding::Pipe if length >= PAGE => length.next_multiple_of(PAGE),
        // A write that does not fit into the rest of a page starts a new one.
        Holding::Pipe => 2 * length,
        _ => sockets::send_cost(length) as usize,
    };
    let has_reader = || match status.holding {
        Holding::Pipe => sys::events_now(fd, POLLOUT) == Ok(POLLOUT),
        Holding::UnixStream => sys::send(fd, &[], MSG_DONTWAIT | MSG_NOSIGNAL).is_ok(),
        _ => true,
    };
    let room = match status.room {
        (room, batch) if batch == queue.batch && room as usize >= cost(length) => room as usize,
        // A reader that leaves while the queue waits might as well have left just after it.
        _ if !has_reader() => 0,
        _ => queue
            .lengths_for(status.inode)
            .map(cost)
            .fold(measure(status.holding, fd).unwrap_or(0) as usize, usize::saturating_sub),
    };
    let left = room.checked_sub(cost(length)).filter(|_| status.send_error.is_none());
    status.room = (left.unwrap_or(0) as u32, queue.batch);
    left.is_some()
}

fn measure(holding: Holding, fd: i32) -> Option<u64> {
    match holding {
        Holding::No | Holding::Null => None,
        Holding::Append { reserved } => {
            // Others may have appended, or truncated the file and so freed the room.
            let file = sys::status(fd).ok().filter(|_| sys::limit(RLIMIT_FSIZE)[0] == u64::MAX)?;
            reserved.min(file.stx_blocks * 512).checked_sub(file.stx_size).filter(|room| *room <= MOST_RESERVED)
        }
        Holding::Pipe => {
            let (size, mut unread) = (sys::pipe_size(fd).ok()?, 0);
            sys::unread_bytes(fd, &mut unread).ok()?;
            size.checked_sub(if unread == 0 { 0 } else { 2 * u64::from(unread) + PAGE as u64 })
        }
        Holding::UnixStream => {
            let [_, _, used, size] = sys::socket_option::<[u32; 4]>(fd, SOL_SOCKET, SO_MEMINFO).ok()?;
            size.checked_sub(used).map(u64::from)
        }
    }
}
