//! Which bytes of a write to a channel of the run go into slots.

use alloc::vec::Vec;
use core::ops::Range;

use mvx_abi::relaxation::Span;

/// Ranges within `data` that cover the sorted `spans`, each at least `least` long and shorter than twice that. `None`
/// if `data` is too short for one.
pub fn slot_ranges(spans: &[Span], data: Range<usize>, least: usize) -> Option<Vec<Range<usize>>> {
    let mut merged: Vec<Range<usize>> = Vec::with_capacity(spans.len());
    let within = spans.iter().map(|span| span.range().start.max(data.start)..span.range().end.min(data.end));
    for range in within.filter(|range| !range.is_empty()) {
        let start = range.start.min(data.end.checked_sub(least).filter(|last| *last >= data.start)?);
        let end = range.end.max(start + least);
        match merged.last_mut() {
            Some(last) if last.end > start => last.end = last.end.max(end),
            _ => merged.push(start..end),
        }
    }
    let divide = |range: Range<usize>| {
        let piece = move |start: usize| start..if range.end - start < 2 * least { range.end } else { start + least };
        (range.start..=range.end - least).step_by(least).map(piece)
    };
    let mut ranges = Vec::with_capacity(2 * spans.len());
    ranges.extend(merged.into_iter().flat_map(divide));
    Some(ranges)
}
