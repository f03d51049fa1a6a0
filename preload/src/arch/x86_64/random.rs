//! `rdrand` and `rdseed`, which cannot be made to fault. The shim turns them into `ud1`, which has the same operands.

use linux_raw_sys::general::SIGILL;

use super::context::Context;
use crate::arch::signal::SignalInfo;
use crate::arch::uaccess::get_user;

/// The second byte of either instruction, and that of `ud1`.
pub const RANDOM_OPCODE: u8 = 0xc7;
pub const TRAP_OPCODE: u8 = 0xb9;

const OPERAND_SIZE: u8 = 0x66;
const CARRY: u64 = 1;
/// Carry, parity, adjust, zero, sign and overflow.
const ARITHMETIC_FLAGS: u64 = 0x8d5;

/// Such an instruction, by its length, its register's number, and the bits of that register that it writes.
pub struct RandomRead(u64, usize, u64);

impl Context {
    /// A compiler's own `ud1` has other operands.
    pub fn random_read(&self, info: &SignalInfo) -> Option<RandomRead> {
        let start = Some(self.registers.rip).filter(|_| info.signal == SIGILL)?;
        let byte = |offset: u64| get_user::<u8>(start + offset).ok();
        let is_short = byte(0)? == OPERAND_SIZE;
        let rex = byte(is_short.into()).filter(|byte| byte & 0xf0 == 0x40);
        let opcode = u64::from(is_short) + u64::from(rex.is_some());
        let [0x0f, TRAP_OPCODE, operand @ 0xf0..=0xff] = get_user::<[u8; 3]>(start + opcode).ok()? else { return None };
        let rex = rex.unwrap_or(0);
        let bits = match () {
            () if rex & 8 != 0 => u64::MAX,
            () if is_short => 0xffff,
            () => 0xffff_ffff,
        };
        Some(RandomRead(opcode + 3, usize::from(operand & 7 | (rex & 1) << 3), bits))
    }

    pub fn finish_random_read(&mut self, RandomRead(length, number, bits): RandomRead, value: u64) {
        /// Where `Registers` has each, in the order of their numbers.
        const PLACES: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];
        let registers: &mut [u64; 18] = bytemuck::cast_mut(&mut self.registers);
        let register = &mut registers[PLACES[number]];
        *register = value & bits | if bits == 0xffff { *register & !bits } else { 0 };
        self.registers.flags = self.registers.flags & !ARITHMETIC_FLAGS | CARRY;
        self.registers.rip += length;
    }
}
