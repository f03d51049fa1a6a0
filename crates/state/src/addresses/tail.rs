//! The last bytes that were written to an open file, for an address that two writes share.

use bytemuck::{Pod, Zeroable};
use mvx_abi::relaxation::Span;

use super::LOOK_AHEAD;

/// Unless it is open, all variants have written the same, and only the leader keeps it.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tail {
    /// The newest last.
    bytes: [u8; LOOK_AHEAD],
    length: u8,
    is_open: u8,
    is_unverified: u8,
}

impl Tail {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[LOOK_AHEAD.saturating_sub(self.length.into())..]
    }

    /// Whether it ends inside an address.
    pub fn is_open(&self) -> bool {
        self.is_open != 0
    }

    /// Whether this follower has let a difference pass that only the next write can show to be an address.
    pub fn is_unverified(&self) -> bool {
        self.is_unverified != 0
    }

    /// For bytes that all variants agree on.
    #[inline]
    pub fn push(&mut self, written: &[u8]) {
        let new = &written[written.len().saturating_sub(LOOK_AHEAD)..];
        self.bytes.copy_within(new.len().., 0);
        self.bytes[LOOK_AHEAD - new.len()..].copy_from_slice(new);
        (self.length, self.is_open) = ((usize::from(self.length) + new.len()).min(LOOK_AHEAD) as u8, 0);
    }

    /// After `written`, in which some variant has differed at `spans`, and this one at `own`.
    pub fn after(written: &[u8], spans: &[Span], own: &[Span]) -> Self {
        let is_over = |span: &&Span| span.is_unfinished == 0 && span.range().end <= written.len();
        let is_begun = |span: &&Span| span.range().start < written.len();
        let mut tail = Self::default();
        tail.push(&written[spans.iter().filter(is_over).map(|span| span.range().end).max().unwrap_or(0)..]);
        tail.is_open = spans.iter().filter(is_begun).any(|span| !is_over(&span)).into();
        tail.is_unverified = own.iter().filter(is_begun).any(|span| span.is_unfinished != 0).into();
        tail
    }
}
