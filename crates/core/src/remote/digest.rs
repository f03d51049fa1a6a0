//! Completes the evidence of a follower that had only a digest of the leader's bytes.

use mvx_abi::control::{CallHistory, WINDOW};
use mvx_abi::record::{self, Head, Tag};

/// Finds the disputed frame in `unverified`, the log from the follower's position on, and compares it byte by byte.
pub fn complete_evidence(history: &mut CallHistory, unverified: &[u8], hash: impl Fn(&[u8]) -> [u8; 32]) -> Option<()> {
    let CallHistory { mismatch: evidence, disputed, .. } = history;
    let head = Some(Head(evidence.leader.head)).filter(|head| head.tag() == Tag::Digest)?.with_tag(Tag::Bytes);
    let mut frames = record::frames(unverified);
    let leaders = frames.find(|frame| frame.head == head && hash(frame.payload) == disputed.hash)?.payload;
    let own = disputed.payload.get(..Head(evidence.follower.head).length())?;
    let difference = leaders.iter().zip(own).take_while(|(left, right)| left == right).count();
    let start = difference.saturating_sub(WINDOW / 4) & !7;
    (evidence.leader.head, evidence.difference, evidence.window_start) = (head.0, difference as u64, start as u64);
    for (side, payload) in [(&mut evidence.leader, leaders), (&mut evidence.follower, own)] {
        side.window.iter_mut().zip(&payload[start..]).for_each(|(slot, byte)| *slot = *byte);
    }
    frames.take_while(|frame| frame.head.tag() != Tag::End).for_each(|frame| evidence.leader.record.push(frame, 256));
    Some(())
}
