//! The leader's end of a log.

use mvx_abi::control::MAX_VARIANTS;
use mvx_abi::record::Frame;

use crate::{Host, Rest, Side, Storage, Urgency};

pub struct Writer<'a, S, H> {
    storage: S,
    pub host: H,
    own: &'a Side,
    readers: [&'a Side; MAX_VARIANTS],
    reader_count: usize,
    woken: [u32; MAX_VARIANTS],
    position: u64,
    calls: u64,
    /// Writing may go this far without a look at the readers.
    limit: u64,
}

impl<'a, S: Storage, H: Host> Writer<'a, S, H> {
    /// Goes on from what `own` says, as after an exec.
    pub fn new(storage: S, host: H, own: &'a Side, sides: impl IntoIterator<Item = &'a Side>) -> Self {
        let mut readers = [own; MAX_VARIANTS];
        let reader_count = readers.iter_mut().zip(sides).map(|(place, side)| *place = side).count();
        let (position, calls) = (own.position(), own.calls());
        Self { storage, host, own, readers, reader_count, woken: [0; MAX_VARIANTS], position, calls, limit: 0 }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Adds a frame, unseen until it is published. Waits if the slowest reader is a whole log behind.
    #[inline]
    pub fn push(&mut self, frame: Frame<'_>) {
        let size = frame.head.size();
        if self.position + size as u64 > self.limit {
            self.make_room(size as u64);
        }
        self.storage.write(self.position, size, |room| {
            frame.write(room);
        });
        self.position += size as u64;
    }

    #[cold]
    fn make_room(&mut self, size: u64) {
        let capacity = self.storage.capacity() as u64;
        if self.slowest() + capacity < self.position + size {
            // Half, so that the two ends do not take turns frame by frame.
            self.wait_for((self.position - capacity / 2, 0));
        } else {
            let lagging = self.position - self.slowest() > capacity / 2;
            self.publish(if lagging { Urgency::Waiting } else { Urgency::Batched });
        }
        self.limit = (self.slowest() + capacity).min(self.position + size.max(capacity / 8));
    }

    fn readers(&self) -> impl Iterator<Item = &'a Side> {
        self.readers[..self.reader_count].iter().copied().filter(|reader| !reader.is_closed())
    }

    fn slowest(&self) -> u64 {
        self.readers().map(Side::position).fold(self.position, u64::min)
    }

    /// Counts the `Enter` record just pushed.
    #[inline]
    pub fn count_call(&mut self) {
        self.calls += 1;
    }

    #[inline]
    pub fn publish(&mut self, urgency: Urgency) {
        self.own.set(self.position, self.calls);
        self.own.notify(&self.readers[..self.reader_count], &mut self.woken, urgency, &mut self.host);
    }

    /// Waits until every reader has agreed to every call so far.
    pub fn await_agreement(&mut self) {
        self.wait_for((0, self.calls));
    }

    /// Waits until every reader has agreed to the first `calls` calls.
    #[inline]
    pub fn await_agreement_to(&mut self, calls: u64) {
        if !self.has_agreement_to(calls) {
            self.wait_for((0, calls));
        }
    }

    #[inline]
    pub fn has_agreement_to(&self, calls: u64) -> bool {
        self.readers().all(|reader| reader.calls() >= calls)
    }

    /// Waits until every reader has acted on every frame so far.
    pub fn await_readers(&mut self) {
        self.wait_for((self.position, self.calls));
    }

    /// Waits until every reader has read every frame so far, whether or not it agrees.
    pub fn await_position(&mut self) {
        self.wait_for((self.position, 0));
    }

    pub fn calls(&self) -> u64 {
        self.calls
    }

    fn wait_for(&mut self, wanted: (u64, u64)) {
        self.own.want(wanted);
        self.publish(Urgency::Waiting);
        for reader in &self.readers[..self.reader_count] {
            self.own.wait(reader, wanted, &mut self.host);
        }
    }

    /// For a core: appends what another host's log held, or refuses if the readers have left no room.
    pub fn append(&mut self, bytes: &[u8], calls: u64) -> bool {
        let fits = self.has_room_for(bytes.len());
        if fits {
            self.storage.write(self.position, bytes.len(), |room| room.copy_from_slice(bytes));
            (self.position, self.calls) = (self.position + bytes.len() as u64, calls);
        }
        fits
    }

    fn has_room_for(&mut self, size: usize) -> bool {
        if self.position + size as u64 > self.limit {
            self.limit = self.slowest() + self.storage.capacity() as u64;
        }
        self.position + size as u64 <= self.limit
    }

    /// For a core: asks the readers to ring its doorbell when they reach `wanted`. Look at them again afterwards.
    pub fn ask_for(&mut self, wanted: (u64, u64)) {
        self.own.announce(Rest::Sleep, wanted);
    }
}
