//! Writes that become several checked calls, one for each piece.
//!
//! Comparing all that is left of a huge write at each try would take quadratic time, so it is divided once the kernel
//! has stopped short. And a dispute may settle only the start of a write.

use crate::check::{Checker, Outcome};
use crate::monitor::OrFail;
use crate::output::buffers;
use crate::output::data_check::LEAST_PIECE;
use crate::prelude::*;

const PIECE: u64 = 256 << 10;
/// Each further dispute looks at a whole piece again.
const DISPUTED_PIECE: u64 = 32 << 10;

/// As `Checker::replicate`, for a call that may be such a write.
#[inline]
pub fn replicate(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let length = buffers::length(checker.memory(), call);
    if length > PIECE { write_huge(checker, call, length) } else { write_whole(checker, call, length) }
}

#[inline(always)]
fn write_whole(checker: &mut Checker<'_>, call: &Call, length: u64) -> Outcome {
    let result = checker.replicate(call)?;
    if checker.take_cut() { write_pieces(checker, call, result as u64..length, DISPUTED_PIECE) } else { Ok(result) }
}

#[cold]
fn write_huge(checker: &mut Checker<'_>, call: &Call, length: u64) -> Outcome {
    let (fd, descriptors) = (call.arguments[0] as i32, &checker.process.descriptors);
    // Parallel threads would not note what is left in one order. Only a stream stops short, so no message is split.
    let continues =
        !checker.process.orders_locks.load(Relaxed) && descriptors.with_file(fd, |it| it.unwritten) == Some(length);
    let result =
        if continues { write_pieces(checker, call, 0..length, PIECE) } else { write_whole(checker, call, length) }?;
    if result > 0 {
        descriptors
            .with(|table| table.get_or_add(fd).map(|file| file.unwritten = length.saturating_sub(result as u64)));
    } else if result != error(EAGAIN) {
        descriptors.with_file(fd, |file| file.unwritten = 0);
    }
    Ok(result)
}

/// Goes on until the kernel stops short, since an edge-triggered program takes a short count for a full buffer.
#[cold]
fn write_pieces(checker: &mut Checker<'_>, call: &Call, rest: Range<u64>, size: u64) -> Outcome {
    let mut written = rest.start;
    while written < rest.end && written <= i32::MAX as u64 / 2 {
        if written > 0 {
            checker.adjustments.is_repeatable = false;
            checker.end_record();
        }
        let end = if written + size + LEAST_PIECE > rest.end { rest.end } else { written + size };
        let piece = buffers::piece(checker.scratch, call, written..end);
        let result = checker.replicate(&piece.or_fail("divide a huge write"))?;
        if result < 0 {
            return Ok(if written == 0 { result } else { written as i64 });
        }
        written = (written + result as u64).min(rest.end);
        if !checker.take_cut() && written < end {
            break;
        }
    }
    Ok(written as i64)
}
