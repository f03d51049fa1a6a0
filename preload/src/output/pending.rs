//! A held send that the kernel takes only in part. The core finishes it, and whatever any process of the run does
//! to that socket meanwhile comes after.

use linux_raw_sys::general::{O_NONBLOCK, S_IFSOCK};
use linux_raw_sys::net::*;
use mvx_abi::request::{AfterSend, Request};
use mvx_ring::pending_sends::CHUNK_SIZE;
use mvx_ring::turn::Futex as _;
use mvx_state::fd_table::{FileKind, OpenFile};

use super::sockets;
use crate::execute::Kernel;
use crate::log::Log;
use crate::monitor;
use crate::prelude::*;
use crate::sys::{self, Futex};
use crate::task::Process;

/// How long a waiter sleeps before it looks for a signal, or tries again.
const PAUSE: Duration = Duration::from_millis(10);

/// Has the core try the socket now, and returns whether any of the send is left. If so, the kernel has just refused
/// the core, and will therefore raise an event when there is room.
pub fn retry(fd: i32, then: AfterSend) -> bool {
    monitor::request(Request::RetrySend { then }, Some(fd)).map(|reply| reply.value) != Ok(0)
}

/// Returns how much the core has taken. If it has no room either, waits a moment.
pub fn pass_to_core(log: &Log, fd: i32, bytes: &[u8]) -> usize {
    let length = bytes.len().min(CHUNK_SIZE);
    log.page().pending_send.iter().zip(bytes).for_each(|(place, byte)| place.store(*byte, Relaxed));
    if monitor::request(Request::FinishSend { length: length as u32 }, Some(fd)).is_ok() {
        return length;
    }
    Futex::wait(&0.into(), 0, Some(PAUSE));
    0
}

/// The program is about to close these. The core's copy of a socket would keep its events coming.
fn before_close(process: &Process, first: u32, last: u32) {
    process.descriptors.with(|table| {
        let is_pending = |file: &OpenFile| {
            file.status.is_some_and(|it| {
                matches!(it.kind, FileKind::Tcp | FileKind::Channel) && process.variant.pending_sends.may_have(it.inode)
            })
        };
        for (fd, _) in table.iter().filter(|(fd, file)| (first..=last).contains(&(*fd as u32)) && is_pending(file)) {
            if retry(fd, AfterSend::Close) {
                table.iter().filter(|(_, file)| file.is_epoll).for_each(|(epoll, _)| _ = sys::epoll_remove(epoll, fd));
            }
        }
    });
}

/// Puts output behind what the core is still sending. Returns its result, unless it can be made now.
#[cold]
pub fn wait_behind(kernel: &Kernel<'_>, call: &Call) -> Option<i64> {
    const CLOSE_RANGE_CLOEXEC: u32 = 4;
    let ([first, second, third, fourth, ..], pending) =
        (call.arguments.map(|it| it as u32), &kernel.process.variant.pending_sends);
    let closes = |first, last| (before_close(kernel.process, first, last), None).1;
    let (fd, flags) = match (call.spec.handler, call.spec.number) {
        (Handler::Close, _) => return closes(first, first),
        (Handler::CloseRange, _) if third & CLOSE_RANGE_CLOEXEC == 0 => return closes(first, second),
        (Handler::DuplicateOnto, _) => return closes(second, second),
        (_, numbers::shutdown) if matches!(second, SHUT_WR | SHUT_RDWR) => (first as i32, 0),
        (_, numbers::pwritev2) => (first as i32, 0),
        (_, numbers::splice) => (third as i32, 0),
        (_, numbers::sendmmsg) => (first as i32, fourth),
        _ => (first as i32, sockets::send_flags(call)?),
    };
    let inode =
        sys::status(fd).ok().filter(|it| sys::file_type(it) == S_IFSOCK && pending.may_have(it.stx_ino))?.stx_ino;
    if call.spec.number == numbers::shutdown {
        let at_once = || {
            if second == SHUT_WR { 0 } else { kernel.execute_with(call, [first.into(), SHUT_RD.into(), 0, 0, 0, 0]) }
        };
        return retry(fd, AfterSend::Shutdown).then(at_once);
    }
    let [seconds, microseconds] = sys::socket_option::<[u64; 2]>(fd, SOL_SOCKET, SO_SNDTIMEO_NEW).unwrap_or_default();
    let mut timeout = match flags & MSG_DONTWAIT != 0 || sys::has_flag(fd, O_NONBLOCK) {
        true => Some(Duration::ZERO),
        false => Some(Duration::from_secs(seconds).saturating_add(Duration::from_micros(microseconds)))
            .filter(|it| !it.is_zero()),
    };
    loop {
        let seen = pending.mark(inode).load(Relaxed);
        if seen == 0 || !retry(fd, AfterSend::Nothing) {
            return None;
        } else if timeout == Some(Duration::ZERO) {
            return Some(error(EAGAIN));
        } else if kernel.thread.inbox.is_full() {
            return Some(if timeout.is_some() { error(EINTR) } else { RESTART_IF_ASKED });
        } else if Futex::wait(pending.mark(inode), seen, Some(PAUSE)) {
            timeout = timeout.map(|timeout| timeout.saturating_sub(PAUSE));
        }
    }
}
