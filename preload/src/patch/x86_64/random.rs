//! Makes code take its random numbers from the shim, which gives every variant the leader's.

use core::arch::x86_64::*;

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
    const LONGEST_RUN: u64 = 4096;
    let code = CODE.bytes(library.code.start, (library.code.end - library.code.start) as usize);
    let is_read = |opcode: &u64| {
        // Code without unwinding tables is decoded from a little before: decoding soon finds the right boundaries.
        let earliest = opcode.saturating_sub(LONGEST_RUN).max(library.code.start);
        let function = library.function_at(*opcode).unwrap_or(0).max(earliest)..opcode + 2;
        let last = instructions(function).last();
        last.is_some_and(|last| {
            matches!(last.mnemonic(), Mnemonic::Rdrand | Mnemonic::Rdseed) && is_code(last.next_ip())
        })
    };
    let mut opcodes = Vec::new();
    scan(code, |offset| opcodes.push(library.code.start + offset as u64 + 1));
    opcodes.retain(is_read);
    opcodes.into_iter().try_for_each(|opcode| overwrite_at(opcode, [TRAP_OPCODE]))
}

/// Whether real code follows. Some libraries keep tables among their code, which must not be changed.
fn is_code(next: u64) -> bool {
    instructions(next..next + 128).take(8).all(|it| !it.is_invalid())
}

/// Visits every offset at which the bytes of either instruction start. All code of every program passes through here.
#[allow(unsafe_code)]
fn scan(code: &[u8], mut visit: impl FnMut(usize)) {
    const STEP: usize = 64;
    for start in (0..code.len()).step_by(STEP) {
        let window = &code[start..code.len().min(start + STEP + 2)];
        // SAFETY: the loads stay within a window of full length, and every x86-64 has SSE2.
        let may_have_one = window.len() < STEP + 2
            || unsafe {
                let is = |at: usize, value: u8| {
                    _mm_cmpeq_epi8(_mm_loadu_si128(window.as_ptr().add(at).cast()), _mm_set1_epi8(value as i8))
                };
                let [a, b, c, d] = [0, 16, 32, 48].map(|at| _mm_and_si128(is(at, 0x0f), is(at + 1, RANDOM_OPCODE)));
                _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(a, b), _mm_or_si128(c, d))) != 0
            };
        if may_have_one {
            let found =
                window.array_windows().enumerate().filter(|(_, it)| matches!(it, [0x0f, RANDOM_OPCODE, 0xf0..=0xff]));
            found.for_each(|(offset, _)| visit(start + offset));
        }
    }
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
