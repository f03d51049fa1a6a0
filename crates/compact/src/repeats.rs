//! Leaves out a long payload that one of the last few has equalled, as when a program writes what it has just read.
//!
//! This costs far less than a digest, but the size of a message then tells what was repeated. So it is only for a link
//! within one host.

use mvx_abi::record::{self, Frame, HEAD_SIZE, Head, MAX_PAYLOAD};

use crate::{BLOCK, Malformed};

const KEPT: usize = 8;
/// After the head of a long frame comes the place of its payload among those kept, or this and the payload.
const NEW: u8 = u8::MAX;

/// Each end of a link has one, and both see the same frames.
#[derive(Default)]
pub struct Repeats {
    kept: [Vec<u8>; KEPT],
    oldest: usize,
}

impl Repeats {
    fn keep(&mut self, payload: &[u8]) {
        payload.clone_into(&mut self.kept[self.oldest]);
        self.oldest = (self.oldest + 1) % KEPT;
    }

    /// `log` is whole frames. A hijacked leader may change them meanwhile, so only a copy is kept.
    pub fn leave_out(&mut self, log: &[u8]) -> Result<Vec<u8>, Malformed> {
        let (mut short, mut taken) = (Vec::with_capacity(log.len()), 0);
        for Frame { head, payload } in record::frames(log).take_while(|frame| frame.payload.len() <= MAX_PAYLOAD) {
            taken += head.size();
            short.extend_from_slice(&head.0.to_le_bytes());
            if payload.len() < BLOCK {
                short.extend_from_slice(payload);
            } else if let Some(place) = self.kept.iter().position(|kept| kept == payload) {
                short.push(place as u8);
            } else {
                short.push(NEW);
                short.extend_from_slice(payload);
                self.keep(&short[short.len() - payload.len()..]);
            }
        }
        if taken == log.len() { Ok(short) } else { Err(Malformed) }
    }

    /// Takes the first frame off `short`.
    pub fn restore<'a, 'b: 'a>(&'a mut self, short: &mut &'b [u8]) -> Option<Frame<'a>> {
        let head = Head(u64::from_le_bytes(short.split_off(..HEAD_SIZE)?.try_into().ok()?));
        let payload = match head.length() {
            length if length < BLOCK => short.split_off(..length)?,
            length => match *short.split_off_first()? {
                NEW => short.split_off(..length).inspect(|payload| self.keep(payload))?,
                place => self.kept.get(usize::from(place)).filter(|kept| kept.len() == length)?,
            },
        };
        (payload.len() <= MAX_PAYLOAD).then_some(Frame { head, payload })
    }
}
