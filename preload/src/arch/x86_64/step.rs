//! Single steps of the program, by the trap flag.

use super::{Context, Interrupted};
use crate::arch::uaccess::get_user;

const TRAP_FLAG: u64 = 0x100;
const PUSHF: u8 = 0x9c;

impl Context {
    /// Asks for a `SIGTRAP` after the next instruction, unless the program uses the flag itself or would see it.
    pub fn single_step(&mut self) -> bool {
        // It may have a prefix.
        let is_seen = get_user::<[u8; 2]>(self.registers.rip)
            .ok()
            .is_none_or(|code| matches!(code, [PUSHF, _] | [0x66 | 0x40..=0x4f, PUSHF]));
        let steps = self.exact != 0 && self.registers.flags & TRAP_FLAG == 0 && !is_seen;
        self.registers.flags |= if steps { TRAP_FLAG } else { 0 };
        steps
    }
}

impl Interrupted {
    pub fn end_single_step(&mut self) {
        self.registers.flags &= !TRAP_FLAG;
    }
}
