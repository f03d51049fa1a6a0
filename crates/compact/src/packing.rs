//! Leaves out the zero bytes of heads and numbers, which are most of a log's small frames.
//!
//! A word becomes a byte with a bit for each of its bytes that is not zero, and then those. Data goes as it is, so
//! that the size of a message says nothing of what the program read or wrote.

use mvx_abi::record::{Frame, Head, MAX_PAYLOAD, Tag};

fn holds_words(head: Head) -> bool {
    matches!(head.tag(), Tag::Enter | Tag::Leave | Tag::Fields | Tag::Lengths) && head.length().is_multiple_of(8)
}

pub fn pack(frame: Frame<'_>, packed: &mut Vec<u8>) {
    pack_word(frame.head.0.to_le_bytes(), packed);
    if holds_words(frame.head) {
        frame.payload.as_chunks().0.iter().for_each(|word| pack_word(*word, packed));
    } else {
        packed.extend_from_slice(frame.payload);
    }
}

fn pack_word(word: [u8; 8], packed: &mut Vec<u8>) {
    packed.push(word.iter().rev().fold(0, |mask, byte| mask << 1 | u8::from(*byte != 0)));
    packed.extend(word.into_iter().filter(|byte| *byte != 0));
}

/// Moves the first frame of `packed` to the end of `log`.
pub fn unpack(packed: &mut &[u8], log: &mut Vec<u8>) -> Option<()> {
    let head = Some(Head(u64::from_le_bytes(unpack_word(packed)?))).filter(|head| head.length() <= MAX_PAYLOAD)?;
    let end = log.len() + head.size();
    log.extend_from_slice(&head.0.to_le_bytes());
    if holds_words(head) {
        while log.len() < end {
            log.extend_from_slice(&unpack_word(packed)?);
        }
    } else {
        log.extend_from_slice(packed.split_off(..head.length())?);
        log.resize(end, 0);
    }
    Some(())
}

fn unpack_word(packed: &mut &[u8]) -> Option<[u8; 8]> {
    let (mut mask, mut word) = (*packed.split_off_first()?, [0; 8]);
    while mask != 0 {
        word[mask.trailing_zeros() as usize] = *packed.split_off_first()?;
        mask &= mask - 1;
    }
    Some(word)
}
