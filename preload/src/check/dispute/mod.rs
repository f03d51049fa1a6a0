//! A dispute settles a write whose bytes differ between variants, while the leader waits at it.
//!
//! 1. A follower reads the `Enter` record and does not agree.
//! 2. The leader logs the destination and its bytes, of which a follower behind a link has had only a digest.
//! 3. Each such follower answers with the spans in which it has an address of its own.
//! 4. The leader logs those spans in which it has one too.
//! 5. A follower whose spans are all among them agrees. Any other has diverged.
//!
//! Offsets count from the start of the open file's `Tail`, which comes before the bytes of the write.

mod follower;
mod leader;
mod settlement;

pub(super) use follower::follow;
pub(super) use leader::lead;
pub(super) use settlement::Settlement;
