//! Finds the calls in code that mixes two instruction sets with data, and has no symbols to tell them apart.
//!
//! The bytes of `svc 0` are a call if they start an instruction, if the call's number is put in `r7` shortly before,
//! and if no load nearby takes them for its literal.

const THUMB_CALL: u16 = 0xdf00;
const ARM_CALL: u32 = 0xef00_0000;
/// How many halfwords or words before a call its number may be set. The fewer, the less a table looks like code.
const NUMBER_REACH: usize = 12;
/// How many bytes a load may be from its literal.
const LITERAL_REACH: usize = 4096 + 8;

/// Offsets into the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    Thumb(usize),
    Arm(usize),
}

/// Code that starts on a multiple of four.
#[derive(Clone, Copy)]
pub struct Code<'a>(pub &'a [u16]);

/// Whether a Thumb instruction that starts with `half` has a second halfword.
pub fn is_wide(half: u16) -> bool {
    half >= 0xe800
}

impl Code<'_> {
    pub fn calls(self) -> impl Iterator<Item = Site> {
        // The two patterns differ in these bits only.
        let candidates = self.0.iter().enumerate().filter(|(_, half)| **half | 0x3000 == 0xff00);
        candidates.filter_map(move |(index, _)| self.thumb_call(2 * index).or_else(|| self.arm_call(4 * (index / 2))))
    }

    /// Zero outside the code.
    fn half(self, at: usize) -> u16 {
        self.0.get(at / 2).copied().unwrap_or(0)
    }

    fn word(self, at: usize) -> u32 {
        u32::from(self.half(at)) | u32::from(self.half(at.wrapping_add(2))) << 16
    }

    fn thumb_call(self, at: usize) -> Option<Site> {
        if self.half(at) != THUMB_CALL || !self.starts_thumb_instruction(at) {
            return None;
        }
        let distance = (0..NUMBER_REACH).find(|back| self.ends_thumb_number(at.wrapping_sub(2 * back)))?;
        // A word of a pool can look like a load, so the usual pair of instructions is not put to that test.
        (distance == 0 || !self.is_literal(at)).then_some(Site::Thumb(at))
    }

    fn arm_call(self, at: usize) -> Option<Site> {
        if self.word(at) != ARM_CALL {
            return None;
        }
        let distance = (1..=NUMBER_REACH).find(|back| sets_arm_number(self.word(at.wrapping_sub(4 * back))))?;
        (distance == 1 || !self.is_literal(at)).then_some(Site::Arm(at))
    }

    /// A halfword that cannot start a wide instruction ends one of either size, and wide ones follow it in pairs.
    fn starts_thumb_instruction(self, at: usize) -> bool {
        self.0[..at / 2].iter().rev().take_while(|half| is_wide(**half)).count().is_multiple_of(2)
    }

    /// Whether the Thumb instruction that ends at `end` moves or loads something into `r7`.
    fn ends_thumb_number(self, end: usize) -> bool {
        let (first, last) = (self.half(end.wrapping_sub(4)), self.half(end.wrapping_sub(2)));
        let is_narrow = [0x27, 0x4f].contains(&(last >> 8)) || last & 0xff87 == 0x4607;
        let is_move = (first & 0xfbef == 0xf04f || first & 0xfbf0 == 0xf240) && last & 0x8f00 == 0x0700;
        is_narrow || is_move || first & 0xff70 == 0xf850 && last >> 12 == 7
    }

    fn is_literal(self, at: usize) -> bool {
        let covers = |(start, size): (usize, usize)| at.wrapping_sub(start) < size;
        let mut nearby = (at.saturating_sub(LITERAL_REACH)..(at + LITERAL_REACH).min(2 * self.0.len())).step_by(2);
        nearby.any(|load| {
            self.thumb_literal(load).is_some_and(covers) && self.starts_thumb_instruction(load)
                || load.is_multiple_of(4) && self.arm_literal(load).is_some_and(covers)
        })
    }

    /// The offset and size of what the Thumb instruction at `at` reads relative to itself.
    fn thumb_literal(self, at: usize) -> Option<(usize, usize)> {
        let (first, second) = (usize::from(self.half(at)), usize::from(self.half(at + 2)));
        let (distance, size) = match first {
            // `ldr`; and `adr`, with which a compiler loads a pair of words.
            0x4800..0x5000 => (4 * (first & 0xff), 4),
            0xa000..0xa800 => (4 * (first & 0xff), 8),
            // `ldr.w` of any width, `ldrd` and `vldr`.
            _ if first & 0xfe1f == 0xf81f => (second & 0xfff, 4),
            _ if first & 0xff7f == 0xe95f => (4 * (second & 0xff), 8),
            _ if first & 0xff3f == 0xed1f => (4 * (second & 0xff), 4 << (second >> 8 & 1)),
            _ => return None,
        };
        let is_ahead = !is_wide(first as u16) || first & 0x80 != 0;
        Some((away((at + 4) & !3, is_ahead, distance), size))
    }

    fn arm_literal(self, at: usize) -> Option<(usize, usize)> {
        let word = self.word(at) as usize;
        let (distance, size) = match word {
            // `ldr` and `vldr`.
            _ if word & 0x0f3f_0000 == 0x051f_0000 => (word & 0xfff, 4),
            _ if word & 0x0f3f_0e00 == 0x0d1f_0a00 => (4 * (word & 0xff), 4 << (word >> 8 & 1)),
            _ => return None,
        };
        Some((away(at + 8, word & 1 << 23 != 0, distance), size))
    }
}

fn away(from: usize, is_ahead: bool, distance: usize) -> usize {
    if is_ahead { from + distance } else { from.wrapping_sub(distance) }
}

/// Whether the ARM instruction is a `mov`, `movw` or `ldr` into `r7`.
fn sets_arm_number(word: u32) -> bool {
    word & 0xfdef_f000 == 0xe1a0_7000 || word & 0xfff0_f000 == 0xe300_7000 || word & 0xfe50_f000 == 0xe410_7000
}
