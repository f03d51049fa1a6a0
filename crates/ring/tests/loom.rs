//! Models of the log under loom. A lost wake-up shows as a deadlock, and a data race as a causality violation.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p mvx-ring --test loom --target-dir target/loom`
#![cfg(loom)]

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU32, Ordering::Relaxed};
use loom::sync::{Condvar, Mutex};
use loom::thread::{self, JoinHandle};
use mvx_abi::record::{Frame, Head, Tag};
use mvx_ring::{Host, Reader, Rest, Side, Stop, Storage, Urgency, Writer};

/// Two of the frames that `push` writes.
const CAPACITY: usize = 32;

struct Log {
    writer: Side,
    readers: Vec<Side>,
    /// How every waiter rests. A nap never ends by itself here, so a wake-up that is due cannot hide behind it.
    rest: Rest,
    /// Out of loom's sight, so that this lock orders nothing.
    bytes: std::sync::Mutex<[u8; CAPACITY]>,
    /// Stand in for the words of `bytes`, so that loom sees each access.
    words: [UnsafeCell<()>; CAPACITY / 8],
    futex: (Mutex<()>, Condvar),
}

#[expect(unsafe_code)]
// SAFETY: the cells hold nothing.
unsafe impl Sync for Log {}

impl Log {
    fn new(readers: usize, rest: Rest) -> Arc<Self> {
        let (writer, bytes, words, futex) = Default::default();
        Arc::new(Self { writer, readers: (0..readers).map(|_| Side::default()).collect(), rest, bytes, words, futex })
    }

    fn writer(&self) -> Writer<'_, &Self, &Self> {
        Writer::new(self, self, &self.writer, &self.readers)
    }

    fn follow(self: &Arc<Self>, index: usize, run: impl FnOnce(Follower<'_>) + 'static) -> JoinHandle<()> {
        let log = self.clone();
        thread::spawn(move || run(Reader::new(&*log, &*log, &log.readers[index], &log.writer)))
    }
}

type Follower<'a> = Reader<'a, &'a Log, &'a Log>;

fn places(position: u64, length: usize) -> impl Iterator<Item = usize> {
    (position as usize..).take(length).map(|at| at % CAPACITY)
}

impl Storage for &Log {
    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn read(&self, position: u64, length: usize) -> &[u8] {
        places(position, length).step_by(8).for_each(|at| self.words[at / 8].with(|_| ()));
        let bytes = self.bytes.lock().unwrap();
        places(position, length).map(|at| bytes[at]).collect::<Vec<_>>().leak()
    }

    fn write(&mut self, position: u64, length: usize, fill: impl FnOnce(&mut [u8])) {
        places(position, length).step_by(8).for_each(|at| self.words[at / 8].with_mut(|_| ()));
        let (mut room, mut bytes) = (vec![0; length], self.bytes.lock().unwrap());
        fill(&mut room);
        places(position, length).zip(room).for_each(|(at, byte)| bytes[at] = byte);
    }
}

impl Host for &Log {
    fn rest(&mut self, _: u32) -> Rest {
        self.rest
    }

    fn sleep(&mut self, bell: &AtomicU32, seen: u32, _: Rest) {
        let mut guard = self.futex.0.lock().unwrap();
        while bell.load(Relaxed) == seen {
            guard = self.futex.1.wait(guard).unwrap();
        }
    }

    fn wake(&mut self, _: &AtomicU32) {
        let _guard = self.futex.0.lock().unwrap();
        self.futex.1.notify_all();
    }

    fn ring_doorbell(&mut self) {
        unreachable!("no side has a doorbell");
    }
}

/// `LOOM_MAX_PREEMPTIONS` asks for a deeper search.
fn model(preemptions: usize, run: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(run);
}

fn push(writer: &mut Writer<'_, &Log, &Log>, value: u64) {
    writer.push(Frame::new(Head::new(Tag::Bytes, 0, 0, 0), &value.to_le_bytes()));
}

fn next(reader: &mut Follower<'_>) -> Result<u64, Stop> {
    let head = reader.peek()?;
    Ok(reader.take(head).word(0).unwrap())
}

fn one_frame(rest: Rest, urgency: Urgency) {
    let log = Log::new(1, rest);
    let follower = log.follow(0, |mut reader| assert_eq!(next(&mut reader), Ok(7)));
    let mut writer = log.writer();
    push(&mut writer, 7);
    writer.publish(urgency);
    follower.join().unwrap();
}

#[test]
fn any_frame_wakes_a_sleeper() {
    model(2, || one_frame(Rest::Sleep, Urgency::Batched));
}

#[test]
fn an_urgent_frame_ends_a_nap() {
    model(2, || one_frame(Rest::Nap, Urgency::Waiting));
}

#[test]
fn a_full_log_holds_the_writer_back_and_wraps() {
    model(1, || {
        let log = Log::new(1, Rest::Sleep);
        let follower = log.follow(0, |mut reader| (1..=3).for_each(|value| assert_eq!(next(&mut reader), Ok(value))));
        let mut writer = log.writer();
        (1..=3).for_each(|value| push(&mut writer, value));
        writer.publish(Urgency::Batched);
        follower.join().unwrap();
    });
}

#[test]
fn lock_step_waits_for_both_readers() {
    model(1, || {
        let log = Log::new(2, Rest::Nap);
        let compared = Arc::new([AtomicU32::new(0), AtomicU32::new(0)]);
        let followers = [0, 1].map(|index| {
            let compared = compared.clone();
            log.follow(index, move |mut reader| {
                compared[index].store(next(&mut reader).unwrap() as u32, Relaxed);
                reader.agree();
            })
        });
        let mut writer = log.writer();
        push(&mut writer, 7);
        writer.count_call();
        writer.await_agreement();
        assert_eq!([0, 1].map(|index| compared[index].load(Relaxed)), [7, 7]);
        followers.into_iter().for_each(|follower| follower.join().unwrap());
    });
}

#[test]
fn a_closed_log_gives_what_was_published_and_then_stops() {
    model(1, || {
        let log = Log::new(1, Rest::Nap);
        let follower = log.follow(0, |mut reader| {
            assert_eq!(next(&mut reader), Ok(1));
            assert_eq!(next(&mut reader), Err(Stop::Closed));
        });
        let mut writer = log.writer();
        push(&mut writer, 1);
        writer.publish(Urgency::Batched);
        writer.push(Frame::END);
        log.writer.close(&mut &*log);
        follower.join().unwrap();
    });
}

#[test]
fn a_closed_reader_frees_the_writer() {
    model(1, || {
        let log = Log::new(1, Rest::Sleep);
        let core = log.follow(0, |mut reader| {
            let log = reader.host;
            log.readers[0].close(&mut reader.host);
        });
        let mut writer = log.writer();
        (1..=3).for_each(|value| push(&mut writer, value));
        writer.count_call();
        writer.await_agreement();
        assert!(log.readers[0].is_closed() && log.readers[0].calls() == 0);
        core.join().unwrap();
    });
}
