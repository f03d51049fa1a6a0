//! Keeps the `Status` of the program's open files true, for held output to decide by.

use linux_raw_sys::general::{S_IFCHR, S_IFIFO, S_IFREG, S_IFSOCK};
use linux_raw_sys::net::*;
use mvx_state::fd_table::{FdTable, FileKind, Holding, Source, Status};
use mvx_state::held_queue::{File, HeldQueue};

use crate::arch::uaccess::{get_user, put_user};
use crate::prelude::*;
use crate::sys;
use crate::task::Process;

/// The flags of `call`, if it is one of the sends.
pub fn send_flags(call: &Call) -> Option<u32> {
    match call.spec.number {
        numbers::write | numbers::writev | numbers::sendfile => Some(0),
        numbers::sendto => Some(call.arguments[3] as u32),
        numbers::sendmsg => Some(call.arguments[2] as u32),
        _ => None,
    }
}

/// The flags of `call`, if it only takes input from its first argument.
pub fn input_flags(call: &Call) -> Option<u32> {
    match call.spec.number {
        numbers::read | numbers::readv | numbers::pread64 | numbers::preadv | numbers::accept4 => Some(0),
        numbers::recvfrom => Some(call.arguments[3] as u32),
        numbers::recvmsg => Some(call.arguments[2] as u32),
        _ => None,
    }
}

/// Fails unless `fd` is a TCP socket.
fn is_established(fd: i32) -> Result<bool, Errno> {
    const ESTABLISHED: u8 = 1;
    sys::socket_option::<[u8; 4]>(fd, IPPROTO_TCP as u32, TCP_INFO).map(|[state, ..]| state == ESTABLISHED)
}

/// Asks the kernel if need be. `None` for a descriptor that is not open.
#[inline]
pub fn status(table: &mut FdTable, fd: i32) -> Option<&mut Status> {
    if table.get(fd).is_none_or(|file| file.status.is_none()) {
        let found = (fd >= 0).then(|| sys::status(fd).ok())??;
        let kind = match sys::file_type(&found) {
            S_IFREG => FileKind::Regular,
            S_IFSOCK if is_established(fd).is_ok() => FileKind::Tcp,
            S_IFSOCK | S_IFIFO | 0 => FileKind::Channel,
            _ => FileKind::Device,
        };
        let source = match (sys::file_type(&found), found.stx_rdev_major, found.stx_rdev_minor) {
            (S_IFIFO, ..) => Source::Pipe,
            (S_IFCHR, 1, 5 | 9) => Source::Endless,
            _ => Source::Other,
        };
        table.get_or_add(fd)?.status = Some(Status { kind, source, inode: found.stx_ino, ..Status::default() });
    }
    table.get(fd)?.status.as_mut()
}

#[inline]
pub fn file(process: &Process, fd: i32) -> Option<File> {
    process.descriptors.with(|table| status(table, fd).map(|it| File { fd, kind: it.kind, inode: it.inode }))
}

/// Does nothing if nothing is known of `fd`.
pub fn with_status<T>(process: &Process, fd: i32, work: impl FnOnce(&mut Status) -> T) -> Option<T> {
    process.descriptors.with_file(fd, |file| file.status.as_mut().map(work)).flatten()
}

/// The most that a send takes of a socket's buffer, with the kernel's own records.
pub fn send_cost(length: usize) -> u32 {
    2 * length as u32 + 4096
}

/// Whether the socket is likely to take a send of `length` whole, after those that are queued. If not, the kernel must
/// give the answer: only its own `EAGAIN` is followed by an edge-triggered event.
pub fn reserve(socket: &mut Status, fd: i32, length: usize, queue: &HeldQueue) -> bool {
    let (cost, (mut room, epoch)) = (send_cost, socket.room);
    if socket.send_error.is_some() {
        return false;
    } else if epoch != queue.epoch || room < cost(length) {
        let memory = || sys::socket_option::<[u32; 6]>(fd, SOL_SOCKET, SO_MEMINFO).unwrap_or_default();
        let [_, _, _, size, _, used] = if is_established(fd) == Ok(true) { memory() } else { [0; 6] };
        room = queue.lengths_for(socket.inode).map(cost).fold(size.saturating_sub(used), u32::saturating_sub);
    }
    socket.room = (room.checked_sub(cost(length)).unwrap_or(room), queue.epoch);
    room >= cost(length)
}

/// After each call. Returns its result, or the error of a held send where the kernel would have given that.
#[inline(always)]
pub fn observe(process: &Process, call: &Call, result: i64) -> i64 {
    let is_control =
        matches!(call.spec.number, numbers::fcntl | numbers::ioctl | numbers::getsockopt | numbers::setsockopt);
    let has_ended = || result <= 0 && result != error(EAGAIN) && input_flags(call).is_some();
    if call.spec.descriptors & 1 == 0 || !is_control && result != RESTART && !has_ended() {
        return result;
    }
    with_status(process, call.arguments[0] as i32, |status| update(status, call, result)).unwrap_or(result)
}

fn update(status: &mut Status, call: &Call, result: i64) -> i64 {
    let [_, level, name, value, length, _] = call.arguments;
    let asks_for_error = || (level as u32, name as u32) == (SOL_SOCKET, SO_ERROR) && get_user::<u32>(length) == Ok(4);
    match call.spec.number {
        // With `RESTART`, the flush timer has found a read waiting that was thought not to.
        number if matches!(number, numbers::fcntl | numbers::ioctl) || result == RESTART => {
            status.is_nonblocking = None;
            if (number, level as u32) == (numbers::fcntl, linux_raw_sys::general::F_SETFL) {
                (status.holding, status.writes) = (Holding::No, 0);
            }
        }
        numbers::getsockopt if result != 0 || !asks_for_error() => {}
        number => {
            status.room.0 = 0;
            match status.send_error.take_if(|_| result == 0 && number != numbers::setsockopt) {
                Some(failure) if number == numbers::getsockopt => _ = put_user(value, &failure),
                Some(failure) => return error(failure),
                None => {}
            }
        }
    }
    result
}
