//! Makes a byte stream of a queue pair, with credits so that no message finds the peer without a buffer.
//!
//! A message with data costs one credit. Every message returns, in its header, the credits for the buffers
//! read since the last one. An end with nothing to send returns them in an empty message, which is free.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use tokio::io::ReadBuf;

use super::verbs::{Arrival, Direction, QueuePair, SLOTS};

/// What each end starts with. The two spare buffers take empty messages.
const CREDITS: u32 = SLOTS as u32 - 2;
/// An empty message returns at least this many, so no more than two can be on their way.
const EMPTY_RETURN: u32 = CREDITS / 2;

pub struct Flow {
    pub queue: QueuePair,
    credits: u32,
    owed: u32,
    inbox: VecDeque<Arrival>,
    /// How much of the first arrival has been read.
    consumed: usize,
    /// The number of the last send that had data.
    last_data: u64,
}

impl Flow {
    pub fn new(queue: QueuePair) -> Self {
        Self { queue, credits: CREDITS, owed: 0, inbox: VecDeque::new(), consumed: 0, last_data: 0 }
    }

    /// Takes in what the device has completed.
    pub fn complete(&mut self, direction: Direction) -> io::Result<()> {
        self.queue.arm(direction)?;
        match direction {
            Direction::Send => self.queue.reap(),
            Direction::Receive => self.take_arrivals(),
        }
    }

    fn take_arrivals(&mut self) -> io::Result<()> {
        while let Some(arrival) = self.queue.receive()? {
            let empty = self.queue.bytes(&arrival).is_empty();
            if arrival.header > CREDITS - self.credits || (empty && arrival.header < EMPTY_RETURN) {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "the peer broke RDMA flow control"));
            }
            self.credits += arrival.header;
            if empty {
                self.queue.recycle(arrival)?;
            } else {
                self.inbox.push_back(arrival);
            }
        }
        Ok(())
    }

    pub fn return_credits(&mut self) -> io::Result<()> {
        if self.owed >= EMPTY_RETURN && self.queue.can_send() {
            self.queue.send(&[], 0, self.owed)?;
            self.owed = 0;
        }
        Ok(())
    }

    pub fn can_read(&self) -> bool {
        !self.inbox.is_empty()
    }

    pub fn read(&mut self, buf: &mut ReadBuf<'_>) -> io::Result<()> {
        while let Some(arrival) = self.inbox.pop_front() {
            let rest = &self.queue.bytes(&arrival)[self.consumed..];
            let count = rest.len().min(buf.remaining());
            buf.put_slice(&rest[..count]);
            if count < rest.len() {
                self.consumed += count;
                self.inbox.push_front(arrival);
                break;
            }
            self.consumed = 0;
            self.queue.recycle(arrival)?;
            self.owed += 1;
        }
        Ok(())
    }

    pub fn can_write(&self) -> bool {
        self.credits > 0 && self.queue.can_send()
    }

    /// Sends as much as credits and buffers allow.
    pub fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let total: usize = parts.iter().map(|part| part.len()).sum();
        let mut written = 0;
        while written < total && self.can_write() {
            written += self.queue.send(parts, written, self.owed)?;
            self.owed = 0;
            self.credits -= 1;
            self.last_data = self.queue.posted();
        }
        Ok(written)
    }

    /// Whether the peer's device has every byte written.
    pub fn delivered(&self) -> bool {
        self.queue.completed() >= self.last_data
    }
}
