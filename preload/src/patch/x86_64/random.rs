//! Makes code take its random numbers from the shim, which gives every variant the leader's.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::redirect::overwrite_at;
use super::scan::{find_pairs, instructions};
use crate::arch::random::{RANDOM_OPCODE, TRAP_OPCODE};
use crate::patch::library::{CODE, Library};
use crate::prelude::*;

/// Traps each `rdrand` and `rdseed`. Their bytes may also be part of another instruction, so the function is decoded.
pub fn trap_random(library: &Library) -> Result<(), Errno> {
    const LONGEST_RUN: u64 = 4096;
    let is_read = |opcode: &u64| {
        // Code without unwinding tables is decoded from a little before: decoding soon finds the right boundaries.
        let earliest = opcode.saturating_sub(LONGEST_RUN).max(library.code.start);
        let function = library.function_at(*opcode).unwrap_or(0).max(earliest)..opcode + 2;
        let last = instructions(function).last();
        last.is_some_and(|last| {
            matches!(last.mnemonic(), Mnemonic::Rdrand | Mnemonic::Rdseed) && is_code(last.next_ip())
        })
    };
    let takes_register = |opcode: &u64| matches!(CODE.bytes(opcode + 1, 1), [0xf0..=0xff]);
    let opcodes = find_pairs(&library.code, [0x0f, RANDOM_OPCODE], 1).into_iter().map(|start| start + 1);
    opcodes.filter(takes_register).filter(is_read).try_for_each(|opcode| overwrite_at(opcode, [TRAP_OPCODE]))
}

/// Whether real code follows. Some libraries keep tables among their code, which must not be changed.
fn is_code(next: u64) -> bool {
    instructions(next..next + 128).take(8).all(|it| !it.is_invalid())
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

/// glibc before 2.38 and musl before 1.2.4 make temporary names from a stack address that is divided by 16. Their
/// functions have no name in a static program, so they are known by their instructions. A random number takes the
/// address's place.
pub fn replace_name_seeds(library: &Library) {
    const GLIBC_MULTIPLIER: u64 = 2_862_933_555_777_941_757;
    const MUSL_MULTIPLIER: u64 = 65537;
    // `shr $4` of a register, from the prefix that makes it 64 bits wide.
    for shift in find_pairs(&library.code, [0xc1, 4], 2).into_iter().map(|opcode| opcode - 1) {
        let (before, &[rex @ (0x48 | 0x49), _, operand @ 0xe8..=0xef]) =
            (CODE.bytes(shift - 8, 8), CODE.bytes(shift, 3))
        else {
            continue;
        };
        let constant = |it: &Instruction| it.try_immediate(it.op_count().saturating_sub(1)).ok();
        let has = |range: Range<u64>, mnemonic, value| {
            instructions(range).any(|it| it.mnemonic() == mnemonic && constant(&it) == Some(value))
        };
        // After `lea offset(%rsp)` into that register, or after a copy of `%rsp`.
        if matches!(before, [.., 0x8d, to, 0x24, _] if *to == 0x44 | (operand & 7) << 3)
            && has(shift..shift + 512, Mnemonic::Mov, GLIBC_MULTIPLIER)
        {
            let _ = overwrite_at(shift, [rex, 0x0f, TRAP_OPCODE, 0xf0 | operand & 7]);
        } else if before.windows(2).any(|pair| matches!(pair, [0x89, 0xe0..=0xe7])) {
            let is_mix = |it: &Instruction| {
                it.mnemonic() == Mnemonic::Xor
                    && it.len() == 3
                    && it.op1_kind() == OpKind::Register
                    && (Register::RAX..=Register::RDI).contains(&it.op0_register())
            };
            let Some(mix) = instructions(shift..shift + 64).find(is_mix) else { continue };
            let (start, rest) = (shift..mix.ip(), mix.ip()..mix.ip() + 64);
            let multiplies = has(start.clone(), Mnemonic::Shl, 16) || has(start, Mnemonic::Imul, MUSL_MULTIPLIER);
            if multiplies && has(rest.clone(), Mnemonic::And, 15) && has(rest, Mnemonic::Shr, 5) {
                let _ = overwrite_at(
                    mix.ip(),
                    [0x0f, TRAP_OPCODE, 0xf0 | (mix.op0_register() as u8 - Register::RAX as u8)],
                );
            }
        }
    }
}
