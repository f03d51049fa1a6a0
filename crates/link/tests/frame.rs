//! The frame decoder's limits, and seeded properties of it.

use fastrand::Rng;
use mvx_link::{FrameError, MAX_FRAME, decode_frame, encode_frame};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Message {
    Nothing,
    Text(String),
    Numbers(Vec<i64>),
    Record { flag: Option<bool>, bytes: Vec<u8> },
}

fn message(random: &mut Rng) -> Message {
    let items = 0..random.usize(..40);
    match random.u8(..4) {
        0 => Message::Nothing,
        1 => Message::Text(items.map(|_| random.char(..)).collect()),
        2 => Message::Numbers(items.map(|_| random.i64(..) >> random.u8(..64)).collect()),
        _ => Message::Record {
            flag: random.bool().then(|| random.bool()),
            bytes: items.map(|_| random.u8(..)).collect(),
        },
    }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::new();
    encode_frame(message, &mut frame).unwrap();
    frame
}

#[test]
fn a_frame_decodes_once_complete_whatever_follows() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2000 {
        let sent = message(&mut random);
        let mut bytes = encode(&sent);
        let size = bytes.len();
        assert_eq!(decode_frame::<Message>(&bytes[..random.usize(..size)]), Ok(None));
        bytes.extend((0..random.usize(..8)).map(|_| random.u8(..)));
        assert_eq!(decode_frame(&bytes), Ok(Some((sent, size))));
    }
}

#[test]
fn a_damaged_frame_is_judged_by_its_prefix() {
    let mut random = Rng::with_seed(2);
    let mut verdicts = [0; 4];
    for _ in 0..20_000 {
        let mut bytes = encode(&message(&mut random));
        for _ in 0..random.usize(1..4) {
            let position = random.usize(..bytes.len());
            bytes[position] = random.u8(..);
        }
        let claimed = u32::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
        let verdict = match decode_frame::<Message>(&bytes) {
            Ok(Some((_, size))) if size == 4 + claimed && size <= bytes.len() => 0,
            Ok(None) if claimed <= MAX_FRAME && 4 + claimed > bytes.len() => 1,
            Err(FrameError::Oversized(size)) if size == claimed && size > MAX_FRAME => 2,
            Err(FrameError::Malformed(_)) if 4 + claimed <= bytes.len() => 3,
            other => panic!("{other:?} from {bytes:?}"),
        };
        verdicts[verdict] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 100), "{verdicts:?}");
}

#[test]
fn the_prefix_alone_shows_an_oversized_frame() {
    let limit = MAX_FRAME as u32;
    assert_eq!(decode_frame::<u8>(&limit.to_le_bytes()), Ok(None));
    assert_eq!(decode_frame::<u8>(&(limit + 1).to_le_bytes()), Err(FrameError::Oversized(MAX_FRAME + 1)));
}

#[test]
fn a_huge_length_inside_a_frame_is_not_allocated() {
    let frame = encode(&(1u64 << 60));
    assert!(matches!(decode_frame::<String>(&frame), Err(FrameError::Malformed(_))));
    assert!(matches!(decode_frame::<Vec<u64>>(&frame), Err(FrameError::Malformed(_))));
}

#[test]
fn small_numbers_may_decode_to_more_than_a_frame() {
    let numbers = vec![1u64; MAX_FRAME / 8 + 1];
    assert!(decode_frame::<Vec<u64>>(&encode(&numbers)).unwrap().unwrap().0 == numbers);
}

#[test]
fn the_encoding_is_stable_and_exact() {
    assert_eq!(encode(&(300u32, "hi")), b"\x06\0\0\0\xfb\x2c\x01\x02hi");
    assert!(matches!(decode_frame::<u32>(&encode(&(300u32, "hi"))), Err(FrameError::Malformed(_))));
}
