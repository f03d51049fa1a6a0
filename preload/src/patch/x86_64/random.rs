//! Makes code take its random numbers from the shim, which gives every variant the leader's.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, Register};

use super::redirect::overwrite_at;
use crate::arch::random::{RANDOM_OPCODE, TRAP_OPCODE};
use crate::patch::library::{CODE, Library};
use crate::prelude::*;

fn instructions(code: Range<u64>) -> impl Iterator<Item = Instruction> {
    let bytes = CODE.bytes(code.start, (code.end - code.start) as usize);
    Decoder::with_ip(64, bytes, code.start, DecoderOptions::NONE).into_iter()
}

/// Traps each `rdrand` and `rdseed`. Their bytes may also be part of another instruction, so the function is decoded.
pub fn trap_random(library: &Library) -> Result<(), Errno> {
    let code = CODE.bytes(library.code.start, (library.code.end - library.code.start) as usize);
    let is_read = |opcode: &u64| {
        let function = library.function_at(*opcode).map_or(0..0, |start| start..opcode + 2);
        let last = instructions(function).last();
        last.is_some_and(|last| matches!(last.mnemonic(), Mnemonic::Rdrand | Mnemonic::Rdseed))
    };
    let found = (library.code.start + 1..).zip(code.array_windows());
    let opcodes = found.filter(|(_, bytes)| matches!(bytes, [0x0f, RANDOM_OPCODE, 0xf0..=0xff])).map(|(at, _)| at);
    Vec::from_iter(opcodes.filter(is_read)).into_iter().try_for_each(|opcode| overwrite_at(opcode, [TRAP_OPCODE]))
}

/// For a function that gathers addresses in a buffer on its stack, and hashes them into a 32-bit seed: a random number
/// takes the place of that call. Does nothing to a function of another form.
pub fn replace_seed(function: u64) -> Result<(), Errno> {
    const LONGEST: u64 = 1024;
    // `rdrand eax`, trapped, and a `nop`.
    const READ: [u8; 5] = [0x0f, TRAP_OPCODE, 0xf0, 0x66, 0x90];
    let passes_buffer = |it: &Instruction| {
        (it.mnemonic(), it.op0_register(), it.memory_base()) == (Mnemonic::Lea, Register::RDI, Register::RSP)
    };
    let body = instructions(function..function + LONGEST).take_while(|it| it.mnemonic() != Mnemonic::Ret);
    let is_plain = |it: &Instruction| {
        use Mnemonic::*;
        matches!(it.mnemonic(), Mov | Lea | Movq | Movaps | Movups | Movdqa | Movhps | Punpcklqdq | Pxor | Xor)
    };
    let mut takes_address = false;
    let mut rest =
        body.skip_while(|it| !passes_buffer(it)).inspect(|it| takes_address |= it.is_ip_rel_memory_operand());
    let call = rest.find(|it| !is_plain(it)).filter(|it| it.mnemonic() == Mnemonic::Call && it.len() == READ.len());
    call.filter(|_| takes_address).map_or(Ok(()), |call| overwrite_at(call.ip(), READ))
}
