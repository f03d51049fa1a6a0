//! A reader trusts neither the frames of a log nor the position that its writer claims.
#![cfg(not(loom))]

use std::sync::atomic::AtomicU32;

use mvx_abi::record::{Head, MAX_PAYLOAD, Tag};
use mvx_ring::{Host, Reader, Rest, Side, Stop, Storage};

const CAPACITY: usize = 4 * MAX_PAYLOAD;

/// A log that starts with one head, and is zeros after it.
struct Forged(Vec<u8>);

impl Forged {
    fn new(length: usize) -> Self {
        let head = Head::new(Tag::Bytes, 0, 0, 0).with_length(length);
        Self([&head.0.to_le_bytes()[..], &vec![0; 2 * CAPACITY]].concat())
    }
}

impl Storage for Forged {
    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn read(&self, position: u64, length: usize) -> &[u8] {
        &self.0[position as usize % CAPACITY..][..length]
    }

    fn write(&mut self, _: u64, _: usize, _: impl FnOnce(&mut [u8])) {
        unreachable!("a reader never writes the log");
    }
}

struct NeverWaits;

impl Host for NeverWaits {
    fn rest(&mut self, _: u32) -> Rest {
        panic!("the reader waits for a corrupt log");
    }
    fn sleep(&mut self, _: &AtomicU32, _: u32, _: Rest) {}
    fn wake(&mut self, _: &AtomicU32) {}
    fn ring_doorbell(&mut self) {}
}

/// A side that claims to be at `position`.
fn side_at(position: u64) -> Side {
    let side = Side::default();
    Reader::new(Forged::new(0), NeverWaits, &side, &Side::default()).report(position, 0);
    side
}

fn peek(length: usize, read: u64, written: u64) -> Result<usize, Stop> {
    Reader::new(Forged::new(length), NeverWaits, &side_at(read), &side_at(written)).peek().map(Head::length)
}

#[test]
fn a_frame_may_not_be_longer_than_the_limit() {
    assert_eq!(peek(MAX_PAYLOAD, 0, CAPACITY as u64), Ok(MAX_PAYLOAD));
    assert_eq!(peek(MAX_PAYLOAD + 1, 0, CAPACITY as u64), Err(Stop::Corrupt));
}

#[test]
fn a_frame_must_be_published_whole() {
    assert_eq!(peek(9, 0, 24), Ok(9));
    for written in 1..24 {
        assert_eq!(peek(9, 0, written), Err(Stop::Corrupt), "{written} bytes");
    }
}

#[test]
fn the_writer_may_neither_go_back_nor_lap_the_reader() {
    for (read, written) in [(16, 8), (0, CAPACITY as u64 + 8), (8, u64::MAX)] {
        assert_eq!(peek(0, read, written), Err(Stop::Corrupt));
        let (own, writer) = (side_at(read), side_at(written));
        assert_eq!(Reader::new(Forged::new(0), NeverWaits, &own, &writer).take_all(), Err(Stop::Corrupt));
    }
}
