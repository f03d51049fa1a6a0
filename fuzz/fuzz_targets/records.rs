//! No log makes a follower panic as it parses, abridges and replays the frames of any call.
#![no_main]

use mvx_abi::canonical::Replay;
use mvx_abi::memory::{Fault, Memory};
use mvx_abi::record::{self, Brief};
use mvx_abi::table::TABLE;
use mvx_abi::{Arch, Call};

/// Memory from address 0 on. Writes are only checked.
struct Image<'a>(&'a [u8]);

impl Memory for Image<'_> {
    const ARCH: Arch = Arch::NATIVE;

    fn view(&self, address: u64, length: usize) -> &[u8] {
        let rest = self.0.get(address as usize..).unwrap_or_default();
        &rest[..length.min(rest.len())]
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<(), Fault> {
        self.read(address, data.len()).map(drop)
    }

    fn is_writable(&self, address: u64) -> bool {
        address < self.0.len() as u64
    }
}

libfuzzer_sys::fuzz_target!(|input: (u16, [u8; 6], &[u8], &[u8])| {
    let (line, arguments, memory, log) = input;
    let line = usize::from(line) % TABLE.len();
    let call = Call { line, spec: &TABLE[line], arguments: arguments.map(u64::from) };
    let (mut replay, mut brief) = (Replay::default(), Brief::<46>::EMPTY);
    for frame in record::frames(log) {
        let _ = replay.apply(&Image(memory), &call, frame);
        brief.push(frame, 64);
    }
    assert_eq!(record::frames(brief.as_bytes()).map(|frame| frame.head.size()).sum::<usize>(), brief.as_bytes().len());
});
