//! Where a descriptor leads. The core judges the open file, and the leader keeps the answer in its descriptor table.

use linux_raw_sys::net::AF_UNIX;
use mvx_abi::relaxation::{Destination, Target};
use mvx_abi::request::Request;
use mvx_state::fd_table::{FileKind, Status};

use super::sockets;
use crate::prelude::*;
use crate::task::Process;
use crate::{monitor, sys};

/// The program is a loader that only prints where it would put each library, as for `ldd`.
pub static LISTS_LIBRARIES: AtomicBool = AtomicBool::new(false);

pub fn status(process: &Process, fd: i32) -> Option<Status> {
    process.descriptors.with(|table| sockets::status(table, fd).copied())
}

/// For a call that sends to the `sockaddr` in `address`, or to none. If the core cannot tell, nothing is relaxed.
pub fn of(process: &Process, fd: i32, address: &[u8]) -> Target {
    let departures = process.variant.own_bytes.departures.load(SeqCst);
    match status(process, fd).and_then(|status| status.target) {
        Some((target, then)) if address.is_empty() && (then == departures || !target.is_run()) => target,
        Some((target, _)) if target.destination == Destination::Network as u8 => target,
        _ => ask(process, fd, address),
    }
}

/// As `of`, for a file that may have become a log since the core was last asked.
pub fn ask(process: &Process, fd: i32, address: &[u8]) -> Target {
    let departures = process.variant.own_bytes.departures.load(SeqCst);
    let identity = |fd| sys::status(fd).ok().map(|it| (it.stx_ino, it.stx_dev_major, it.stx_dev_minor));
    let own = identity(fd);
    let streams = [1, 2].into_iter().filter(|stream| identity(*stream) == own).sum::<i32>() as u8;
    let streams = streams | u8::from(LISTS_LIBRARIES.load(Relaxed)) << 2;
    let name = address.strip_prefix(&(AF_UNIX as u16).to_ne_bytes()).unwrap_or_default();
    let reply = monitor::request_with(Request::TargetOf { streams }, name, Some(fd));
    let Ok(target) = reply.and_then(|reply| reply.text_as()) else {
        return Target { destination: Destination::Other as u8, ..Target::default() };
    };
    sockets::with_status(process, fd, |status| status.target = name.is_empty().then_some((target, departures)));
    target
}

/// Lets the report say where an address was masked, or has passed.
pub fn report(process: &Process, fd: i32, target: Target) {
    if sockets::with_status(process, fd, |status| core::mem::replace(&mut status.is_reported, true)) == Some(false) {
        let _ = monitor::send(Request::Relaxed { is_masked: !target.is_run() }, &[], &[fd]);
    }
}

/// The bytes of `fd`, or `fd` itself, may get to a process outside the run, or have come from one. If own bytes are
/// on their way in it, the core takes that for a divergence. See `Request::ChannelLeaves` for `is_opened`.
pub fn leave_run(process: &Process, fd: i32, is_opened: bool) {
    let may_be_in_run =
        || status(process, fd).is_some_and(|status| status.kind == FileKind::Channel && !status.has_left);
    if process.settings.has_disputes != 0 && may_be_in_run() {
        let has_left = monitor::request(Request::ChannelLeaves { is_opened }, Some(fd)).is_ok() && !is_opened;
        sockets::with_status(process, fd, |status| status.has_left = has_left);
    }
}
