//! What the leader logs in a dispute, and what every variant does with the outcome.

use mvx_abi::relaxation::{Span, Target};
use mvx_ring::own_bytes::{MARK_SIZE, SlotId};
use mvx_state::addresses::{self, Tail};

use crate::prelude::*;
use crate::task::Process;

/// The bytes follow it in the log.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Offer {
    pub target: Target,
    /// With the tail.
    pub length: u32,
    /// The leader will write no more than this in one call.
    pub limit: u32,
    pub tail: Tail,
    /// The write ends with these bytes.
    pub is_whole: u16,
}

pub struct Settlement<'a> {
    pub fd: i32,
    pub offer: Offer,
    /// This variant's tail and bytes, as far as they are to be written.
    pub bytes: &'a [u8],
    /// Where any variant differs from the leader, and where this one does.
    pub spans: Vec<Span>,
    pub own_spans: Vec<Span>,
    pub slots: Vec<(Range<usize>, SlotId)>,
}

impl Settlement<'_> {
    /// The bytes that are to be written.
    pub(super) fn data(&self) -> Range<usize> {
        self.offer.tail.bytes().len()..self.bytes.len()
    }

    /// Which bytes go into slots. `None` if the write is too short for a mark.
    pub(super) fn slot_ranges(&self) -> Option<Vec<Range<usize>>> {
        addresses::slot_ranges(if self.offer.target.is_run() { &self.spans } else { &[] }, self.data(), MARK_SIZE)
    }

    /// Before the leader writes, since a reader may come at once.
    pub(super) fn store(&self, process: &Process) {
        let own_bytes = &process.variant.own_bytes;
        for (range, id) in &self.slots {
            own_bytes.store(*id, self.offer.target.channel, &self.bytes[range.clone()]);
        }
        let passing = self.spans.iter().filter(|_| self.offer.target.is_run());
        passing.filter_map(|span| addresses::value(self.bytes, *span)).for_each(|it| own_bytes.note_passed(it));
    }

    /// Frees the slots from `end` on, which the kernel has not taken.
    pub(super) fn release(&self, process: &Process, end: usize) {
        let unwritten = self.slots.iter().filter(|(range, _)| range.start >= end);
        unwritten.for_each(|(_, id)| process.variant.own_bytes.release(*id));
    }

    /// After the write. Returns whether the dispute alone has kept it short.
    pub fn finish(&self, process: &Process, result: i64) -> bool {
        let end = self.data().start.saturating_add(result.max(0) as usize).min(self.bytes.len());
        self.release(process, end);
        if result > 0 {
            let tail = Tail::after(&self.bytes[..end], &self.spans, &self.own_spans);
            process.descriptors.with(|table| table.get_or_add(self.fd).map(|file| file.tail = tail));
        }
        end == self.bytes.len() && (self.offer.is_whole == 0 || end < self.offer.length as usize)
    }
}
