//! Whatever a hijacked leader logs, a follower neither panics nor writes beyond the room that it gave.

use mvx_abi::Call;
use mvx_abi::canonical::Replay;
use mvx_abi::memory::Memory;
use mvx_abi::record::{Frame, Head, Tag};
use mvx_abi::table::kinds::{Count, Element, Kind, Shape};
use mvx_abi::table::{TABLE, positions};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::fake::{Arm, Arm64, Fake, I386, X86};
use crate::frames::tag;

const ROOM: usize = 16;

/// The call of `line`, with a buffer of just the right size for each output.
fn with_rooms<const A: usize>(memory: &Fake<A>, line: usize) -> Call {
    let (spec, arch, mut arguments) = (&TABLE[line], Fake::<A>::ARCH, [0; 6]);
    let room = || (memory.room(ROOM), ROOM);
    for position in positions(spec.written) {
        // A length that an earlier argument has set up.
        if arguments[position] != 0 {
            continue;
        }
        let mut set = |at: usize, value: usize, count: usize| {
            arguments[at] = value as u64;
            count
        };
        let address = match spec.arguments[position].kind() {
            Kind::Out(shape) | Kind::Update(_, shape) | Kind::Remainder(shape) => {
                let Shape { element, count } = shape;
                let count = match count {
                    Count::Fixed(count) => count,
                    Count::Given(at) | Count::Returned(at) | Count::StatedUpTo(at) => set(at, ROOM, ROOM),
                    Count::AfterWord(at) | Count::ReturnedAfterWord(at) => set(at, ROOM, ROOM + arch.word()),
                    Count::Pointed(at) => set(at, memory.map((ROOM as u32).to_le_bytes().into(), true) as usize, ROOM),
                    Count::BitsFor(at) => set(at, 8 * ROOM, ROOM),
                    Count::NodesFor(at) => set(at, 8 * ROOM + 1, ROOM),
                    Count::Stated(..) => panic!("a leader could raise that room"),
                    Count::Encoded(at) => set(at, ROOM << 16, ROOM),
                    Count::PagesOf(at) => set(at, 4096 * ROOM, ROOM),
                };
                memory.room(match element {
                    Element::Plain(size) => count * size,
                    Element::Fields(layout) => count * layout.size(arch),
                })
            }
            Kind::Scatter(at) => memory.iovec((0..set(at, 2, 2)).map(|_| room())),
            Kind::Send(count) | Kind::Receive(count) => {
                let segments = count.map_or(1, |at| set(at, 1, 1));
                memory.message(room(), (memory.iovec([room()]), segments), (memory.room(4 * ROOM), 4 * ROOM))
            }
            Kind::OutThrough(layout) => {
                let fields = [(layout.fields[0].name(), room().0), (layout.fields[1].name(), ROOM as u64)];
                memory.map(memory.lay_out(layout, &fields), true)
            }
            Kind::InPlace(exchange) => {
                let mut head = vec![0; exchange.size()];
                exchange.head.fields.iter().for_each(|field| head[field.offset(arch)] = 2);
                let list = vec![0; exchange.room.of(&head)];
                memory.map([head, list].concat(), true)
            }
            kind => panic!("{kind:?} needs a buffer here"),
        };
        arguments[position] = address;
    }
    Call { line, spec, arguments }
}

/// The calls for which `frames`, as one record, lead to a write outside the buffers.
fn overrun<const A: usize>(new: fn(u32) -> Fake<A>, frames: &[(Head, Vec<u8>)]) -> Vec<&'static str> {
    let strays = |line: &usize| {
        let (memory, mut replay) = (new(0), Replay::default());
        let call = with_rooms(&memory, *line);
        for (head, payload) in frames {
            let _ = replay.apply(&memory, &call, Frame::new(*head, payload));
        }
        memory.strayed.get()
    };
    (0..TABLE.len()).filter(|line| TABLE[*line].written != 0).filter(strays).map(|line| TABLE[line].name).collect()
}

fn overrun_anywhere(frames: &[(Head, Vec<u8>)]) -> Vec<&'static str> {
    [overrun(X86::new, frames), overrun(Arm64::new, frames), overrun(Arm::new, frames), overrun(I386::new, frames)]
        .concat()
}

fn frame() -> impl Strategy<Value = (Head, Vec<u8>)> {
    let tag = prop_oneof![Just(Tag::Bytes), Just(Tag::Fields), Just(Tag::Address), Just(Tag::Control), tag()];
    let index = prop_oneof![4 => Just(0), 1 => Just(1), 1 => 0..1024usize];
    let offset = prop_oneof![Just(0), 0..3 * ROOM, 0..1usize << 31];
    let length = prop_oneof![0..2 * ROOM, (0..40usize).prop_map(|words| 8 * words)];
    let head = (tag, 0..8usize, index, offset).prop_map(|(tag, at, index, offset)| Head::new(tag, at, index, offset));
    (head, length.prop_flat_map(|length| vec(any::<u8>(), length)))
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn arbitrary_frames_stay_within_the_buffers(frames in vec(frame(), 1..12)) {
        prop_assert_eq!(overrun_anywhere(&frames), [""; 0]);
    }
}

/// Some calls report a length in the place where the caller gave its room.
#[test]
fn a_reported_length_does_not_widen_the_room() {
    let (large, mut names) = (4 * ROOM as u64, Vec::new());
    for length_at in 0..6 {
        let int = (Head::new(Tag::Bytes, length_at, 0, 0), (large as u32).to_le_bytes().to_vec());
        let words = (Head::new(Tag::Fields, length_at, 0, 0), large.to_le_bytes().repeat(3));
        for (length, tag) in [(&int, Tag::Bytes), (&words, Tag::Bytes), (&words, Tag::Address)] {
            for data_at in 0..6 {
                let frames = [length.clone(), (Head::new(tag, data_at, 0, 0), vec![0; large as usize])];
                names.extend(overrun_anywhere(&frames));
            }
        }
    }
    names.sort_unstable();
    names.dedup();
    assert_eq!(names, [""; 0]);
}
