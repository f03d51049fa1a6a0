//! Frames, to bytes and back.

use mvx_abi::record::{Frame, Head, MAX_PAYLOAD, Sink, Tag, frames};
use proptest::collection::vec;
use proptest::prelude::*;

pub fn tag() -> impl Strategy<Value = Tag> {
    (0..=Tag::Invalid as u64).prop_map(|number| Head(number).tag())
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn frames_round_trip(
        given in vec((tag(), 0..6usize, 0..1024usize, 0..1usize << 31, vec(any::<u8>(), 0..40)), 0..6),
    ) {
        let mut log = Vec::new();
        for (tag, argument, index, offset, payload) in &given {
            let (frame, start) = (Frame::new(Head::new(*tag, *argument, *index, *offset), payload), log.len());
            log.resize(start + frame.head.size(), 0xee);
            prop_assert!(frame.write(&mut log[start + 1..]).is_none());
            frame.write(&mut log[start..]).unwrap();
            prop_assert!(Frame::parse(&log[start..log.len() - 1]).is_none());
        }
        let parts =
            |Frame { head, payload }| (head.tag(), head.argument(), head.index(), head.offset(), payload.to_vec());
        prop_assert_eq!(frames(&log).map(parts).collect::<Vec<_>>(), given);
    }

    #[test]
    fn long_data_is_split_without_a_gap(start in 0..1000usize, pieces in 0..4usize, extra in 0..3usize) {
        let data: Vec<u8> = (0..(pieces * MAX_PAYLOAD + extra).saturating_sub(1)).map(|at| (at % 251) as u8).collect();
        let mut joined = Vec::new();
        let mut sink = |frame: Frame<'_>| {
            assert_eq!(frame.head.offset(), start + joined.len());
            assert!((1..=MAX_PAYLOAD).contains(&frame.head.length()));
            joined.extend_from_slice(frame.payload);
        };
        sink.data(Head::new(Tag::Bytes, 1, 0, start), &data);
        prop_assert_eq!(joined, data);
    }
}
