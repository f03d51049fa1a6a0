//! Two writes agree only if masking hides every byte in which they differ, and no text makes a shim panic.
#![no_main]

use std::ops::Range;

use mvx_abi::procfs::AddressFile;
use mvx_state::addresses::{Comparison, Owner, Tail, confirms, mask, may_hold_address, slot_ranges};

struct Memory(Range<u64>);

const LEADER: Memory = Memory(0x1000_0000_0000..0x2000_0000_0000);
const FOLLOWER: Memory = Memory(0x2000_0000_0000..0x4000_0000_0000);

impl Owner for Memory {
    fn owns(&self, address: u64) -> bool {
        self.0.contains(&address)
    }

    fn owns_part_of(&self, range: Range<u64>) -> bool {
        mvx_state::ranges::overlap(&self.0, &range)
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&flags, rest)) = bytes.split_first() else { return };
    let (leaders, own) = rest[..rest.len() & !1].split_at(rest.len() / 2);
    let [is_whole, takes_words, takes_unfinished_words] = [1, 2, 6].map(|bits| flags & bits == bits);
    may_hold_address(leaders, takes_words, &LEADER);
    let name = ["maps", "smaps", "numa_maps", "stat", "auxv", "syscall"][usize::from(flags >> 3) % 6];
    AddressFile::named(name.as_bytes()).map(|file| file.merge(&file.mask(leaders), own));

    let (comparison, mut spans) =
        (Comparison { leaders, own, is_whole, takes_words, takes_unfinished_words }, Vec::new());
    if comparison.explain(&FOLLOWER, |span| spans.push(span)).is_err() {
        return;
    }
    for at in (0..comparison.judged()).filter(|at| leaders[*at] != own[*at]) {
        assert!(spans.iter().any(|span| span.range().contains(&at)), "byte {at} differs, and is in no span");
    }
    Tail::after(leaders, &spans, &spans).push(own);
    slot_ranges(&spans, 0..leaders.len(), 8);
    let mut masked = leaders.to_vec();
    for span in spans.iter().filter(|span| !takes_words && confirms(leaders, **span, &LEADER)) {
        mask(leaders, *span, &mut masked, |input| [input[1]; 32]).expect("an address that is confirmed can be masked");
    }
});
