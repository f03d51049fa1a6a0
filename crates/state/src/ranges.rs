//! Sets of ranges, such as the free ones among a program's addresses.

use alloc::vec::Vec;
use core::ops::Range;

pub fn overlap(left: &Range<u64>, right: &Range<u64>) -> bool {
    left.start.max(right.start) < left.end.min(right.end)
}

/// The free parts of one range.
pub struct FreeRanges {
    whole: Range<u64>,
    /// In rising order. No two touch.
    gaps: Vec<Range<u64>>,
}

impl FreeRanges {
    pub const NONE: Self = Self { whole: 0..0, gaps: Vec::new() };

    pub fn new(whole: Range<u64>) -> Self {
        Self { gaps: Vec::from([whole.clone()]), whole }
    }

    pub fn contains(&self, range: &Range<u64>) -> bool {
        let index = self.gaps.partition_point(|gap| gap.end <= range.start);
        self.gaps.get(index).is_some_and(|gap| gap.start <= range.start && range.end <= gap.end)
    }

    /// The free parts of `range`, in rising order.
    pub fn within(&self, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let gaps = self.gaps[self.gaps.partition_point(|gap| gap.end <= range.start)..].iter();
        gaps.map(|gap| gap.start.max(range.start)..gap.end.min(range.end)).take_while(|part| !part.is_empty())
    }

    /// The highest place with room for `length`, which is the one that the kernel would choose.
    pub fn highest(&self, length: u64) -> Option<u64> {
        self.gaps.iter().rev().find(|gap| gap.end - gap.start >= length).map(|gap| gap.end - length)
    }

    pub fn remove(&mut self, range: &Range<u64>) {
        let first = self.gaps.partition_point(|gap| gap.end <= range.start);
        let end = self.gaps.partition_point(|gap| gap.start < range.end);
        if first < end && !range.is_empty() {
            let rests = [self.gaps[first].start..range.start, range.end..self.gaps[end - 1].end];
            self.gaps.drain(first..end);
            rests.into_iter().rev().filter(|rest| !rest.is_empty()).for_each(|rest| self.gaps.insert(first, rest));
        }
    }

    pub fn insert(&mut self, range: &Range<u64>) {
        let mut gap = range.start.max(self.whole.start)..range.end.min(self.whole.end);
        if gap.is_empty() {
            return;
        }
        let first = self.gaps.partition_point(|other| other.end < gap.start);
        let end = self.gaps.partition_point(|other| other.start <= gap.end);
        for other in self.gaps.drain(first..end) {
            gap = gap.start.min(other.start)..gap.end.max(other.end);
        }
        self.gaps.insert(first, gap);
    }
}
