//! A huge write that the kernel takes a little at a time. Comparing all that is left at each try would take
//! quadratic time, so once the kernel has stopped short, the rest is made as one checked call for each piece.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use linux_raw_sys::errno::EAGAIN;
use mvx_abi::Call;
use mvx_abi::canonical::{Arena, Fault, MAX_SEGMENTS, Memory};
use mvx_abi::generated::numbers;

use crate::control::OrFail;
use crate::memory::ProgramMemory;
use crate::sys;
use crate::thread::Thread;

const PIECE: u64 = 256 << 10;

/// Descriptors whose last huge write stopped short, each with how much it left. All variants hold the same.
pub struct ShortWrites([AtomicU64; 64]);

impl Default for ShortWrites {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; 64])
    }
}

/// An `iovec`, and a `msghdr`, in the words of this architecture.
type Segment = [usize; 2];
type Header = [usize; 7];

/// The bytes of the `iovec`s that a `writev`, or a `sendmsg` of plain data, names.
#[inline]
fn segments(call: &Call) -> Option<&'static [u8]> {
    let (address, count) = match call.spec.number {
        numbers::writev => (call.arguments[1], call.arguments[2] as usize),
        numbers::sendmsg => match ProgramMemory.get::<Header>(call.arguments[1]).ok()? {
            [0, _, address, count, _, 0, _] => (address as u64, count),
            _ => return None,
        },
        _ => return None,
    };
    ProgramMemory.read(address, (count <= MAX_SEGMENTS).then(|| count * size_of::<Segment>())?).ok()
}

fn each(segments: &[u8]) -> impl Iterator<Item = Segment> {
    segments.chunks_exact(size_of::<Segment>()).map(bytemuck::pod_read_unaligned)
}

/// How much the call writes, if that is more than a piece.
#[inline]
pub fn huge_length(call: &Call) -> Option<u64> {
    let length = match call.spec.number {
        numbers::write | numbers::sendto => call.arguments[2],
        _ => each(segments(call)?).fold(0, |sum: u64, [_, length]| sum.saturating_add(length as u64)),
    };
    (length > PIECE).then_some(length)
}

impl Thread {
    #[cold]
    pub(super) fn write_huge(&mut self, call: &Call, count: u64) -> i64 {
        let (fd, slots) = (call.arguments[0], &self.process.short_writes.0);
        let (slot, left) = (&slots[fd as u32 as usize % slots.len()], |count: u64| count << 24 ^ u64::from(fd as u32));
        // Parallel threads would not fill the slots in one order. Only a stream stops short, so no message is split.
        let continues = !self.process.orders_locks.load(Relaxed) && slot.load(Relaxed) == left(count);
        let result = match continues {
            true => self.write_pieces(call, count),
            false => self.replicate_with(call, call.spec.class, Self::execute),
        };
        self.has_written_pieces = false;
        if result != sys::error(EAGAIN) {
            slot.store(if result > 0 { left(count.saturating_sub(result as u64)) } else { 0 }, Relaxed);
        }
        result
    }

    /// `call`, for only these of its bytes.
    fn piece(&mut self, call: &Call, range: Range<u64>) -> Result<Call, Fault> {
        let mut piece = *call;
        let Some(segments) = segments(call) else {
            let is_flat = matches!(call.spec.number, numbers::write | numbers::sendto);
            piece.arguments[1] = call.arguments[1].wrapping_add(range.start);
            piece.arguments[2] = range.end - range.start;
            return is_flat.then_some(piece).ok_or(Fault);
        };
        let (list, mut count, mut offset) = (self.scratch.allocate(segments.len()).ok_or(Fault)?, 0, 0u64);
        for [address, length] in each(segments) {
            let (start, end) = (offset.max(range.start), offset.saturating_add(length as u64).min(range.end));
            if start < end {
                let part = [address.wrapping_add((start - offset) as usize), (end - start) as usize];
                ProgramMemory.put(list + (count * size_of::<Segment>()) as u64, &part)?;
                count += 1;
            }
            offset = offset.saturating_add(length as u64);
        }
        if call.spec.number == numbers::writev {
            (piece.arguments[1], piece.arguments[2]) = (list, count as u64);
        } else {
            piece.arguments[1] = self.scratch.value::<Header>(&[0, 0, list as usize, count, 0, 0, 0])?;
        }
        Ok(piece)
    }

    /// Goes on until the kernel stops short, since an edge-triggered program takes a short count for a full buffer.
    fn write_pieces(&mut self, call: &Call, count: u64) -> i64 {
        let mut written = 0;
        loop {
            let piece = self.piece(call, written..count.min(written + PIECE)).or_fail("divide a huge write");
            let result = self.replicate_with(&piece, call.spec.class, Self::execute);
            if result < 0 {
                return if written == 0 { result } else { written as i64 };
            }
            written = (written + result as u64).min(count);
            if result as u64 != PIECE || written == count || written > i32::MAX as u64 / 2 {
                return written as i64;
            }
            self.has_written_pieces = true;
            self.end_record();
            self.scratch.reset();
        }
    }
}
