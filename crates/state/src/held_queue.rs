//! The writes and socket options that wait for the followers' agreement, in the order in which the program made them.

use alloc::vec::Vec;

use crate::fd_table::FileKind;

/// A larger send waits in lock-step: a round trip costs it no more than a copy would.
pub const LARGEST_SEND: usize = 128 << 10;
const MAX_BYTES: usize = 1 << 20;
const MAX_ENTRIES: usize = 256;
/// So many are worth a round trip. Waiting for more would only leave their clients idle.
const ENOUGH_ENTRIES: usize = 10;
const MAX_POLLS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File {
    pub fd: i32,
    pub kind: FileKind,
    /// Names the file, whichever descriptor leads to it.
    pub inode: u64,
}

/// What is to be done with an entry's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Send {
        flags: u32,
    },
    /// To a regular file or a pipe.
    Write,
    SetOption {
        level: u32,
        name: u32,
    },
}

pub struct Entry {
    pub file: File,
    pub action: Action,
    /// How many calls the followers must have agreed to.
    pub calls: u64,
    length: usize,
}

#[derive(Default)]
pub struct HeldQueue {
    entries: Vec<Entry>,
    /// As long as has ever been needed, so that only those pages are touched.
    bytes: Vec<u8>,
    length: usize,
    /// How many waits for events have gone ahead of it.
    polls: u32,
    /// Changes whenever something may have filled or ended any socket.
    pub epoch: u32,
    /// Changes whenever the queue has left.
    pub batch: u32,
    /// A bit for each `FileKind` among the entries.
    kinds: u8,
}

impl HeldQueue {
    /// In bytes.
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() == MAX_ENTRIES || self.length + LARGEST_SEND > MAX_BYTES
    }

    /// Whether a wait for events may go ahead of the queue.
    pub fn allows_poll(&self) -> bool {
        (1..ENOUGH_ENTRIES)
            .contains(&self.entries.iter().take(2 * ENOUGH_ENTRIES).filter(|it| it.action != Action::Write).count())
            && self.polls < MAX_POLLS
            && !self.has(FileKind::Channel)
    }

    #[inline]
    pub fn has(&self, kind: FileKind) -> bool {
        self.kinds & 1 << kind as u8 != 0
    }

    /// Counts such a wait. Returns how many calls the followers must have agreed to for all of the queue to leave.
    pub fn count_poll(&mut self) -> u64 {
        self.polls += 1;
        self.entries.last().map_or(0, |entry| entry.calls)
    }

    /// Room for the next entry's bytes, which `push` then makes part of the queue.
    #[inline]
    pub fn spare(&mut self, length: usize) -> Option<&mut [u8]> {
        let end = (length <= LARGEST_SEND).then(|| self.length + length)?;
        if end > self.bytes.len() {
            self.bytes.try_reserve_exact(MAX_BYTES.max(end) - self.bytes.len()).ok()?;
            self.entries.try_reserve_exact(MAX_ENTRIES.saturating_sub(self.entries.len())).ok()?;
            self.bytes.resize(end, 0);
        }
        Some(&mut self.bytes[self.length..end])
    }

    /// Writes in a row to one file become one, which costs the kernel far less.
    #[inline]
    pub fn push(&mut self, file: File, length: usize, action: Action, calls: u64) {
        /// The kernel keeps a write to a pipe in one piece if it is no longer than this.
        const PIPE_BUF: usize = 4096;
        (self.length, self.kinds) = (self.length + length, self.kinds | 1 << file.kind as u8);
        let joins = |last: &Entry| match (last.action, action) {
            (Action::Send { .. }, Action::Send { .. }) => true,
            (Action::Write, Action::Write) => {
                file.kind == FileKind::Regular || last.length + length <= PIPE_BUF || last.length.min(length) > PIPE_BUF
// It divides a longer one only between pages.
|| (last.length | length).is_multiple_of(PIPE_BUF)
            }
            _ => false,
        };
        match self.entries.last_mut().filter(|last| last.file == file && joins(last)) {
            Some(last) => *last = Entry { file, action, calls, length: last.length + length },
            None => self.entries.push(Entry { file, action, calls, length }),
        }
    }

    #[inline]
    pub fn lengths_for(&self, inode: u64) -> impl Iterator<Item = usize> {
        self.entries.iter().filter(move |entry| entry.file.inode == inode).map(|entry| entry.length)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Entry, &[u8])> {
        self.entries.iter().scan(&self.bytes[..], |rest, entry| Some((entry, rest.split_off(..entry.length)?)))
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        (self.length, self.polls, self.kinds, self.batch) = (0, 0, 0, self.batch.wrapping_add(1));
    }
}
