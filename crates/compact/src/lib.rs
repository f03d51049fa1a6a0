//! The form in which a log crosses the network: large outputs as digests, and static files' data as references.
//!
//! Every frame keeps its size, so that a position means the same on both hosts.

mod descriptors;
mod expand;
mod packing;
mod recent;
mod shrink;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use descriptors::Descriptors;
pub use expand::{Backlog, Copies, Malformed};
pub use shrink::Shrinker;

/// A shorter payload goes as it is. A static file is also compared in blocks of this size.
pub const BLOCK: usize = 1024;
/// How many static files have a number at once.
const MAX_FILES: usize = 4096;

/// A secret of one run and one follower. The leader never sees it, and so cannot search for a collision.
pub type DigestKey = [u8; 32];
pub type FileNumber = u16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Piece {
    /// Whole frames, packed.
    Frames(Bytes),
    /// A `Bytes` frame of an `Enter` record, which a follower only compares.
    Digest { head: u64, start: Bytes, hash: [u8; 32] },
    /// A long frame, whose payload both hosts keep for a while.
    Kept { head: u64, payload: Bytes },
    /// A frame whose payload is `start`, and then the kept payload of this number.
    Repeat { head: u64, start: Bytes, number: u64 },
    /// A frame whose payload the leader read from a static file.
    Range { head: u64, file: FileNumber, offset: u64, hash: [u8; 32] },
}

/// A payload that the follower's host could not take from its own copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// In the log.
    pub position: u64,
    pub length: usize,
    pub file: FileNumber,
}

pub fn hash(key: &DigestKey, payload: &[u8]) -> [u8; 32] {
    blake3::keyed_hash(key, payload).into()
}
