//! Ranges of a program's addresses: those that are free, and those that map a file.

use alloc::vec::Vec;
use core::ops::Range;

use mvx_abi::request::FileId;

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

/// A mapping of a file or a System V segment, for which a follower maps a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileMapping {
    pub range: Range<u64>,
    pub id: FileId,
    /// Where in the file the range starts.
    pub offset: u64,
    pub is_shared: bool,
    pub may_write: bool,
}

impl FileMapping {
    /// The part from `address` on, which is not below the range.
    fn tail(&self, address: u64) -> Self {
        Self { range: address..self.range.end, offset: self.offset.wrapping_add(address - self.range.start), ..*self }
    }
}

pub struct FileMappings(Vec<FileMapping>);

impl FileMappings {
    pub const NONE: Self = Self(Vec::new());

    pub fn shared_in(&self, range: &Range<u64>) -> Option<&FileMapping> {
        self.0.iter().find(|file| file.is_shared && overlap(&file.range, range))
    }

    /// The mapping from `address` on.
    pub fn at(&self, address: u64) -> Option<FileMapping> {
        self.0.iter().find(|file| file.range.contains(&address)).map(|file| file.tail(address))
    }

    pub fn insert(&mut self, file: FileMapping) {
        self.remove(&file.range);
        self.0.push(file);
    }

    pub fn remove(&mut self, range: &Range<u64>) {
        while let Some(index) = self.0.iter().position(|file| overlap(&file.range, range)) {
            let file = self.0.swap_remove(index);
            let rests = [file.tail(range.end), FileMapping { range: file.range.start..range.start, ..file }];
            self.0.extend(rests.into_iter().filter(|rest| !rest.range.is_empty()));
        }
    }
}
