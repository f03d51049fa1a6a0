//! What a follower leaves for the core about the call in which it differs from the leader.

use mvx_abi::control::{Mismatch, MismatchSide, WINDOW};
use mvx_abi::record::{Frame, Head, MAX_PAYLOAD, Tag};

/// How much of each argument is kept.
pub(super) const MISMATCH_BYTES: usize = 256;

#[cold]
pub(super) fn describe(mismatch: &mut Mismatch, agreed: &[u8], leaders: Frame<'_>, own: Frame<'_>) {
    for (side, frame) in [(&mut mismatch.leader, leaders), (&mut mismatch.follower, own)] {
        side.record.clear();
        mvx_abi::record::frames(agreed).for_each(|frame| side.record.copy(frame));
        side.record.push(frame, MISMATCH_BYTES);
    }
    let difference = leaders.payload.iter().zip(own.payload).take_while(|(left, right)| left == right).count();
    show(mismatch, [leaders, own], difference);
}

/// Makes byte `at` of the leader's and the follower's `data` of `argument` the difference that the report shows.
pub(super) fn point_at(mismatch: &mut Mismatch, argument: usize, data: [&[u8]; 2], at: usize) {
    let start = at - at % MAX_PAYLOAD;
    let frames = data.map(|data| data.get(start..).unwrap_or_default().chunks(MAX_PAYLOAD).next().unwrap_or_default());
    show(mismatch, frames.map(|data| Frame::new(Head::new(Tag::Bytes, argument, 0, start), data)), at - start);
}

fn show(mismatch: &mut Mismatch, [leaders, own]: [Frame<'_>; 2], difference: usize) {
    let start = difference.saturating_sub(WINDOW / 4) & !7;
    (mismatch.difference, mismatch.window_start) = (difference as u64, start as u64);
    let record = |side: &mut MismatchSide, frame: Frame<'_>| {
        side.head = frame.head.0;
        side.window.iter_mut().zip(frame.payload.iter().skip(start)).for_each(|(place, byte)| *place = *byte);
    };
    record(&mut mismatch.leader, leaders);
    record(&mut mismatch.follower, own);
}
