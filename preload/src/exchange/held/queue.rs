//! The sends and socket options that wait for agreement, in the order in which the program made them.

use alloc::vec::Vec;

/// A larger send waits in lock-step: a round trip costs it no more than a copy would.
pub const LARGEST_SEND: usize = 128 << 10;
const MAX_BYTES: usize = 1 << 20;
const MAX_SENDS: usize = 256;
/// So many are worth a round trip. Waiting for more would only leave their clients idle.
const ENOUGH_SENDS: usize = 10;
const MAX_TURNS: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target {
    pub fd: i32,
    /// Names the socket, whichever descriptor leads to it.
    pub inode: u64,
}

/// What is to be done with an entry's bytes.
#[derive(Clone, Copy)]
pub enum Action {
    Send { flags: u32 },
    SetOption { level: u32, name: u32 },
}

pub struct Send {
    pub target: Target,
    pub action: Action,
    /// How many calls the followers must have agreed to.
    pub call: u64,
    length: usize,
}

#[derive(Default)]
pub struct Queue {
    sends: Vec<Send>,
    /// As long as has ever been needed, so that only those pages are touched.
    bytes: Vec<u8>,
    length: usize,
    /// How many waits for events have gone ahead of it.
    turns: u32,
}

impl Queue {
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn is_full(&self) -> bool {
        self.sends.len() == MAX_SENDS || self.length + LARGEST_SEND > MAX_BYTES
    }

    pub fn may_grow_by_a_turn(&self) -> bool {
        (1..ENOUGH_SENDS).contains(&self.sends.len()) && self.turns < MAX_TURNS
    }

    /// Returns how many calls the followers must have agreed to for all of it to leave.
    pub fn begin_turn(&mut self) -> u64 {
        self.turns += 1;
        self.sends.last().map_or(0, |send| send.call)
    }

    /// Room for the next send, which `add` then makes part of the queue.
    #[inline]
    pub fn spare(&mut self, length: usize) -> Option<&mut [u8]> {
        let end = (length <= LARGEST_SEND).then(|| self.length + length)?;
        if end > self.bytes.len() {
            self.bytes.try_reserve_exact(MAX_BYTES.max(end) - self.bytes.len()).ok()?;
            self.sends.try_reserve_exact(MAX_SENDS.saturating_sub(self.sends.len())).ok()?;
            self.bytes.resize(end, 0);
        }
        Some(&mut self.bytes[self.length..end])
    }

    /// Sends in a row to one socket become one, which costs the kernel far less.
    pub fn add(&mut self, target: Target, length: usize, action: Action, call: u64) {
        self.length += length;
        match (self.sends.last_mut(), action) {
            (Some(last @ Send { action: Action::Send { .. }, .. }), Action::Send { .. }) if last.target == target => {
                *last = Send { target, action, call, length: last.length + length };
            }
            _ => self.sends.push(Send { target, action, call, length }),
        }
    }

    pub fn lengths_for(&self, inode: u64) -> impl Iterator<Item = usize> {
        self.sends.iter().filter(move |send| send.target.inode == inode).map(|send| send.length)
    }

    pub fn sends(&self) -> impl Iterator<Item = (&Send, &[u8])> {
        self.sends.iter().scan(&self.bytes[..], |rest, send| Some((send, rest.split_off(..send.length)?)))
    }

    pub fn clear(&mut self) {
        self.sends.clear();
        (self.length, self.turns) = (0, 0);
    }
}
