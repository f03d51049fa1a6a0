//! Buffers, iovecs and socket addresses as frames.

use super::{MAX_TRANSFER, Segments};
use crate::arch::Constant;
use crate::generated::constants::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX};
use crate::memory::{Fault, Memory};
use crate::record::{Frame, Head, Sink, Tag};

/// The size of `sockaddr_storage`.
pub(super) const MAX_ADDRESS: usize = 128;

/// The kernel may use the part before a fault, so that part is emitted too.
#[inline]
pub(super) fn data(
    memory: &impl Memory,
    address: u64,
    length: usize,
    head: Head,
    sink: &mut impl Sink,
) -> Result<(), Fault> {
    let bytes = memory.view(address, length);
    sink.data(head, bytes);
    if bytes.len() == length { Ok(()) } else { Err(Fault) }
}

pub(super) fn lengths(segments: Segments<'_>, head: Head, sink: &mut impl Sink) {
    let (mut batch, mut segments) = ([0; 16], segments.iter());
    for first in (0..).step_by(batch.len()) {
        let used = batch.iter_mut().zip(&mut segments).map(|(word, (_, length))| *word = length).count();
        if used == 0 {
            return;
        }
        sink.words(Head::new(Tag::Lengths, head.argument(), head.index(), first), &batch[..used]);
    }
}

pub(super) fn gather(
    memory: &impl Memory,
    segments: Segments<'_>,
    head: Head,
    sink: &mut impl Sink,
) -> Result<(), Fault> {
    lengths(segments, head, sink);
    segment_data(memory, segments, MAX_TRANSFER, head, sink)
}

#[inline]
pub(super) fn segment_data(
    memory: &impl Memory,
    segments: Segments<'_>,
    limit: usize,
    head: Head,
    sink: &mut impl Sink,
) -> Result<(), Fault> {
    segments.pieces(limit).try_for_each(|(offset, address, length)| {
        data(memory, address, length, Head::new(Tag::Bytes, head.argument(), head.index(), offset), sink)
    })
}

/// Emits the part of a socket address that its family gives a meaning.
pub(super) fn socket_address<M: Memory>(
    memory: &M,
    address: u64,
    length: usize,
    head: Head,
    sink: &mut impl Sink,
) -> Result<(), Fault> {
    let mut copy = [0; MAX_ADDRESS];
    let Some(copy) = copy.get_mut(..length) else { return Ok(()) };
    copy.copy_from_slice(memory.read(address, length)?);
    let family = copy.first_chunk().map(|family| i64::from(u16::from_le_bytes(*family)));
    let is = |constant: Constant| family == Some(constant.on(M::ARCH));
    let meaningful = match copy {
        // A name that starts with a NUL is abstract, and counts in full.
        [_, _, path @ ..] if is(AF_UNIX) && path.first() != Some(&0) => {
            2 + path.iter().position(|byte| *byte == 0).unwrap_or(path.len())
        }
        [_, _, padding_low, padding_high, ..] if is(AF_NETLINK) => {
            (*padding_low, *padding_high) = (0, 0);
            12
        }
        _ if is(AF_INET) => 8,
        _ if is(AF_INET6) => 28,
        _ => length,
    };
    sink.frame(Frame::new(Head::new(Tag::Address, head.argument(), head.index(), 0), &copy[..meaningful.min(length)]));
    Ok(())
}
