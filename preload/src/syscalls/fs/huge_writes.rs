//! A huge write that the kernel takes a little at a time. Comparing all that is left at each try would take
//! quadratic time, so once the kernel has stopped short, the rest is made as one checked call for each piece.

use mvx_abi::canonical::MAX_SEGMENTS;

use crate::arch::uaccess::{ProgramMemory, get_user, put_user};
use crate::check::{Checker, Outcome};
use crate::mm::Scratch;
use crate::monitor::OrFail;
use crate::prelude::*;

const PIECE: u64 = 256 << 10;

/// An `iovec`, and a `msghdr`, in the words of this architecture.
type Segment = [usize; 2];
type Header = [usize; 7];

/// The bytes of the `iovec`s that a `writev`, or a `sendmsg` of plain data, names.
#[inline]
fn segments<'a>(memory: ProgramMemory<'a>, call: &Call) -> Option<&'a [u8]> {
    let (address, count) = match call.spec.number {
        numbers::writev => (call.arguments[1], call.arguments[2] as usize),
        numbers::sendmsg => match get_user::<Header>(call.arguments[1]).ok()? {
            [0, _, address, count, _, 0, _] => (address as u64, count),
            _ => return None,
        },
        _ => return None,
    };
    let size = (count <= MAX_SEGMENTS).then(|| count * size_of::<Segment>())?;
    Some(memory.bytes(address, size)).filter(|bytes| bytes.len() == size)
}

fn each(segments: &[u8]) -> impl Iterator<Item = Segment> {
    segments.chunks_exact(size_of::<Segment>()).map(bytemuck::pod_read_unaligned)
}

/// As `Checker::replicate`, for a call that may be such a write.
#[inline]
pub fn replicate(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let length = match call.spec.number {
        numbers::write | numbers::sendto => call.arguments[2],
        _ => each(segments(checker.memory(), call).unwrap_or_default())
            .fold(0, |sum: u64, [_, length]| sum.saturating_add(length as u64)),
    };
    if length > PIECE { write_huge(checker, call, length) } else { checker.replicate(call) }
}

#[cold]
fn write_huge(checker: &mut Checker<'_>, call: &Call, length: u64) -> Outcome {
    let (fd, descriptors) = (call.arguments[0] as i32, &checker.process.descriptors);
    // Parallel threads would not note what is left in one order. Only a stream stops short, so no message is split.
    let continues =
        !checker.process.orders_locks.load(Relaxed) && descriptors.with_file(fd, |it| it.unwritten) == Some(length);
    let result = if continues { write_pieces(checker, call, length) } else { checker.replicate(call) }?;
    if result > 0 {
        descriptors
            .with(|table| table.get_or_add(fd).map(|file| file.unwritten = length.saturating_sub(result as u64)));
    } else if result != error(EAGAIN) {
        descriptors.with_file(fd, |file| file.unwritten = 0);
    }
    Ok(result)
}

/// `call`, for only these of its bytes.
fn piece(scratch: &Scratch, call: &Call, range: Range<u64>) -> Result<Call, Fault> {
    let mut piece = *call;
    let Some(segments) = segments(scratch.memory(), call) else {
        let is_flat = matches!(call.spec.number, numbers::write | numbers::sendto);
        piece.arguments[1] = call.arguments[1].wrapping_add(range.start);
        piece.arguments[2] = range.end - range.start;
        return is_flat.then_some(piece).ok_or(Fault);
    };
    let (list, mut count, mut offset) = (scratch.room(segments.len())?, 0, 0u64);
    for [address, length] in each(segments) {
        let (start, end) = (offset.max(range.start), offset.saturating_add(length as u64).min(range.end));
        if start < end {
            let part = [address.wrapping_add((start - offset) as usize), (end - start) as usize];
            put_user(list + (count * size_of::<Segment>()) as u64, &part)?;
            count += 1;
        }
        offset = offset.saturating_add(length as u64);
    }
    if call.spec.number == numbers::writev {
        (piece.arguments[1], piece.arguments[2]) = (list, count as u64);
    } else {
        piece.arguments[1] = scratch.value::<Header>(&[0, 0, list as usize, count, 0, 0, 0])?;
    }
    Ok(piece)
}

/// Goes on until the kernel stops short, since an edge-triggered program takes a short count for a full buffer.
fn write_pieces(checker: &mut Checker<'_>, call: &Call, length: u64) -> Outcome {
    let mut written = 0;
    loop {
        let piece = piece(checker.scratch, call, written..length.min(written + PIECE)).or_fail("divide a huge write");
        let result = checker.replicate(&piece)?;
        if result < 0 {
            return Ok(if written == 0 { result } else { written as i64 });
        }
        written = (written + result as u64).min(length);
        if result as u64 != PIECE || written == length || written > i32::MAX as u64 / 2 {
            return Ok(written as i64);
        }
        checker.adjustments.is_repeatable = false;
        checker.end_record();
    }
}
