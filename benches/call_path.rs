//! What one checked call costs a leader and a follower together: classify, canonicalize, log, compare and replay.
//!
//! Both run on one thread, so this leaves out the kernel, interception, and moving cache lines between cores.
//! A follower of another architecture shows what translation adds.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::AtomicU32;

use criterion::Criterion;
use mvx_abi::arch::Number;
use mvx_abi::canonical::{self, Replay};
use mvx_abi::generated::constants::{AT_NO_AUTOMOUNT, STATX_BASIC_STATS};
use mvx_abi::generated::numbers;
use mvx_abi::memory::{Fault, Memory};
use mvx_abi::record::{Frame, Head, MAX_PAYLOAD, Sink, Tag};
use mvx_abi::table::{Arguments, Spare};
use mvx_abi::{Arch, Call};
use mvx_ring::pages::LOG_CAPACITY;
use mvx_ring::{Host, Reader, Rest, Side, Storage, Urgency, Writer};

const THREAD: u32 = 100;
const PATH: u64 = 64;
const SPARE: u64 = 1024;
const BUFFER: u64 = 4096;

/// A variant's memory, in which an address is an offset, or a log whose frames may run on past its end.
struct Bytes(Vec<Cell<u8>>);

#[expect(unsafe_code)]
impl Bytes {
    fn new(length: usize) -> Self {
        Self(vec![Cell::new(0); length])
    }

    fn get(&self, start: usize, length: usize) -> &[u8] {
        // SAFETY: in bounds. There is one thread, and it is done with a view before it writes the same bytes.
        unsafe { std::slice::from_raw_parts(self.0[start..][..length].as_ptr().cast(), length) }
    }

    fn fill(&self, start: usize, length: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: as in `get`, and the bytes are cells.
        fill(unsafe { std::slice::from_raw_parts_mut(self.0[start..][..length].as_ptr().cast_mut().cast(), length) });
    }
}

/// The memory of a variant of the architecture at this place in `Arch::ALL`.
struct Variant<const ARCH: usize>(Bytes);

impl<const ARCH: usize> Variant<ARCH> {
    fn new() -> Self {
        let variant = Self(Bytes::new(2 * BUFFER as usize));
        variant.write(PATH, b"/var/www/html/index.html").unwrap();
        variant
    }

    /// As the shim: classifies the call, has `run` carry it out, and gives the program its form of the outputs.
    fn call(&self, (number, arguments): (Number, Arguments), run: impl FnOnce(&Call) -> i64) -> i64 {
        let (number, mut spare) = (number.on(Self::ARCH).unwrap(), Spare::at(SPARE));
        let call = Call::classify(self, black_box(number), black_box(arguments), &mut spare);
        spare.complete(self, run(&call))
    }
}

impl<const ARCH: usize> Memory for Variant<ARCH> {
    const ARCH: Arch = Arch::ALL[ARCH];

    fn view(&self, address: u64, length: usize) -> &[u8] {
        self.0.get(address as usize, length)
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<(), Fault> {
        self.0.fill(address as usize, data.len(), |room| room.copy_from_slice(data));
        Ok(())
    }

    fn is_writable(&self, _: u64) -> bool {
        true
    }
}

struct Log<'a>(&'a Bytes);

impl Storage for Log<'_> {
    fn capacity(&self) -> usize {
        LOG_CAPACITY
    }

    fn read(&self, position: u64, length: usize) -> &[u8] {
        self.0.get(position as usize % LOG_CAPACITY, length)
    }

    fn write(&mut self, position: u64, length: usize, fill: impl FnOnce(&mut [u8])) {
        let start = position as usize % LOG_CAPACITY;
        self.0.fill(start, length, fill);
        // What a second mapping would do, for the one frame of each lap that runs past the end.
        if let Some(beyond @ 1..) = (start + length).checked_sub(LOG_CAPACITY) {
            self.0.fill(0, beyond, |room| room.copy_from_slice(self.0.get(LOG_CAPACITY, beyond)));
        }
    }
}

struct NeverWaits;

impl Host for NeverWaits {
    fn rest(&mut self, _: u32) -> Rest {
        unreachable!("the follower runs after each of the leader's calls");
    }
    fn sleep(&mut self, _: &AtomicU32, _: u32, _: Rest) {}
    fn wake(&mut self, _: &AtomicU32) {}
    fn ring_doorbell(&mut self) {}
}

fn lead(writer: &mut Writer<'_, Log<'_>, NeverWaits>, memory: &impl Memory, call: &Call, result: i64) -> i64 {
    canonical::enter(memory, call, THREAD, &mut |frame: Frame<'_>| writer.push(frame));
    writer.count_call();
    writer.publish(Urgency::Batched);
    let mut log = |frame: Frame<'_>| writer.push(frame);
    log.words(Head::new(Tag::Leave, 0, call.line, THREAD as usize), &[result as u64]);
    canonical::outputs(memory, call, call, result, &mut log);
    log.frame(Frame::END);
    writer.publish(Urgency::Batched);
    result
}

fn next<'a>(reader: &'a mut Reader<'_, Log<'_>, NeverWaits>) -> Frame<'a> {
    let head = reader.peek().unwrap();
    reader.take(head)
}

fn follow(reader: &mut Reader<'_, Log<'_>, NeverWaits>, memory: &impl Memory, call: &Call) -> i64 {
    canonical::enter(memory, call, THREAD, &mut |own: Frame<'_>| assert!(next(reader) == own));
    reader.agree();
    let (result, mut replay) = (next(reader).word(0).unwrap(), Replay::default());
    loop {
        match next(reader) {
            frame if frame.head == Head::END => return result as i64,
            frame => replay.apply(memory, call, frame).unwrap(),
        }
    }
}

/// `calls` are the leader's, on x86-64, and that of a follower on `ARCH`.
fn measure<const ARCH: usize>(criterion: &mut Criterion, name: &str, calls: [(Number, Arguments); 2], result: i64) {
    let (leader, follower) = (Variant::<X86_64>::new(), Variant::<ARCH>::new());
    let (log, sides) = (Bytes::new(LOG_CAPACITY + 2 * MAX_PAYLOAD), <[Side; 2]>::default());
    let mut writer = Writer::new(Log(&log), NeverWaits, &sides[0], [&sides[1]]);
    let mut reader = Reader::new(Log(&log), NeverWaits, &sides[1], &sides[0]);
    criterion.bench_function(&format!("{name}, {} follower", Arch::ALL[ARCH].name()), |bencher| {
        bencher.iter(|| {
            leader.call(calls[0], |call| lead(&mut writer, &leader, call, result));
            assert_eq!(follower.call(calls[1], |call| follow(&mut reader, &follower, call)), result);
        });
    });
}

const X86_64: usize = Arch::X86_64 as usize;
const AARCH64: usize = Arch::Aarch64 as usize;
const ARM: usize = Arch::Arm as usize;

fn main() {
    let criterion = &mut Criterion::default().configure_from_args();
    measure::<X86_64>(criterion, "getpid", [(numbers::getpid, [0; 6]); 2], THREAD.into());
    measure::<X86_64>(criterion, "read 512 bytes", [(numbers::read, [3, BUFFER, 512, 0, 0, 0]); 2], 512);
    measure::<X86_64>(criterion, "write 4 KB", [(numbers::write, [3, BUFFER, 4096, 0, 0, 0]); 2], 4096);

    // Each architecture makes the call that its libc makes. `statx` itself needs no translation.
    let flags = AT_NO_AUTOMOUNT.canonical() as u64;
    let statx = (numbers::statx, [3, PATH, flags, STATX_BASIC_STATS.canonical() as u64, BUFFER, 0]);
    let stat = (numbers::newfstatat, [3, PATH, BUFFER, 0, 0, 0]);
    measure::<X86_64>(criterion, "statx", [statx; 2], 0);
    measure::<X86_64>(criterion, "stat", [stat; 2], 0);
    measure::<AARCH64>(criterion, "stat", [stat; 2], 0);
    measure::<ARM>(criterion, "stat", [stat, statx], 0);

    let [wait, pwait] = [numbers::epoll_wait, numbers::epoll_pwait].map(|number| (number, [3, BUFFER, 64, 1000, 0, 0]));
    measure::<X86_64>(criterion, "epoll_wait 0 events", [wait; 2], 0);
    measure::<X86_64>(criterion, "epoll_wait 10 events", [wait; 2], 10);
    measure::<AARCH64>(criterion, "epoll_wait 10 events", [wait, pwait], 10);
    measure::<ARM>(criterion, "epoll_wait 10 events", [wait; 2], 10);
    criterion.final_summary();
}
