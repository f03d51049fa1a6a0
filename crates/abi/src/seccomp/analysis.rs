//! What a filter may do with one call number, whatever the arguments are.

use alloc::vec::Vec;

use super::code::*;
use super::interpreter::{calculate, holds, skips};
use super::{Data, Instruction, verdict};
use crate::Arch;

#[derive(Clone, Copy, Default)]
pub struct Outlook {
    /// False only if no arguments get the call through.
    pub may_allow: bool,
    /// A bit for each 64-bit word of `Data` of which the filter may ask more than whether it is zero.
    inspected: u8,
}

impl Outlook {
    /// Whether the verdict may depend on the caller's address, or on the value of one of these arguments.
    pub fn depends_on(self, arguments: u8) -> bool {
        self.inspected & (arguments << 2 | 2) != 0
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Known(u32),
    /// A half of this 64-bit word of `Data`.
    Word(u32),
    Unknown,
}

/// Follows a valid filter. Jumps only go forwards, so one pass sees every way to an instruction before the instruction.
pub struct Analysis<'a> {
    filter: &'a [Instruction],
    /// The two registers before each instruction that can be reached.
    states: Vec<Option<[Value; 2]>>,
}

impl<'a> Analysis<'a> {
    pub fn new(filter: &'a [Instruction]) -> Self {
        Self { filter, states: alloc::vec![None; filter.len()] }
    }

    pub fn of(&mut self, number: u32) -> Outlook {
        use Value::*;
        let mut outlook = Outlook::default();
        self.reach(0, [Known(0); 2], &mut outlook);
        for (at, instruction @ &Instruction { code, k, .. }) in self.filter.iter().enumerate() {
            let Some([mut a, mut x]) = self.states[at].take() else { continue };
            let operand = if code & X == 0 { Known(k) } else { x };
            let mut ways = [Some(0), None];
            match (code, a, operand) {
                (LD_ABS, ..) if k == 0 => a = Known(number),
                (LD_ABS, ..) if k == 4 => a = Known(Arch::NATIVE.audit()),
                (LD_ABS, ..) => a = Word(k / 8),
                (LD_IMM, ..) => a = Known(k),
                (LDX_IMM, ..) => x = Known(k),
                (LD_LEN, ..) => a = Known(size_of::<Data>() as u32),
                (LD_MEM, ..) => a = Unknown,
                (LDX_MEM | LDX_LEN, ..) => x = Unknown,
                (ST | STX, ..) => inspect([a, x], &mut outlook),
                (TAX, ..) => x = a,
                (TXA, ..) => a = x,
                (RET_K | RET_A, ..) => {
                    let returned = if code == RET_K { Known(k) } else { a };
                    inspect([returned; 2], &mut outlook);
                    outlook.may_allow |= !matches!(returned, Known(known) if !verdict::allows(known));
                    ways = [None; 2];
                }
                (JMP, ..) => ways = [Some(k as usize), None],
                (_, Known(left), Known(right)) if code & CLASS == JMP => {
                    ways = [Some(skips(instruction)[usize::from(!holds(code, left, right))]), None];
                }
                (_, Known(left), Known(right)) => a = calculate(code, left, right).map_or(Unknown, Known),
                _ if code & CLASS == JMP => {
                    if code & OPERATION != JEQ || operand != Known(0) {
                        inspect([a, operand], &mut outlook);
                    }
                    ways = skips(instruction).map(Some);
                }
                _ => (a, ()) = (Unknown, inspect([a, operand], &mut outlook)),
            }
            ways.into_iter().flatten().for_each(|skipped| self.reach(at + 1 + skipped, [a, x], &mut outlook));
        }
        outlook
    }

    fn reach(&mut self, at: usize, registers: [Value; 2], outlook: &mut Outlook) {
        let Some(state) = self.states.get_mut(at) else { return };
        // Most meetings of ways are at an instruction that uses neither register.
        let is_used = !matches!(self.filter[at].code, RET_K);
        for (known, new) in state.get_or_insert(registers).iter_mut().zip(registers).filter(|(old, new)| **old != *new)
        {
            if is_used {
                inspect([*known, new], outlook);
            }
            *known = Value::Unknown;
        }
    }
}

/// The analysis loses track of these, so anything may be asked of them.
fn inspect(values: [Value; 2], outlook: &mut Outlook) {
    for value in values {
        if let Value::Word(word) = value {
            outlook.inspected |= 1 << (word % 8);
        }
    }
}
