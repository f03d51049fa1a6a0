//! The instructions that are written over the program's: traps and jumps.

use elf::ElfBytes;
use elf::abi::SHF_EXECINSTR;
use elf::endian::NativeEndian;

use super::arm_sites::{Code, Site, is_wide};
use super::bytes::Patch;
use crate::arch::arm_registers::{ARM_TRAP, THUMB_TRAP};
use crate::arch::uaccess::{address_of, get_user};
use crate::patch::library::{CODE, Library};
use crate::prelude::*;

/// The executable segment holds the constants too, and only the file's sections say which part is code.
pub fn patches_for_library(library: &Library) -> Result<Vec<Patch>, Errno> {
    let mapping = library.image()?;
    let image = ElfBytes::<NativeEndian>::minimal_parse(mapping.bytes());
    let sections = image.ok().and_then(|image| image.section_headers()).into_iter().flatten();
    let mut ranges: Vec<_> = sections
        .filter(|section| section.sh_flags & u64::from(SHF_EXECINSTR) != 0)
        .map(|section| library.base + section.sh_addr..library.base + section.sh_addr + section.sh_size)
        .filter(|range| library.code.start <= range.start && range.end <= library.code.end)
        .collect();
    if ranges.is_empty() {
        ranges.push(library.code.clone());
    }
    let code = ranges.into_iter().map(|range| CODE.bytes(range.start, (range.end - range.start) as usize));
    Ok(code.flat_map(patches_for_code).collect())
}

pub fn patches_for_code(code: &[u8]) -> Vec<Patch> {
    // Literals are addressed in words. The bytes before the code that this takes in are on its page.
    let start = address_of(code) & !3;
    let code = CODE.bytes(start, (address_of(code) - start) as usize + code.len());
    let halves = bytemuck::try_cast_slice(&code[..code.len() & !1]).unwrap_or_default();
    let trap = |site| match site {
        Site::Thumb(at) => Patch::new(start as u32 + at as u32, &THUMB_TRAP.to_le_bytes()),
        Site::Arm(at) => Patch::new(start as u32 + at as u32, &ARM_TRAP.to_le_bytes()),
    };
    Code(halves).calls().map(trap).collect()
}

/// Loads `target` into the program counter. The lowest bit of either address marks Thumb code.
pub fn jump(function: u32, target: u32) -> Patch {
    const NOP: u16 = 0xbf00;
    let [low, high] = bytemuck::cast(target);
    match function & 3 {
        1 => Patch::new(function - 1, bytemuck::cast_slice(&[0xf8df, 0xf000, low, high])),
        3 => Patch::new(function - 1, bytemuck::cast_slice(&[NOP, 0xf8df, 0xf000, low, high])),
        _ => Patch::new(function, bytemuck::cast_slice(&[0xe51f_f004, target])),
    }
}

/// The function that the one at `address` jumps to after setting some registers.
pub fn tail_callee(address: u64) -> Option<u64> {
    const LONGEST: usize = 8;
    let start = address as u32 & !1;
    let (at, distance) = if address & 1 == 0 {
        let words: [u32; LONGEST] = get_user(start.into()).ok()?;
        let (index, word) = (0..).zip(words).find(|(_, word)| word & 0xfdef_0000 != 0xe1a0_0000)?;
        (start + 4 * index + 8, (word >> 24 == 0xea).then_some((word << 8) as i32 >> 6)?)
    } else {
        let halves: [u16; LONGEST] = get_user(start.into()).ok()?;
        let is_move = |half: u16| half >> 11 == 0b00100 || half >> 8 == 0x46;
        let (index, pair) = (0..).zip(halves.array_windows()).find(|(_, [half, _])| !is_move(*half))?;
        (start + 2 * index + 4 + 1, thumb_branch(*pair)?)
    };
    Some(at.wrapping_add_signed(distance).into())
}

/// How far an unconditional branch goes.
fn thumb_branch([first, second]: [u16; 2]) -> Option<i32> {
    let (high, low) = (u32::from(first), u32::from(second));
    if !is_wide(first) {
        return (high >> 11 == 0b11100).then_some((high << 21) as i32 >> 20);
    }
    let sign = high >> 10 & 1;
    let upper = sign << 2 | !(low >> 13 ^ sign) << 1 & 2 | !(low >> 11 ^ sign) & 1;
    let bits = upper << 22 | (high & 0x3ff) << 12 | (low & 0x7ff) << 1;
    (high >> 11 == 0b11110 && low & 0xd000 == 0x9000).then_some((bits << 7) as i32 >> 7)
}
