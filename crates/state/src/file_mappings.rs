//! The ranges of a program's addresses that map a file or a System V segment.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use mvx_abi::request::FileId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileMapping {
    pub range: Range<u64>,
    pub id: FileId,
    /// Where in the file the range starts.
    pub offset: u64,
    /// As the program has set it.
    pub protection: u32,
    pub is_shared: bool,
    /// It is shared, and its descriptor was open for writing.
    pub may_write: bool,
    /// It has been writable. If it is private, it may have pages of its own.
    pub was_writable: bool,
    /// Some follower maps a copy of the file.
    pub is_copied: bool,
    /// Every follower does, since the run may store into the file.
    pub is_written: bool,
    /// This variant does.
    pub is_copy: bool,
    /// A copy gets each part only when it is touched.
    pub is_lazy: bool,
    /// In the leader: copies may lack this part, and must get it before the first store.
    pub is_write_protected: bool,
}

impl FileMapping {
    /// The part that lies in `range`.
    pub fn part(&self, range: &Range<u64>) -> Self {
        let range = self.range.start.max(range.start)..self.range.end.min(range.end);
        Self { offset: self.offset.wrapping_add(range.start - self.range.start), range, ..*self }
    }

    pub fn length(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn offsets(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.length())
    }
}

pub struct FileMappings {
    by_start: BTreeMap<u64, FileMapping>,
    /// How many of those each file has.
    counts: BTreeMap<FileId, usize>,
    /// Files that have lost their last one.
    unmapped: Vec<FileId>,
}

impl FileMappings {
    pub const NONE: Self = Self { by_start: BTreeMap::new(), counts: BTreeMap::new(), unmapped: Vec::new() };

    fn overlapping(&self, range: &Range<u64>) -> impl Iterator<Item = &FileMapping> {
        let first = self.by_start.range(..range.start).next_back().map(|(_, file)| file);
        let rest = self.by_start.range(range.start..range.end.max(range.start)).map(|(_, file)| file);
        first.filter(|file| file.range.end > range.start && !range.is_empty()).into_iter().chain(rest)
    }

    /// The parts that lie in `range`, in rising order.
    pub fn within(&self, range: &Range<u64>) -> impl Iterator<Item = FileMapping> {
        self.overlapping(range).map(|file| file.part(range))
    }

    /// The whole mapping that holds `address`.
    pub fn at(&self, address: u64) -> Option<FileMapping> {
        self.overlapping(&(address..address.saturating_add(1))).next().cloned()
    }

    pub fn has_file(&self, id: FileId) -> bool {
        self.counts.contains_key(&id)
    }

    pub fn insert(&mut self, file: FileMapping) {
        self.remove(&file.range);
        self.add(file);
    }

    fn add(&mut self, file: FileMapping) {
        if !file.range.is_empty() {
            *self.counts.entry(file.id).or_default() += 1;
            self.by_start.insert(file.range.start, file);
        }
    }

    pub fn remove(&mut self, range: &Range<u64>) {
        while let Some(file) = { self.overlapping(range).next().cloned() } {
            self.by_start.remove(&file.range.start);
            self.add(file.part(&(0..range.start)));
            self.add(file.part(&(range.end..u64::MAX)));
            if self.counts.get_mut(&file.id).is_some_and(|count| (*count -= 1, *count == 0).1) {
                self.counts.remove(&file.id);
                self.unmapped.push(file.id);
            }
        }
    }

    /// Changes the parts that lie in `range`.
    pub fn update(&mut self, range: &Range<u64>, change: impl Fn(&mut FileMapping)) {
        for mut part in Vec::from_iter(self.within(range)) {
            change(&mut part);
            self.insert(part);
        }
    }

    /// A file that was mapped, and is not any more.
    pub fn take_unmapped(&mut self) -> Option<FileId> {
        core::iter::from_fn(|| self.unmapped.pop()).find(|id| !self.counts.contains_key(id))
    }
}
