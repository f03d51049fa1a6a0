//! An `Enter` record holds all that the kernel reads, and nothing else.

use mvx_abi::canonical::{BAD_POINTER, stage};
use mvx_abi::generated::numbers;
use mvx_abi::record::{Head, Tag};
use mvx_abi::table::positions;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::fake::{Fake, Record, UNMAPPED, X86, each_arch};
use crate::requests::{Request, bytes, request};

fn record<const A: usize>(memory: Fake<A>, request: &Request) -> Record {
    memory.enter(&memory.make(request))
}

fn gives<const A: usize>(memory: Fake<A>, request: &Request, expected: &Record) {
    assert_eq!(&record(memory, request), expected, "architecture {A}");
}

fn faults(record: &Record) -> Vec<usize> {
    record.iter().filter(|(head, _)| head.tag() == Tag::Fault).map(|(head, _)| head.argument()).collect()
}

fn changes_show<const A: usize>(memory: Fake<A>, request: &Request, changes: &[(Index, u8)]) {
    let call = memory.make(request);
    let (before, meaningful) = (memory.enter(&call), memory.meaningful.take());
    let ends = [(meaningful[0], 1), (meaningful[meaningful.len() - 1], 1)];
    for (address, bits) in changes.iter().map(|(index, bits)| (*index.get(&meaningful), *bits)).chain(ends) {
        memory.flip(address, bits);
        assert!(memory.enter(&call) != before, "{}: the byte at {address:#x} is not compared", call.spec.name);
        memory.flip(address, bits);
    }
}

fn staging_keeps<const A: usize>(memory: Fake<A>, request: &Request) {
    let call = memory.make(request);
    let (before, staged) = (memory.enter(&call), stage(&memory, &mut &memory, &call));
    // As another thread of the program might.
    for address in memory.meaningful.take() {
        memory.flip(address, 0xff);
    }
    assert_eq!(memory.enter(&staged), before);
    assert!(!memory.strayed.get());
}

fn bad_pointers_fault<const A: usize>(memory: Fake<A>, request: &Request) {
    let call = memory.make(request);
    for position in positions(call.spec.pointers).filter(|at| call.arguments[*at] != 0) {
        for pointer in [UNMAPPED, u64::MAX] {
            let mut bad = call;
            bad.arguments[position] = pointer;
            let record = memory.enter(&bad);
            assert_eq!(faults(&record), [position]);
            assert_eq!(record.last().unwrap().0, Head::END);
            let staged = stage(&memory, &mut &memory, &bad);
            assert!([pointer, BAD_POINTER].contains(&staged.arguments[position]));
            assert_eq!(memory.enter(&staged), record);
        }
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn equal_calls_give_equal_records(request in request(), seeds: [u32; 2]) {
        let first = record(X86::new(seeds[0]), &request);
        prop_assert!(faults(&first).is_empty());
        each_arch!(gives(seeds[1], &request, &first));
    }

    #[test]
    fn a_changed_byte_shows(request in request(), seed: u32, changes in vec((any::<Index>(), 1..=255u8), 6)) {
        each_arch!(changes_show(seed, &request, &changes));
    }

    #[test]
    fn staging_keeps_the_record(request in request(), seed: u32) {
        each_arch!(staging_keeps(seed, &request));
    }

    #[test]
    fn a_bad_pointer_gives_a_fault_frame(request in request(), seed: u32) {
        each_arch!(bad_pointers_fault(seed, &request));
    }

    #[test]
    fn the_bytes_before_a_fault_are_recorded(data in bytes(), seed: u32) {
        let memory = X86::new(seed);
        let (short, length) = (memory.map(data.clone(), false), data.len() + 1);
        let write = memory.call(numbers::write, &[1, short, length as u64]);
        let writev = memory.call(numbers::writev, &[1, memory.iovec([(short, length)]), 1]);
        for record in [memory.enter(&write), memory.enter(&writev)] {
            prop_assert_eq!(faults(&record), [1]);
            prop_assert!(record.iter().any(|(head, payload)| head.tag() == Tag::Bytes && *payload == data));
        }
    }

    #[test]
    fn moving_a_boundary_changes_the_record(text in "[a-z]{2,20}", at: Index) {
        let (head, tail) = text.split_at(1 + at.index(text.len() - 1));
        let exec = |words: [&str; 2]| record(X86::new(0), &Request::Exec("a".into(), words.map(String::from).into()));
        prop_assert_ne!(exec([head, tail]), exec([&text, ""]));
        let gather = |parts: [&str; 2]| record(X86::new(0), &Request::Gather(parts.map(Vec::from).into()));
        prop_assert_ne!(gather([head, tail]), gather([&text, ""]));
    }
}
