//! One step from a function to its caller by `.ARM.exidx`, which 32-bit ARM has in the place of `.eh_frame`.

use std::io;

use object::{Object, ObjectSection};

use crate::elf::{Elf, Reader};
use crate::step::Step;
use crate::{Machine, Registers, Snapshot};

const CANNOT_UNWIND: u32 = 1;
const COMPACT: u32 = 1 << 31;
const SP: u16 = 13;
const LR: u16 = 14;
const PC: u16 = 15;

struct Section {
    address: u32,
    bytes: Reader,
}

impl Section {
    fn word(&self, address: u32) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes.get(address.checked_sub(self.address)? as usize..)?.first_chunk()?))
    }

    /// The target of the 31-bit offset at `address`.
    fn target(&self, address: u32) -> Option<u32> {
        Some(address.wrapping_add_signed((self.word(address)? << 1) as i32 >> 1))
    }
}

pub struct Index {
    index: Section,
    table: Section,
}

impl Index {
    pub fn load(elf: &Elf<'_>) -> io::Result<Self> {
        let object = elf.parse()?;
        let section = |name| {
            let address = object.section_by_name(name).map_or(0, |section| section.address()) as u32;
            elf.section(name).map(|bytes| Section { address, bytes })
        };
        Ok(Self { index: section(".ARM.exidx")?, table: section(".ARM.extab")? })
    }

    /// `None` if the index does not cover the address.
    pub fn step(&self, address: u64, registers: &Registers, snapshot: &Snapshot) -> Option<Step> {
        let opcodes = self.opcodes(address as u32)?;
        Some(run(opcodes.into_iter(), *registers, snapshot).map_or(Step::Unreadable, Step::Caller))
    }

    fn opcodes(&self, address: u32) -> Option<Vec<u8>> {
        let entries = (0..self.index.bytes.len() as u32 / 8).map(|entry| self.index.address.wrapping_add(8 * entry));
        let entry =
            entries.take_while(|entry| self.index.target(*entry).is_some_and(|start| start <= address)).last()?;
        let (section, start) = match self.index.word(entry.wrapping_add(4))? {
            CANNOT_UNWIND => return None,
            COMPACT.. => (&self.index, entry.wrapping_add(4)),
            _ => (&self.table, self.index.target(entry.wrapping_add(4))?),
        };
        // After the address of a personality routine, gcc's and clang's put the count and the opcodes.
        let (start, skipped, more) = match section.word(start)?.to_be_bytes() {
            [0x80, ..] => (start, 1, 0),
            [0x81 | 0x82, more, ..] => (start, 2, more),
            [0x83..=0xff, ..] => return None,
            _ => (start.wrapping_add(4), 1, section.word(start.wrapping_add(4))?.to_be_bytes()[0]),
        };
        let words: Option<Vec<_>> =
            (0..=u32::from(more)).map(|word| section.word(start.wrapping_add(4 * word))).collect();
        Some(words?.into_iter().flat_map(u32::to_be_bytes).skip(skipped).collect())
    }
}

fn run(mut opcodes: impl Iterator<Item = u8>, mut registers: Registers, snapshot: &Snapshot) -> Option<Registers> {
    registers.set(PC, None);
    while let Some(opcode) = opcodes.next().filter(|opcode| *opcode != 0xb0) {
        let low = |bits: u32| i64::from(opcode) & ((1 << bits) - 1);
        let mut operand = || opcodes.next().map(i64::from);
        // How far the stack pointer moves, and then which registers are popped.
        let (skip, pops) = match opcode {
            0x00..=0x3f => (4 * low(6) + 4, 0),
            0x40..=0x7f => (-4 * low(6) - 4, 0),
            0x80..=0x8f => (0, Some(low(4) << 8 | operand()?).filter(|mask| *mask != 0)? << 4),
            0x90..=0x9f => (registers.get(low(4) as u16)? as i64 - registers.get(SP)? as i64, 0),
            0xa0..=0xaf => (0, ((2 << low(3)) - 1) << 4 | (low(4) >> 3) << LR),
            0xb1 => (0, operand()? & 0xf),
            0xb2 => (0x204 + 4 * leb128(&mut operand)?, 0),
            0xb3 => (8 * (operand()? & 0xf) + 12, 0),
            0xb8..=0xbf => (8 * low(3) + 12, 0),
            0xc8 | 0xc9 => (8 * (operand()? & 0xf) + 8, 0),
            0xd0..=0xd7 => (8 * low(3) + 8, 0),
            _ => return None,
        };
        let mut top = u64::from(registers.get(SP)?.wrapping_add_signed(skip) as u32);
        for register in (0..16).filter(|register| pops >> register & 1 != 0) {
            registers.set(register, Some(snapshot.word_at(top)?));
            top += 4;
        }
        if pops >> SP & 1 == 0 {
            registers.set(SP, Some(top));
        }
    }
    registers.pc = Machine::Arm.code_address(registers.get(PC).or(registers.get(LR))?);
    Some(registers)
}

fn leb128(mut next: impl FnMut() -> Option<i64>) -> Option<i64> {
    let mut number = 0;
    for shift in (0..32).step_by(7) {
        let byte = next()?;
        number |= (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
