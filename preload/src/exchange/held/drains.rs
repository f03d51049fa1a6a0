//! A held send that the kernel takes only in part. The core finishes it, and whatever any process of the run does
//! to that socket meanwhile comes after.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use linux_raw_sys::errno::{EAGAIN, EINTR, ENOTSOCK};
use linux_raw_sys::general::{S_IFMT, S_IFSOCK};
use linux_raw_sys::net::{MSG_DONTWAIT, SHUT_RD, SHUT_RDWR, SHUT_WR};
use mvx_abi::Call;
use mvx_abi::canonical::RESTART_IF_ASKED;
use mvx_abi::generated::numbers;
use mvx_abi::request::AfterSend;
use mvx_abi::request::Request;
use mvx_ring::pages::LogPage;
use mvx_ring::pending_sends::CHUNK_SIZE;
use mvx_ring::turn::Futex as _;

use super::kernel;
use super::queue::Target;
use crate::channel::Pages;
use crate::control;
use crate::process::Process;
use crate::sys::{self, Errno, Futex};
use crate::thread::Thread;

/// How long a waiter sleeps before it looks for a signal, or tries again.
const PAUSE: Duration = Duration::from_millis(10);

fn ask(request: Request, log: u32, fd: i32) -> Result<u32, Errno> {
    control::ask(request, log, Some(fd)).map(|answer| answer.reply.value)
}

/// Has the core try the socket now, and returns whether any of the send is left. If so, the kernel has just refused
/// the core, and will therefore raise an event when there is room.
fn push(log: u32, fd: i32, afterwards: AfterSend) -> bool {
    ask(Request::RetrySend { then: afterwards }, log, fd) != Ok(0)
}

fn hand_over(log: &LogPage, id: u32, fd: i32, bytes: &[u8]) -> Result<usize, Errno> {
    let parcel = &bytes[..bytes.len().min(CHUNK_SIZE)];
    log.pending_send.iter().zip(parcel).for_each(|(place, byte)| place.store(*byte, Relaxed));
    ask(Request::FinishSend { length: parcel.len() as u32 }, id, fd).map(|_| parcel.len())
}

/// Gives all of `bytes` to the kernel or the core. Waits only if the core has no room either.
pub fn deliver(process: &Process, pages: Pages, target: Target, mut bytes: &[u8], flags: u32) -> Result<(), Errno> {
    let drains = &process.variant.pending_sends;
    while !bytes.is_empty() {
        let is_behind = drains.may_have(target.inode) && push(pages.id, target.fd, AfterSend::Nothing);
        let taken = match if is_behind { Err(Errno(EAGAIN)) } else { kernel::send(target.fd, bytes, flags) } {
            Err(Errno(EAGAIN | EINTR)) => hand_over(pages.log, pages.id, target.fd, bytes).unwrap_or_else(|_| {
                Futex::wait(&0.into(), 0, Some(PAUSE));
                0
            }),
            taken => taken?,
        };
        bytes = bytes.get(taken..).unwrap_or_default();
    }
    Ok(())
}

/// The program is about to close the socket. The core's copy would keep its events coming.
pub fn abandon(process: &Process, log: u32, (fd, inode): (i32, u64), epolls: &[i32]) {
    if process.variant.pending_sends.may_have(inode) && push(log, fd, AfterSend::Close) {
        epolls.iter().for_each(|epoll| kernel::stop_watching(*epoll, fd));
    }
}

/// The descriptor to which `call` sends, and whether it has asked not to wait.
fn destination(call: &Call) -> Option<(i32, bool)> {
    let (position, flags) = match call.spec.number {
        numbers::pwritev2 => (0, 0),
        numbers::splice => (2, 0),
        numbers::sendmmsg => (0, call.arguments[3] as u32),
        _ => (0, super::send_flags(call)?),
    };
    Some((call.arguments[position] as i32, flags & MSG_DONTWAIT != 0))
}

impl Thread {
    fn draining_socket(&self, fd: i32) -> Result<u64, Errno> {
        let status = sys::status(fd)?;
        let is_socket = u32::from(status.stx_mode) & S_IFMT == S_IFSOCK;
        Some(status.stx_ino)
            .filter(|inode| is_socket && self.process.variant.pending_sends.may_have(*inode))
            .ok_or(Errno(ENOTSOCK))
    }

    /// Puts output behind what the core is still sending. Returns its result, unless it can be made now.
    #[cold]
    pub(in crate::exchange) fn behind_drains(&self, call: &Call) -> Option<i64> {
        if call.spec.number == numbers::shutdown {
            let [fd, how, ..] = call.arguments.map(|argument| argument as u32);
            self.draining_socket(fd as i32).ok().filter(|_| matches!(how, SHUT_WR | SHUT_RDWR))?;
            let at_once =
                || if how == SHUT_WR { 0 } else { self.execute_as(call, [fd.into(), SHUT_RD.into(), 0, 0, 0, 0]) };
            return push(self.pages.id, fd as i32, AfterSend::Shutdown).then(at_once);
        }
        let (fd, must_not_wait) = destination(call)?;
        let mark = self.process.variant.pending_sends.mark(self.draining_socket(fd).ok()?);
        let mut patience = match must_not_wait || kernel::is_nonblocking(fd) {
            true => Some(Duration::ZERO),
            false => kernel::send_timeout(fd),
        };
        loop {
            let seen = mark.load(Relaxed);
            if seen == 0 || !push(self.pages.id, fd, AfterSend::Nothing) {
                return None;
            }
            if patience == Some(Duration::ZERO) {
                return Some(sys::error(EAGAIN));
            }
            if self.block.inbox.is_full() {
                return Some(if patience.is_some() { sys::error(EINTR) } else { RESTART_IF_ASKED });
            }
            if Futex::wait(mark, seen, Some(PAUSE)) {
                patience = patience.map(|patience| patience.saturating_sub(PAUSE));
            }
        }
    }
}
