//! The long payloads that have crossed a link last. Both hosts keep the same list, so that one can be named instead of
//! being sent or hashed again.

use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;

/// How many bytes each host keeps.
const CAPACITY: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Recent {
    payloads: VecDeque<Box<[u8]>>,
    /// That of the oldest. Each payload has the next number.
    first_number: u64,
    size: usize,
}

impl Recent {
    pub(crate) fn get(&self, number: u64) -> Option<&[u8]> {
        self.payloads.get(number.checked_sub(self.first_number)?.try_into().ok()?).map(|payload| &**payload)
    }

    /// Returns its number.
    pub(crate) fn add(&mut self, payload: &[u8]) -> u64 {
        self.size += payload.len();
        self.payloads.push_back(payload.into());
        while self.size > CAPACITY
            && let Some(oldest) = self.payloads.pop_front()
        {
            (self.size, self.first_number) = (self.size - oldest.len(), self.first_number + 1);
        }
        self.first_number + self.payloads.len() as u64 - 1
    }
}

/// The sender's list, with the means to search it.
#[derive(Default)]
pub(crate) struct RecentIndex {
    recent: Recent,
    /// By a hash of the payload. It only finds a candidate, whose bytes are then compared.
    numbers: HashMap<u64, u64>,
    /// The payload that was used last.
    last: u64,
}

impl RecentIndex {
    /// A payload with which `bytes` ends, and how many bytes come before it. A server often sends a header and then what it has just read.
    pub(crate) fn find(&mut self, bytes: &[u8]) -> Option<(u64, usize)> {
        let fits = |number: u64| Some((number, bytes.strip_suffix(self.recent.get(number)?)?.len()));
        let short_start = fits(self.last).filter(|(_, start)| *start < crate::BLOCK);
        let found =
            short_start.or_else(|| fits(*self.numbers.get(&fingerprint(bytes))?).filter(|(_, start)| *start == 0))?;
        self.last = found.0;
        Some(found)
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.last = self.recent.add(bytes);
        self.numbers.insert(fingerprint(bytes), self.last);
        if self.numbers.len() > 2 * CAPACITY / crate::BLOCK {
            self.numbers.retain(|_, number| *number >= self.recent.first_number);
        }
    }
}

fn fingerprint(bytes: &[u8]) -> u64 {
    foldhash::fast::FixedState::default().hash_one(bytes)
}
