//! A follower's answer in a dispute: where its write differs from the leader's. It holds none of its own addresses.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use mvx_abi::relaxation::Span;

pub const MAX_SPANS: usize = 1024;

/// Only the follower writes this, or the core that stands in for it, and before it publishes its position.
#[repr(C)]
pub struct Answer {
    /// How many calls the log holds with the one in dispute.
    calls: AtomicU64,
    covered: AtomicU32,
    count: AtomicU32,
    spans: [AtomicU64; MAX_SPANS],
}

impl Answer {
    /// `spans` are all differences within the first `covered` bytes.
    pub fn set(&self, calls: u64, covered: u32, spans: &[Span]) {
        let stored = self.spans.iter().zip(spans).map(|(place, span)| place.store(bytemuck::cast(*span), Relaxed));
        self.count.store(stored.fold(0, |count, ()| count + 1), Relaxed);
        self.covered.store(covered, Relaxed);
        self.calls.store(calls, Release);
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(Acquire)
    }

    pub fn covered(&self) -> u32 {
        self.covered.load(Relaxed)
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.spans.iter().take(self.count.load(Relaxed) as usize).map(|span| bytemuck::cast(span.load(Relaxed)))
    }
}
