//! Finding addresses by the difference, on random writes.

use std::ops::Range;

use mvx_abi::relaxation::{Form, Span};
use mvx_state::addresses::{Comparison, Owner, Tail, confirms, mask, may_hold_address, slot_ranges};
use mvx_state::ranges::overlap;

struct Memory(Range<u64>);

const LEADER: Memory = Memory(0x1234_0000_0000..0x1234_1000_0000);
const FOLLOWER: Memory = Memory(0x2f71_0000_0000..0x2f71_1000_0000);

impl Owner for Memory {
    fn owns(&self, address: u64) -> bool {
        self.0.contains(&address)
    }

    fn owns_part_of(&self, range: Range<u64>) -> bool {
        overlap(&self.0, &range)
    }
}

/// The same write in both variants, and how many addresses it holds.
fn write(random: &mut fastrand::Rng, takes_words: bool) -> ([Vec<u8>; 2], usize) {
    let (mut both, count) = ([Vec::new(), Vec::new()], random.usize(1..8));
    for _ in 0..count {
        let (offset, form) = (random.u64(..0x1000_0000), random.usize(..3 + usize::from(takes_words)));
        let text: Vec<u8> = (0..random.usize(..20)).map(|_| random.alphanumeric() as u8).collect();
        for (bytes, memory) in both.iter_mut().zip([LEADER, FOLLOWER]) {
            let address = memory.0.start + offset;
            let forms =
                [format!("{address:x}"), format!("{address:016X}"), format!("{address}")].map(String::into_bytes);
            bytes.extend(text.iter().chain(forms.get(form).unwrap_or(&address.to_le_bytes().to_vec())).chain(b" "));
        }
    }
    (both, count)
}

/// The spans on which both variants agree.
fn settle([leaders, own]: [&[u8]; 2], takes_words: bool) -> Option<Vec<Span>> {
    let comparison = Comparison { leaders, own, is_whole: true, takes_words, takes_unfinished_words: false };
    let mut spans = Vec::new();
    comparison.explain(&FOLLOWER, |span| spans.push(span)).ok()?;
    spans.iter().all(|span| confirms(leaders, *span, &LEADER)).then_some(spans)
}

fn hash(input: &[u8]) -> [u8; 32] {
    let mut bytes = [0; 32];
    fastrand::Rng::with_seed(u64::from_le_bytes(input.try_into().unwrap()).wrapping_mul(0x9e37_79b9)).fill(&mut bytes);
    bytes
}

#[test]
fn addresses_are_found_and_any_other_difference_is_not() {
    let mut random = fastrand::Rng::with_seed(1);
    for takes_words in (0..2000).map(|round| round % 2 == 0) {
        let ([leaders, mut own], count) = write(&mut random, takes_words);
        let spans = settle([&leaders, &own], takes_words).expect("only addresses differ");
        assert_eq!(spans.len(), count);
        let at = random.usize(..own.len());
        own[at] ^= 0x40;
        assert!(settle([&leaders, &own], takes_words).is_none() || spans.iter().any(|span| span.range().contains(&at)));
    }
}

#[test]
fn a_pointer_is_no_text_and_a_variant_cannot_print_anothers_address() {
    let [leaders, own] = [LEADER, FOLLOWER].map(|memory| memory.0.start.to_le_bytes());
    assert!(settle([&leaders, &own], true).is_some() && settle([&leaders, &own], false).is_none());
    let [first, second] = [0, 8].map(|offset| format!("{:x} ", FOLLOWER.0.start + offset));
    assert!(settle([first.as_bytes(), second.as_bytes()], true).is_none());
}

#[test]
fn an_address_in_two_writes_gets_the_pseudonym_of_a_whole_one() {
    let lines = [LEADER, FOLLOWER].map(|memory| format!("at 0x{:x}.", memory.0.start + 0xabc_def0).into_bytes());
    let masked = |bytes: [&[u8]; 2]| {
        let (spans, mut masked) = (settle(bytes, false).unwrap(), bytes[0].to_vec());
        spans.iter().for_each(|span| mask(bytes[0], *span, &mut masked, hash).unwrap());
        (masked, bytes.map(|bytes| Tail::after(bytes, &spans, &spans)))
    };
    let (whole, [tail, _]) = masked([&lines[0], &lines[1]]);
    assert!(!lines.contains(&whole) && !tail.is_open());
    for cut in 6..17 {
        let (first, tails) = masked([&lines[0][..cut], &lines[1][..cut]]);
        assert!(tails[0].is_open() && tails[1].is_unverified());
        let rests = [0, 1].map(|variant| [tails[variant].bytes(), &lines[variant][cut..]].concat());
        let (second, _) = masked([&rests[0], &rests[1]]);
        assert_eq!([&first, &second[tails[0].bytes().len()..]].concat(), whole);
    }
}

#[test]
fn slots_cover_every_span_once_and_hold_a_mark() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let data = random.usize(..15)..random.usize(23..100);
        let span =
            |_| Span { start: random.u32(..100), length: random.u16(1..16), form: Form::Word as u8, is_unfinished: 0 };
        let mut spans = Vec::from_iter((0..6).map(span));
        spans.sort();
        let ranges = slot_ranges(&spans, data.clone(), 8).unwrap();
        assert!(ranges.iter().all(|it| (8..16).contains(&it.len()) && data.start <= it.start && it.end <= data.end));
        for at in spans.iter().flat_map(Span::range).filter(|at| data.contains(at)) {
            assert_eq!(ranges.iter().filter(|range| range.contains(&at)).count(), 1);
        }
    }
}

#[test]
fn an_address_is_guessed_at_any_offset_and_plain_data_is_not() {
    let address = LEADER.0.start + 0x40;
    for offset in 0..300 {
        let at = |bytes: &[u8]| [&vec![b' '; offset], bytes].concat();
        let forms =
            [format!("{address:#x}").into_bytes(), address.to_string().into_bytes(), address.to_le_bytes().into()];
        assert!(forms.iter().all(|form| may_hold_address(&at(form), true, &LEADER)));
        assert!(!may_hold_address(&at(b"1798000000000 GET /index.html 200 4096\0\0\0"), true, &LEADER));
    }
}

#[test]
fn a_cut_address_is_hexadecimal_if_a_letter_comes_before_its_last_digit() {
    let [leader, follower] = [0x55f6_0000_0000, 0x55f1_0000_0000].map(|start| Memory(start..start + 0x1000));
    /// Its libraries have decimal addresses that start with 1.
    struct WithLibraries(Memory);
    impl Owner for WithLibraries {
        fn owns(&self, address: u64) -> bool {
            self.owns_part_of(address..address + 1)
        }

        fn owns_part_of(&self, range: Range<u64>) -> bool {
            self.0.owns_part_of(range.clone()) || Memory(0x7f00_0000_0000..0x7f00_0000_1000).owns_part_of(range)
        }
    }
    let comparison = Comparison {
        leaders: b"<55f6",
        own: b"<55f1",
        is_whole: true,
        takes_words: false,
        takes_unfinished_words: false,
    };
    let mut spans = Vec::new();
    comparison.explain(&WithLibraries(follower), |span| spans.push(span)).unwrap();
    assert!(matches!(spans[..], [span] if confirms(comparison.leaders, span, &leader)));
}
