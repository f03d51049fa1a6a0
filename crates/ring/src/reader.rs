//! A follower's end of a log.

use mvx_abi::record::{Frame, HEAD_SIZE, Head, MAX_PAYLOAD};

use crate::{Host, Rest, Side, Storage, Urgency};

/// Why no frame comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The writer is gone, and everything that it published has been read.
    Closed,
    Corrupt,
}

pub struct Reader<'a, S, H> {
    storage: S,
    pub host: H,
    own: &'a Side,
    writer: &'a Side,
    woken: u32,
    position: u64,
    calls: u64,
    /// Reading may go this far without a look at the writer.
    limit: u64,
    published: u64,
}

impl<'a, S: Storage, H: Host> Reader<'a, S, H> {
    /// Goes on from what `own` says, as after an exec.
    pub fn new(storage: S, host: H, own: &'a Side, writer: &'a Side) -> Self {
        let position = own.position();
        Self {
            storage,
            host,
            own,
            writer,
            woken: 0,
            position,
            calls: own.calls(),
            limit: position,
            published: position,
        }
    }

    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// Whether a frame can be read without waiting.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.position < self.limit || self.position != self.writer.position()
    }

    /// The head of the next frame, when there is one. Frames read before it may be overwritten from now on.
    #[inline]
    pub fn peek(&mut self) -> Result<Head, Stop> {
        if self.position >= self.limit {
            self.await_frame()?;
        }
        if self.position - self.published > self.storage.capacity() as u64 / 8 {
            self.publish();
        }
        let word = self.storage.read(self.position, HEAD_SIZE).first_chunk().ok_or(Stop::Corrupt)?;
        let head = Head(u64::from_le_bytes(*word));
        // A writer publishes whole frames only.
        if head.length() > MAX_PAYLOAD || self.position + head.size() as u64 > self.limit {
            return Err(Stop::Corrupt);
        }
        Ok(head)
    }

    /// The frame whose head `peek` has just given, which stays the next.
    pub fn look(&self, head: Head) -> Frame<'_> {
        Frame { head, payload: self.storage.read(self.position + HEAD_SIZE as u64, head.length()) }
    }

    /// Takes the frame whose head `peek` has just given.
    #[inline]
    pub fn take(&mut self, head: Head) -> Frame<'_> {
        let payload = self.storage.read(self.position + HEAD_SIZE as u64, head.length());
        self.position += head.size() as u64;
        Frame { head, payload }
    }

    fn await_frame(&mut self) -> Result<(), Stop> {
        if !self.is_ready() {
            self.publish();
            self.own.wait(self.writer, (self.position + 1, 0), &mut self.host);
        }
        if self.unread()? == 0 {
            Err(if self.writer.is_closed() { Stop::Closed } else { Stop::Corrupt })
        } else {
            Ok(())
        }
    }

    fn unread(&mut self) -> Result<usize, Stop> {
        let limit = self.writer.position();
        let unread = limit.checked_sub(self.position).filter(|unread| *unread <= self.storage.capacity() as u64);
        self.limit = if unread.is_some() { limit } else { self.position };
        Ok(unread.ok_or(Stop::Corrupt)? as usize)
    }

    /// Agrees to the `Enter` record just read.
    #[inline]
    pub fn agree(&mut self) {
        self.calls += 1;
        self.publish();
    }

    /// Tells the writer how far this reader is.
    #[inline]
    pub fn publish(&mut self) {
        self.published = self.position;
        self.report(self.position, self.calls);
    }

    /// As `publish`, before a call is agreed to. A core waits only for the agreement, and so must be woken.
    pub fn publish_without_agreeing(&mut self) {
        self.publish();
        if self.writer.has_doorbell() {
            self.host.ring_doorbell();
        }
    }

    /// For a core: everything published and not yet taken, which stays in the log until it is reported, and the
    /// writer's count of calls if either is new.
    pub fn take_all(&mut self) -> Result<(&[u8], Option<u64>), Stop> {
        // The count first: the bytes taken after it hold at least that many calls.
        let calls = self.writer.calls();
        let length = self.unread()?;
        let is_new = length > 0 || calls != self.calls;
        (self.position, self.calls) = (self.position + length as u64, calls);
        Ok((self.storage.read(self.position - length as u64, length), is_new.then_some(calls)))
    }

    /// For a core: tells the writer how far the follower on another host is.
    #[inline]
    pub fn report(&mut self, position: u64, calls: u64) {
        self.own.set_read(position, calls);
        self.own.notify(&[self.writer], core::slice::from_mut(&mut self.woken), Urgency::Waiting, &mut self.host);
    }

    /// For a core: asks the writer to ring its doorbell for the next frame. False if there is news already.
    pub fn ask_for_more(&mut self, rest: Rest) -> bool {
        self.own.announce(rest, (self.position + 1, 0));
        !self.is_ready() && self.writer.calls() == self.calls
    }
}
