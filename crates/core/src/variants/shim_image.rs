//! The shim as it lies in memory, for a program that has no loader to put it there.

use std::fs::File;
use std::io::{self, Write};

use object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, Sym};
use object::{NativeEndian, SymbolIndex, elf};
use rustix::fs::SealFlags;

use crate::os::shared::memory_file;

/// One file with every segment at its place and every relocation done, so that one `mmap` loads it.
pub struct ShimImage {
    pub file: File,
    pub start: u64,
    pub length: u64,
    pub entry: u64,
}

/// A file in memory that nobody can change.
pub(super) fn sealed(bytes: &[u8]) -> io::Result<File> {
    let mut file = memory_file("libmvx_preload.so")?;
    file.write_all(bytes)?;
    // The same as `WRITE` for a file that nobody has mapped. That one fails while the kernel holds a page for a moment.
    rustix::fs::fcntl_add_seals(
        &file,
        SealFlags::FUTURE_WRITE | SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL,
    )?;
    Ok(file)
}

impl ShimImage {
    /// Of the shared object `shim`, for the address `start`.
    pub(super) fn new(shim: &[u8], start: u64) -> io::Result<Self> {
        let (bytes, entry) = lay_out(shim, start).ok_or_else(|| io::Error::other("the shim cannot be relocated"))?;
        Ok(Self { file: sealed(&bytes)?, start, length: bytes.len() as u64, entry })
    }
}

/// What the shim imports from libc stays null: an injected shim never uses it.
fn lay_out(shim: &[u8], start: u64) -> Option<(Vec<u8>, u64)> {
    // `object` wants its tables aligned, which the bytes in the executable are not.
    let (shim, endian) = (&shim.to_vec()[..], NativeEndian::default());
    let (header, mut image) = (elf::FileHeader64::<NativeEndian>::parse(shim).ok()?, Vec::new());
    for segment in header.program_headers(endian, shim).ok()?.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD) {
        image.resize(segment.p_vaddr(endian) as usize, 0);
        image.extend_from_slice(segment.data(endian, shim).ok()?);
        image.resize((segment.p_vaddr(endian) + segment.p_memsz(endian)) as usize, 0);
    }
    let sections = header.sections(endian, shim).ok()?;
    let symbols = sections.symbols(endian, shim, elf::SHT_DYNSYM).ok()?;
    if sections.iter().any(|section| section.sh_type(endian) == elf::SHT_RELR) {
        return None;
    }
    for relocation in sections.iter().filter_map(|section| section.rela(endian, shim).ok()?).flat_map(|(all, _)| all) {
        let target = match relocation.r_type(endian, false) {
            elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE => start,
            // It has no thread-local storage either.
            elf::R_AARCH64_TLS_TPREL => 0,
            elf::R_X86_64_64
            | elf::R_X86_64_GLOB_DAT
            | elf::R_X86_64_JUMP_SLOT
            | elf::R_AARCH64_ABS64
            | elf::R_AARCH64_GLOB_DAT
            | elf::R_AARCH64_JUMP_SLOT => {
                let symbol = symbols.symbol(SymbolIndex(relocation.r_sym(endian, false) as usize)).ok()?;
                if symbol.is_undefined(endian) { 0 } else { start + symbol.st_value(endian) }
            }
            _ => return None,
        };
        let place = image.get_mut(relocation.r_offset(endian) as usize..)?.first_chunk_mut()?;
        *place = target.wrapping_add_signed(relocation.r_addend(endian)).to_ne_bytes();
    }
    Some((image, start + header.e_entry(endian)))
}

/// The shim of this architecture, as a shared object.
pub static SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
