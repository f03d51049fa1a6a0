//! Canonical form: what a call reads and writes, without addresses, padding or one architecture's layout.

mod buffers;
mod exchange;
mod fields;
mod inputs;
mod message;
mod outputs;
mod replay;
mod stage;

pub use fields::{ReplayError, convert};
pub use inputs::{enter, scalar};
pub use outputs::{outputs, written_through};
pub use replay::Replay;
pub use stage::{BAD_POINTER, stage};

use crate::arch::{Arch, Field};
use crate::generated::constants::{EINTR, ERRORS};
use crate::generated::structs::IOVEC;
use crate::memory::{Fault, Memory, SMALLEST_PAGE, is_error, read_field};
use crate::table::Arguments;
use crate::table::kinds::{Count, Element, Shape};

/// The kernel moves no more than this in one call.
pub const MAX_TRANSFER: usize = 0x7fff_f000;
/// The kernel's limit on the segments of an iovec and the messages of one call.
pub const MAX_SEGMENTS: usize = 1024;
const LARGEST_PAGE: usize = 64 << 10;

/// The result of a call that a signal interrupted and that `SA_RESTART` may start again.
pub const RESTART_IF_ASKED: i64 = -512;
/// The result of a call that a signal came before.
pub const RESTART: i64 = -513;

/// Translates the error in a result, which is negative.
#[inline]
pub fn translate_result(result: i64, from: Arch, to: Arch) -> i64 {
    if is_error(result) { -ERRORS.translate(-result, from, to) } else { result }
}

fn is_interruption(arch: Arch, result: i64) -> bool {
    result == -EINTR.on(arch) || result == RESTART_IF_ASKED
}

impl Element {
    #[inline]
    fn size(self, arch: Arch) -> usize {
        match self {
            Self::Plain(size) => size,
            Self::Fields(layout) => layout.size(arch),
        }
    }
}

/// How many elements the caller has given, or made room for.
#[inline]
fn capacity<M: Memory>(memory: &M, call: &crate::Call, count: Count) -> usize {
    let value = |at: usize| {
        let value =
            call.spec.arguments.get(at).map_or(0, |argument| scalar(M::ARCH, &argument.kind(), call.arguments[at]));
        (value as i64).clamp(0, MAX_TRANSFER as i64) as usize
    };
    match count {
        Count::Fixed(count) => count,
        Count::Given(at) | Count::Returned(at) | Count::StatedUpTo(at) => value(at),
        Count::Stated(at, default) => match pointed(memory, &call.arguments, at) {
            0 if memory.number(call.arguments[at], 4) == Ok(0) => default,
            size @ 4..=LARGEST_PAGE => size,
            // The kernel refuses such a size, and reads no further.
            _ => 4,
        },
        Count::NodesFor(at) => value(at).saturating_sub(1).div_ceil(64) * 8,
        Count::AfterWord(at) | Count::ReturnedAfterWord(at) => value(at) + M::ARCH.word(),
        Count::Pointed(at) => pointed(memory, &call.arguments, at),
        Count::BitsFor(at) => value(at).div_ceil(8 * M::ARCH.word()) * M::ARCH.word(),
        Count::Encoded(at) => (call.arguments[at] >> 16 & 0x3fff) as usize,
        Count::PagesOf(at) => (call.arguments[at] as usize).div_ceil(SMALLEST_PAGE).min(MAX_TRANSFER),
    }
}

/// The same in bytes.
#[inline]
fn size_of_shape<M: Memory>(memory: &M, call: &crate::Call, shape: Shape) -> usize {
    capacity(memory, call, shape.count).saturating_mul(shape.element.size(M::ARCH))
}

fn pointed(memory: &impl Memory, arguments: &Arguments, at: usize) -> usize {
    memory.number(arguments[at], 4).map_or(0, |value| usize::try_from(value as i32).unwrap_or(0))
}

/// An iovec array that could be read.
#[derive(Clone, Copy)]
pub struct Segments<'a> {
    bytes: &'a [u8],
    arch: Arch,
}

const BASE: &Field = IOVEC.field("iov_base");
const LENGTH: &Field = IOVEC.field("iov_len");

impl<'a> Segments<'a> {
    /// The kernel reads nothing of an array that is too long.
    #[inline]
    pub fn read<M: Memory>(memory: &'a M, address: u64, count: usize) -> Result<Self, Fault> {
        let count = if count > MAX_SEGMENTS { 0 } else { count };
        Ok(Self { bytes: memory.read(address, count * IOVEC.size(M::ARCH))?, arch: M::ARCH })
    }

    /// Each segment's address and length, as the program gave them.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (u64, u64)> + 'a {
        let segments = self.bytes.chunks_exact(IOVEC.size(self.arch));
        segments.map(move |iovec| (read_field(self.arch, BASE, iovec), read_field(self.arch, LENGTH, iovec)))
    }

    /// The pieces that make up the first `limit` bytes: offset, address and length.
    #[inline]
    pub fn pieces(self, limit: usize) -> impl Iterator<Item = (usize, u64, usize)> + 'a {
        let pieces = self.iter().scan(0, move |offset, (address, length)| {
            let (start, length) = (*offset, (length as usize).min(limit - *offset));
            *offset += length;
            Some((start, address, length))
        });
        pieces.filter(|(_, _, length)| *length > 0)
    }
}
