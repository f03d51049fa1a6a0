//! Checks and runs a filter, by the rules of the kernel's `seccomp_check_filter` and `bpf_check_classic`.

use alloc::vec;

use super::code::*;
use super::{Data, Instruction, MAX_INSTRUCTIONS, verdict};

const MEMORY_WORDS: u32 = 16;
const DATA_SIZE: u32 = size_of::<Data>() as u32;

/// Whether the kernel would take it.
pub fn is_valid(filter: &[Instruction]) -> bool {
    let is_allowed = |(at, &Instruction { code, if_true, if_false, k }): (usize, &Instruction)| {
        let ahead = (filter.len() - at - 1) as u32;
        match (code, code & !OPERATION & !X, code & OPERATION) {
            (LD_IMM | LDX_IMM | LD_LEN | LDX_LEN | TAX | TXA | RET_K | RET_A, ..) => true,
            (LD_ABS, ..) => k < DATA_SIZE && k % 4 == 0,
            (LD_MEM | LDX_MEM | ST | STX, ..) => k < MEMORY_WORDS,
            (_, ALU, ADD | SUB | MUL | OR | AND | XOR) => true,
            (_, ALU, DIV) => code & X != 0 || k != 0,
            (_, ALU, LSH | RSH) => code & X != 0 || k < 32,
            (_, ALU, NEG) => code & X == 0,
            (JMP, ..) => k < ahead,
            (_, JMP, JEQ | JGT | JGE | JSET) => u32::from(if_true.max(if_false)) < ahead,
            _ => false,
        }
    };
    filter.len() <= MAX_INSTRUCTIONS
        && filter.last().is_some_and(|last| matches!(last.code, RET_K | RET_A))
        && filter.iter().enumerate().all(is_allowed)
        && stores_before_loading(filter)
}

/// For a filter whose jumps stay inside it.
fn stores_before_loading(filter: &[Instruction]) -> bool {
    let (mut stored_at, mut stored) = (vec![u16::MAX; filter.len()], 0);
    for (at, instruction) in filter.iter().enumerate() {
        stored &= stored_at[at];
        match instruction.code {
            ST | STX => stored |= 1 << instruction.k,
            LD_MEM | LDX_MEM if stored >> instruction.k & 1 == 0 => return false,
            code if code & CLASS == JMP => {
                skips(instruction).into_iter().for_each(|skipped| stored_at[at + 1 + skipped] &= stored);
                stored = u16::MAX;
            }
            _ => {}
        }
    }
    true
}

/// How many instructions a jump skips if its test holds, and if not.
pub(super) fn skips(jump: &Instruction) -> [usize; 2] {
    if jump.code & OPERATION == JA { [jump.k as usize; 2] } else { [jump.if_true, jump.if_false].map(usize::from) }
}

pub(super) fn holds(code: u16, left: u32, right: u32) -> bool {
    match code & OPERATION {
        JEQ => left == right,
        JGT => left > right,
        JGE => left >= right,
        _ => left & right != 0,
    }
}

/// `None` for a division by zero, at which the filter returns 0.
pub(super) fn calculate(code: u16, left: u32, right: u32) -> Option<u32> {
    Some(match code & OPERATION {
        ADD => left.wrapping_add(right),
        SUB => left.wrapping_sub(right),
        MUL => left.wrapping_mul(right),
        DIV => left.checked_div(right)?,
        OR => left | right,
        AND => left & right,
        LSH => left.wrapping_shl(right),
        RSH => left.wrapping_shr(right),
        NEG => left.wrapping_neg(),
        _ => left ^ right,
    })
}

/// The verdict of a filter that `is_valid`.
pub fn run(filter: &[Instruction], data: &Data) -> u32 {
    let words: &[u32; 16] = bytemuck::cast_ref(data);
    let (mut at, mut a, mut x, mut memory) = (0, 0, 0, [0; MEMORY_WORDS as usize]);
    while let Some(instruction @ &Instruction { code, k, .. }) = filter.get(at) {
        let (operand, slot) = (if code & X == 0 { k } else { x }, (k % MEMORY_WORDS) as usize);
        at += 1;
        match code {
            LD_ABS => a = words[k as usize / 4 % words.len()],
            LD_IMM => a = k,
            LDX_IMM => x = k,
            LD_LEN => a = DATA_SIZE,
            LDX_LEN => x = DATA_SIZE,
            LD_MEM => a = memory[slot],
            LDX_MEM => x = memory[slot],
            ST => memory[slot] = a,
            STX => memory[slot] = x,
            TAX => x = a,
            TXA => a = x,
            RET_K => return k,
            RET_A => return a,
            _ if code & CLASS == JMP => at += skips(instruction)[usize::from(!holds(code, a, operand))],
            _ => match calculate(code, a, operand) {
                Some(result) => a = result,
                None => return 0,
            },
        }
    }
    verdict::KILL_PROCESS
}
