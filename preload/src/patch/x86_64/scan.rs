//! Looks through code.

use core::arch::x86_64::*;

use iced_x86::{Decoder, DecoderOptions, Instruction};

use crate::patch::library::CODE;
use crate::prelude::*;

pub fn instructions(code: Range<u64>) -> impl Iterator<Item = Instruction> {
    let bytes = CODE.bytes(code.start, (code.end - code.start) as usize);
    Decoder::with_ip(64, bytes, code.start, DecoderOptions::NONE).into_iter()
}

/// Every address in `code` that has `first`, with `second` at this `distance`. All code of every program passes here.
#[allow(unsafe_code)]
#[inline]
pub fn find_pairs(code: &Range<u64>, [first, second]: [u8; 2], distance: usize) -> Vec<u64> {
    const STEP: usize = 64;
    let (bytes, mut found) = (CODE.bytes(code.start, (code.end - code.start) as usize), Vec::new());
    for start in (0..bytes.len()).step_by(STEP) {
        let window = &bytes[start..bytes.len().min(start + STEP + distance)];
        // SAFETY: the loads stay within a window of full length, and every x86-64 has SSE2.
        let may_have_one = window.len() < STEP + distance
            || unsafe {
                let is = |at: usize, value: u8| {
                    _mm_cmpeq_epi8(_mm_loadu_si128(window.as_ptr().add(at).cast()), _mm_set1_epi8(value as i8))
                };
                let [a, b, c, d] = [0, 16, 32, 48].map(|at| _mm_and_si128(is(at, first), is(at + distance, second)));
                _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(a, b), _mm_or_si128(c, d))) != 0
            };
        if may_have_one {
            let pairs = (code.start + start as u64..).zip(window.iter().zip(window.iter().skip(distance)));
            found.extend(pairs.filter(|(_, pair)| *pair == (&first, &second)).map(|(address, _)| address));
        }
    }
    found
}
