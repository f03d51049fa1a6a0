//! How the leader has the bytes of a write checked, if it does not hold it.

use mvx_abi::relaxation::DataCheck;
use mvx_state::addresses::{LOOK_AHEAD, Tail, may_hold_address};
use mvx_state::fd_table::{FileKind, Status};

use super::{buffers, destination, sockets};
use crate::execute::Kernel;
use crate::prelude::*;
use crate::task::OwnAddresses;

/// How many bytes one dispute looks at. The rest of a longer write is a call of its own.
pub const WINDOW: u64 = 256 << 10;
/// Only a write of this length may end inside a pointer, as when a buffer is full. So mvx leaves no shorter rest.
pub const LEAST_PIECE: u64 = 512;

/// Unless the call `waits` in any case, a check that may be disputed makes it wait.
pub fn choose(kernel: &Kernel<'_>, call: &Call, waits: bool) -> DataCheck {
    let (process, settings, fd) = (kernel.process, &kernel.process.settings, call.arguments[0] as i32);
    if settings.has_disputes | settings.has_unchecked_writes == 0 || !buffers::is_write(call) {
        return DataCheck::Exact;
    }
    let known = process.descriptors.with(|table| Some((sockets::status(table, fd)?.kind, table.get(fd)?.tail)));
    let Some((kind, tail)) = known.filter(|(kind, _)| *kind != FileKind::Tcp) else { return DataCheck::Exact };
    let target = || destination::of(process, fd, buffers::address(kernel.scratch.memory(), call));
    let length = buffers::length(kernel.scratch.memory(), call);
    if kind == FileKind::Regular && settings.has_unchecked_writes != 0 && target().is_unchecked != 0 {
        return DataCheck::Unchecked;
    } else if settings.has_disputes == 0 || length == 0 {
        return DataCheck::Exact;
    } else if tail.is_open() {
        return DataCheck::Disputed;
    }
    // A dispute about a longer write could lose the bytes that the report is to show.
    let is_free = waits && length <= WINDOW;
    let is_needed = || (waits || may_differ(kernel, call, kind, &tail)) && target().takes_addresses();
    if is_free || is_needed() { DataCheck::Disputable } else { DataCheck::Exact }
}

/// Whether a write needs neither a dispute nor to go unchecked, and so can be held.
pub fn is_exact(kernel: &Kernel<'_>, call: &Call) -> bool {
    // In a channel that has carried a pointer, the next may be cut by the end of a write, where no guess finds it.
    let has_carried = |status: &mut Status| status.kind == FileKind::Channel && status.is_reported;
    sockets::with_status(kernel.process, call.arguments[0] as i32, has_carried) == Some(false)
        && choose(kernel, call, false) == DataCheck::Exact
}

/// Whether the call seems to write an address, or a part of one.
fn may_differ(kernel: &Kernel<'_>, call: &Call, kind: FileKind, tail: &Tail) -> bool {
    let (is_digit, owner) = (|byte: Option<&u8>| byte.is_some_and(u8::is_ascii_hexdigit), OwnAddresses(kernel.thread));
    let mut parts = buffers::bytes(kernel.scratch.memory(), call, 0..u64::MAX);
    is_digit(tail.bytes().last())
        || parts.any(|part| is_digit(part.last()) || may_hold_address(part, kind == FileKind::Channel, &owner))
}

/// After a write of `result` bytes on which all variants have agreed.
#[inline]
pub fn remember(kernel: &Kernel<'_>, call: &Call, result: i64) {
    let end = result.max(0) as u64;
    kernel.process.descriptors.with_file(call.arguments[0] as i32, |file| {
        let last = buffers::bytes(kernel.scratch.memory(), call, end.saturating_sub(LOOK_AHEAD as u64)..end);
        if !file.tail.is_open() {
            last.for_each(|part| file.tail.push(part));
        }
    });
}
