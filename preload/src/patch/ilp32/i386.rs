//! Finds each `int $0x80`, whose bytes also turn up inside other instructions, by decoding up to it.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::bytes::Patch;
use crate::arch;
use crate::arch::i386_registers::{CALL, TRAP};
use crate::arch::uaccess::{address_of, get_user};
use crate::patch::library::{CODE, Library};
use crate::prelude::*;

/// How far back decoding starts where no function's start is known. It falls into step within a few instructions.
const RUN_UP: usize = 256;
/// How many instructions before a call its number may be set, outside any known function.
const NUMBER_REACH: usize = 8;

/// A library's `.eh_frame_hdr`: for each function, in order, where it and its description are from the index.
#[derive(Clone, Copy, Default)]
struct Functions<'a> {
    base: u32,
    table: &'a [[i32; 2]],
}

impl<'a> Functions<'a> {
    fn of(index: &'a [u8]) -> Self {
        /// The version, and the encodings that every linker uses.
        const USUAL: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
        let table = index.strip_prefix(&USUAL).and_then(|rest| bytemuck::try_cast_slice(rest.get(8..)?).ok());
        Self { base: address_of(index) as u32, table: table.unwrap_or_default() }
    }

    /// The last function that starts no later than `address`.
    fn before(self, address: u32) -> Option<Range<u32>> {
        /// In a description, after its own length, its parent and the function's start.
        const LENGTH: u64 = 12;
        let count = self.table.partition_point(|[start, _]| self.base.wrapping_add_signed(*start) <= address);
        let [start, description] = self.table.get(count.checked_sub(1)?)?.map(|at| self.base.wrapping_add_signed(at));
        Some(start..start.saturating_add(get_user(u64::from(description) + LENGTH).ok()?))
    }
}

fn instructions(code: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(32, code, address_of(code), DecoderOptions::NONE).into_iter()
}

fn sets_number(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Pop | Mnemonic::Inc)
        && matches!(instruction.op0_register(), Register::EAX | Register::AL)
}

/// Outside a function the bytes may be a table, so they count only if a call's number is set shortly before.
fn is_call(code: &[u8], at: usize, functions: Functions<'_>) -> bool {
    let (base, address) = (address_of(code) as u32, address_of(&code[at]) as u32);
    let function = functions.before(address).filter(|function| function.start >= base);
    let is_inside = function.as_ref().is_some_and(|function| function.contains(&address));
    let start = match function {
        Some(function) if address.saturating_sub(function.end) as usize <= RUN_UP => (function.start - base) as usize,
        _ => at.saturating_sub(RUN_UP),
    };
    let mut since_number = NUMBER_REACH;
    for instruction in instructions(&code[start..at + CALL.len()]) {
        if instruction.ip32() == address {
            return is_inside || since_number < NUMBER_REACH;
        }
        since_number = if sets_number(&instruction) { 0 } else { since_number + 1 };
    }
    false
}

fn patches(code: &[u8], functions: Functions<'_>) -> Vec<Patch> {
    let candidates = code.array_windows().enumerate().filter(|(_, bytes)| **bytes == CALL);
    let calls = candidates.filter(|(at, _)| is_call(code, *at, functions));
    calls.map(|(_, bytes)| Patch::new(address_of(bytes) as u32, &TRAP)).collect()
}

pub fn patches_for_library(library: &Library) -> Result<Vec<Patch>, Errno> {
    arch::become_system_entry();
    let code = CODE.bytes(library.code.start, (library.code.end - library.code.start) as usize);
    Ok(patches(code, Functions::of(library.function_index())))
}

pub fn patches_for_code(code: &[u8]) -> Vec<Patch> {
    patches(code, Functions::default())
}

pub fn jump(function: u32, target: u32) -> Patch {
    let [a, b, c, d] = target.wrapping_sub(function.wrapping_add(5)).to_le_bytes();
    Patch::new(function, &[0xe9, a, b, c, d])
}

/// The function that the one at `address` hands its work to. Arguments go on the stack, so that may take a call.
pub fn tail_callee(address: u64) -> Option<u64> {
    let prepares = |it: &Instruction| matches!(it.mnemonic(), Mnemonic::Endbr32 | Mnemonic::Sub | Mnemonic::Push);
    let first = instructions(CODE.bytes(address, 64)).find(|instruction| !prepares(instruction))?;
    let is_direct =
        matches!(first.mnemonic(), Mnemonic::Call | Mnemonic::Jmp) && first.op0_kind() == OpKind::NearBranch32;
    // Position-independent code starts with a call that only finds out where it is.
    (is_direct && (first.mnemonic() == Mnemonic::Jmp || !is_position_thunk(first.near_branch32())))
        .then(|| first.near_branch32().into())
}

/// `mov (%esp), REGISTER; ret`.
fn is_position_thunk(address: u32) -> bool {
    matches!(get_user::<[u8; 4]>(address.into()), Ok([0x8b, _, 0x24, 0xc3]))
}
