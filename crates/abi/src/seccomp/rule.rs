//! Rules about a system call, and the classic BPF that seccomp runs for them.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::mem::offset_of;

use super::code::*;
use super::{Data, Instruction};

/// Where in `seccomp_data` a 32-bit word is.
#[derive(Clone, Copy, PartialEq)]
pub struct Word(usize);

pub const ARCH: Word = Word(offset_of!(Data, arch));
pub const NUMBER: Word = Word(offset_of!(Data, number));
pub const CALLER: Word = Word(offset_of!(Data, caller));

/// Its lower half.
pub const fn argument(position: usize) -> Word {
    Word(offset_of!(Data, arguments) + 8 * position)
}

#[derive(Clone, PartialEq)]
pub enum Rule {
    /// A `SECCOMP_RET_` value.
    Verdict(u32),
    If {
        word: Word,
        mask: u32,
        value: u32,
        then: Box<Rule>,
        otherwise: Box<Rule>,
    },
    /// By the call's number: each rule holds from its number up to the next one's.
    ByNumber(Vec<(u32, Rule)>),
}

impl Rule {
    /// `then` if the word, under the mask, has the value.
    pub fn masked(word: Word, (mask, value): (u32, u32), then: Self, otherwise: Self) -> Self {
        Self::If { word, mask, value, then: Box::new(then), otherwise: Box::new(otherwise) }
    }

    pub fn equal(word: Word, value: u32, then: Self, otherwise: Self) -> Self {
        Self::masked(word, (u32::MAX, value), then, otherwise)
    }

    /// As `masked`, for all 64 bits that start at `word`. Two copies of `otherwise` result, so keep it short.
    pub fn wide(word: Word, (mask, value): (u64, u64), then: Self, otherwise: Self) -> Self {
        let low = Self::masked(word, (mask as u32, value as u32), then, otherwise.clone());
        Self::masked(Word(word.0 + 4), ((mask >> 32) as u32, (value >> 32) as u32), low, otherwise)
    }

    /// `rule` must give one answer for all numbers from `end` on.
    pub fn by_number(end: u32, rule: impl Fn(u32) -> Self) -> Self {
        let mut ranges: Vec<_> = (0..=end).map(|number| (number, rule(number))).collect();
        ranges.dedup_by(|next, first| next.1 == first.1);
        Self::ByNumber(ranges)
    }

    pub fn compile(&self) -> Vec<Instruction> {
        match self {
            Self::Verdict(verdict) => vec![Instruction::statement(RET_K, *verdict)],
            Self::If { word, mask, value, then, otherwise } => {
                let masking = (*mask != u32::MAX).then(|| Instruction::statement(ALU | AND, *mask));
                let test = branch(JEQ, *value, then.compile(), otherwise.compile());
                [load(*word)].into_iter().chain(masking).chain(test).collect()
            }
            Self::ByNumber(ranges) => [vec![load(NUMBER)], search(ranges)].concat(),
        }
    }
}

fn load(word: Word) -> Instruction {
    Instruction::statement(LD_ABS, word.0 as u32)
}

/// Every block ends in a verdict, so none needs a jump at its end.
fn branch(test: u16, value: u32, then: Vec<Instruction>, otherwise: Vec<Instruction>) -> Vec<Instruction> {
    let test = Instruction::statement(JMP | test, value);
    let head = match u8::try_from(then.len()) {
        Ok(skipped) => vec![Instruction { if_false: skipped, ..test }],
        Err(_) => vec![Instruction { if_true: 1, ..test }, Instruction::statement(JMP | JA, then.len() as u32)],
    };
    [head, then, otherwise].concat()
}

fn search(ranges: &[(u32, Rule)]) -> Vec<Instruction> {
    match ranges.split_at(ranges.len() / 2) {
        ([], [(_, only), ..]) => only.compile(),
        (lower, upper) => branch(JGE, upper.first().map_or(0, |(start, _)| *start), search(upper), search(lower)),
    }
}
