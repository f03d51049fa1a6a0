//! One variant's bytes that are on their way through a pipe or socket pair of the run.
//!
//! The kernel carries a mark in their place, which names a slot here. The leader chooses the slot, and every variant
//! keeps its own bytes in its own. Followers make the same changes as the leader, so that any of them can take over.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use bytemuck::{Pod, Zeroable};

/// A slot holds at least as many bytes as its mark needs, and at most `MAX_LENGTH`.
pub const MARK_SIZE: usize = 8;
pub const MAX_LENGTH: usize = 15;
/// The start of every mark is a secret of the run, so that no input can pass for one.
pub type Prefix = [u8; 5];

const INDEX_BITS: u32 = 15;
/// More than a socket's default buffer holds marks.
const SLOTS: usize = 1 << INDEX_BITS;
/// An index, and below it as much of the stamp as a mark has room for.
const NAME_BITS: u32 = 24;

/// One use of a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct SlotId {
    index: u32,
    stamp: u32,
}

impl SlotId {
    fn name(self) -> u32 {
        (self.stamp << INDEX_BITS | self.index) % (1 << NAME_BITS)
    }

    pub fn mark(self, [a, b, c, d, e]: Prefix) -> [u8; MARK_SIZE] {
        let [f, g, h, _] = self.name().to_le_bytes();
        [a, b, c, d, e, f, g, h]
    }
}

#[repr(C)]
struct Slot {
    /// Counts the uses of all slots. 0 if this one is free.
    stamp: AtomicU32,
    channel: AtomicU32,
    /// The last byte is the length.
    bytes: [AtomicU64; 2],
}

/// The slot of a mark was taken for other bytes before the mark was read.
#[derive(Debug, PartialEq, Eq)]
pub struct Evicted;

#[repr(C)]
pub struct OwnBytes {
    /// Grows whenever a channel leaves the run. Only the core writes it.
    pub departures: AtomicU32,
    used: AtomicU32,
    last_stamp: AtomicU32,
    has_evicted: AtomicU32,
    /// For each reader that stands inside a slot: its inode, then the slot's name, then how much it has read.
    readers: [AtomicU64; 256],
    /// Addresses that have passed lately, by a hash. They are the variant's own in the reader's process too.
    passed: [AtomicU64; 4096],
    slots: [Slot; SLOTS],
}

impl OwnBytes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.used.load(SeqCst) == 0
    }

    fn slot(&self, index: u32) -> &Slot {
        &self.slots[index as usize % SLOTS]
    }

    fn ids(&self) -> impl Iterator<Item = SlotId> {
        (0..)
            .zip(&self.slots)
            .map(|(index, it)| SlotId { index, stamp: it.stamp.load(SeqCst) })
            .filter(|id| id.stamp != 0)
    }

    /// In the leader.
    pub fn allocate(&self, channel: u32) -> SlotId {
        loop {
            let stamp = self.last_stamp.fetch_add(1, Relaxed).wrapping_add(1).max(1);
            let is_taken = |index: &u32| self.slot(*index).stamp.compare_exchange(0, stamp, SeqCst, Relaxed).is_ok();
            if let Some(index) = (0..SLOTS as u32).map(|step| stamp.wrapping_add(step) % SLOTS as u32).find(is_taken) {
                self.slot(index).channel.store(channel, SeqCst);
                self.used.fetch_add(1, SeqCst);
                return SlotId { index, stamp };
            }
            self.evict(stamp);
        }
    }

    /// Nobody is told when a channel is closed with marks in it. Those are the oldest.
    fn evict(&self, now: u32) {
        let age = |id: &SlotId| now.wrapping_sub(id.stamp) as i32;
        let oldest = self.ids().map(|id| age(&id)).max().unwrap_or(0);
        self.has_evicted.store(1, SeqCst);
        self.ids().filter(|id| age(id) >= oldest - oldest / 4).for_each(|id| self.release(id));
    }

    pub fn store(&self, id: SlotId, channel: u32, bytes: &[u8]) {
        let (slot, mut padded) = (self.slot(id.index), [0; MAX_LENGTH + 1]);
        padded[MAX_LENGTH] =
            padded[..MAX_LENGTH].iter_mut().zip(bytes).map(|(place, byte)| *place = *byte).count() as u8;
        slot.bytes
            .iter()
            .zip(bytemuck::cast::<_, [u64; 2]>(padded))
            .for_each(|(place, word)| place.store(word, Relaxed));
        slot.channel.store(channel, SeqCst);
        if slot.stamp.swap(id.stamp, SeqCst) == 0 {
            self.used.fetch_add(1, SeqCst);
            self.last_stamp.store(id.stamp, Relaxed);
        }
    }

    /// The bytes, and how many of them count.
    pub fn load(&self, id: SlotId) -> Result<([u8; MAX_LENGTH + 1], usize), Evicted> {
        let slot = self.slot(id.index);
        let bytes: [u8; MAX_LENGTH + 1] = bytemuck::cast(slot.bytes.each_ref().map(|word| word.load(SeqCst)));
        let length = usize::from(bytes[MAX_LENGTH]).clamp(MARK_SIZE, MAX_LENGTH);
        (slot.stamp.load(SeqCst) == id.stamp).then_some((bytes, length)).ok_or(Evicted)
    }

    pub fn release(&self, id: SlotId) {
        if id.stamp != 0 && self.slot(id.index).stamp.compare_exchange(id.stamp, 0, SeqCst, Relaxed).is_ok() {
            self.used.fetch_sub(1, SeqCst);
        }
    }

    fn named(&self, name: u32) -> Option<SlotId> {
        let id = SlotId { index: name % SLOTS as u32, stamp: self.slot(name).stamp.load(SeqCst) };
        (id.stamp != 0 && id.name() == name).then_some(id)
    }

    /// `None` if these bytes are no mark.
    pub fn find(&self, prefix: Prefix, [a, b, c, d, e, f, g, h]: [u8; MARK_SIZE]) -> Result<Option<SlotId>, Evicted> {
        match ([a, b, c, d, e] == prefix).then(|| self.named(u32::from_le_bytes([f, g, h, 0]))) {
            Some(None) if self.has_evicted.load(SeqCst) != 0 => Err(Evicted),
            found => Ok(found.flatten()),
        }
    }

    pub fn has_any_in(&self, channel: u32) -> bool {
        !self.is_empty() && self.ids().any(|id| self.slot(id.index).channel.load(SeqCst) == channel)
    }

    fn entry_of(&self, reader: u32) -> Option<&AtomicU64> {
        self.readers.iter().find(|entry| (entry.load(SeqCst) >> 32) as u32 == reader)
    }

    /// The slot in which the last read from the inode `reader` ended, and how much of it has been read.
    pub fn position_of(&self, reader: u32) -> Result<Option<(SlotId, usize)>, Evicted> {
        let Some(entry) = self.entry_of(reader.max(1)).map(|entry| entry.load(SeqCst) as u32) else { return Ok(None) };
        Ok(Some((self.named(entry >> 8).ok_or(Evicted)?, usize::from(entry as u8))))
    }

    pub fn set_position(&self, reader: u32, position: Option<(SlotId, usize)>) {
        let reader = reader.max(1);
        self.entry_of(reader).inspect(|entry| entry.store(0, SeqCst));
        let Some((id, read)) = position else { return };
        let new = u64::from(reader) << 32 | u64::from(id.name()) << 8 | read as u64;
        if !self.readers.iter().any(|entry| entry.compare_exchange(0, new, SeqCst, Relaxed).is_ok()) {
            // The reader of the oldest slot has most likely gone.
            let age = |entry: &&AtomicU64| {
                self.named(entry.load(SeqCst) as u32 >> 8).map_or(u32::MAX, |old| id.stamp.wrapping_sub(old.stamp))
            };
            self.readers.iter().max_by_key(age).inspect(|entry| entry.store(new, SeqCst));
        }
    }

    fn place_of(&self, address: u64) -> &AtomicU64 {
        &self.passed[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % self.passed.len()]
    }

    pub fn note_passed(&self, address: u64) {
        self.place_of(address).store(address, Relaxed);
    }

    pub fn has_passed(&self, address: u64) -> bool {
        self.place_of(address).load(Relaxed) == address
    }
}
