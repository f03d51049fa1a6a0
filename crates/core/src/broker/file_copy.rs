//! A follower's copy of a mapped file, which has only the parts that have been needed.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use mvx_abi::request::Presence;
use mvx_state::ranges::FreeRanges;
use rustix::fs::{FallocateFlags, fallocate};
use serde::{Deserialize, Serialize};

use super::file_source::Contents;
use crate::os::shared::memory_file;
use crate::os::stored_fd::StoredFd;

const ALL: Range<u64> = 0..u64::MAX;
/// A multiple of any page's size.
const CHUNK: u64 = 64 << 10;
const READ_AHEAD: u64 = 1 << 20;
/// Beyond this, what has only been read is dropped, and fetched again if it is needed.
const MOST_FETCHED: u64 = 256 << 20;

/// Why a copy gets a range.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// The follower has touched it, and can do so again.
    Fault,
    /// It must stay: the follower may store into it, or cannot fetch it later.
    Keep,
    /// As `Keep`, in a file into which nobody stores, so that these contents replace older ones.
    Refresh,
}

pub struct FileCopy {
    file: StoredFd,
    absent: FreeRanges,
    /// What can be dropped, and about how many bytes that is.
    fetched: FreeRanges,
    fetched_bytes: u64,
}

fn nothing() -> FreeRanges {
    let mut ranges = FreeRanges::new(ALL);
    ranges.remove(&ALL);
    ranges
}

impl FileCopy {
    /// One that `is_whole` is filled by its follower.
    pub fn new(is_whole: bool) -> io::Result<Self> {
        let absent = if is_whole { nothing() } else { FreeRanges::new(ALL) };
        Ok(Self { file: StoredFd::new(memory_file("mvx-copy")?)?, absent, fetched: nothing(), fetched_bytes: 0 })
    }

    pub fn file(&self) -> io::Result<File> {
        self.file.get().map(File::from)
    }

    pub fn presence(&self, range: &Range<u64>) -> Presence {
        match self.absent.within(range).next() {
            None => Presence::All,
            Some(absent) if absent == *range => Presence::None,
            Some(_) => Presence::Part,
        }
    }

    /// What to read for a fault at the start of `range`: more if the follower seems to read straight through.
    pub fn around(&self, range: &Range<u64>) -> Range<u64> {
        let start = range.start / CHUNK * CHUNK;
        let follows = start > 0 && self.presence(&(start - 1..start)) == Presence::All;
        start..range.end.max(start.saturating_add(if follows { READ_AHEAD } else { CHUNK }))
    }

    pub fn keep(&mut self, range: &Range<u64>) {
        self.fetched.remove(range);
    }

    pub fn store(&mut self, Contents { range, size, pieces, .. }: &Contents, reason: Reason) -> io::Result<()> {
        let file = self.file()?;
        if file.metadata()?.len() < *size {
            file.set_len(*size)?;
        }
        if self.fetched_bytes > MOST_FETCHED {
            self.drop_fetched()?;
        }
        // What the file gains later is fetched then.
        let end = if reason == Reason::Fault { range.end.min(size.saturating_add(4095) & !4095) } else { range.end };
        let parts = match reason {
            Reason::Refresh => Vec::from([range.clone()]),
            _ => Vec::from_iter(self.absent.within(&(range.start..end))),
        };
        for part in parts {
            let mut written = part.start;
            for (offset, data) in pieces {
                let (start, end) = (part.start.max(*offset), part.end.min(offset.saturating_add(data.len() as u64)));
                if start < end {
                    clear(&file, written..start, reason)?;
                    file.write_all_at(&data[(start - offset) as usize..(end - offset) as usize], start)?;
                    written = end;
                }
            }
            clear(&file, written..part.end.min(*size), reason)?;
            self.absent.remove(&part);
            if reason == Reason::Fault {
                self.fetched_bytes = self.fetched_bytes.saturating_add(part.end - part.start);
                self.fetched.insert(&part);
            }
        }
        if reason != Reason::Fault {
            self.keep(range);
        }
        Ok(())
    }

    /// A hole faults as a missing part does, so the one at `offset` is filled. False if the copy ends before it, or
    /// lacks it.
    pub fn fill_hole(&self, offset: u64) -> io::Result<bool> {
        let (file, start) = (self.file()?, offset / CHUNK * CHUNK);
        let size = file.metadata()?.len();
        if offset >= size || self.presence(&(offset..offset + 1)) != Presence::All {
            return Ok(false);
        }
        // Not the absent parts around it, which must still fault.
        let start = self.absent.within(&(start..offset)).last().map_or(start, |absent| absent.end);
        let end = size.min(offset / CHUNK * CHUNK + CHUNK);
        let end = self.absent.within(&(offset..end)).next().map_or(end, |absent| absent.start);
        Ok(fallocate(&file, FallocateFlags::KEEP_SIZE, start, end - start).map(|()| true)?)
    }

    pub fn drop_fetched(&mut self) -> io::Result<()> {
        let (file, fetched) = (self.file()?, std::mem::replace(&mut self.fetched, nothing()));
        self.fetched_bytes = 0;
        fetched.within(&ALL).try_for_each(|part| punch_hole(&file, part.clone()).map(|()| self.absent.insert(&part)))
    }
}

/// Only a range that is replaced can hold anything.
fn clear(file: &File, range: Range<u64>, reason: Reason) -> io::Result<()> {
    if reason == Reason::Refresh && !range.is_empty() { punch_hole(file, range) } else { Ok(()) }
}

fn punch_hole(file: &File, range: Range<u64>) -> io::Result<()> {
    Ok(fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, range.start, range.end - range.start)?)
}
