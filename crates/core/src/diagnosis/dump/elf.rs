//! The layout of a core file of a 64-bit, little-endian process, as Linux's `fs/binfmt_elf.c` writes it.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use mvx_abi::Arch;
use object::write::elf::{FileHeader, ProgramHeader, Writer};
use object::{Endianness, elf};

use crate::diagnosis::maps::Region;

/// Every architecture's page is a multiple of this.
const PAGE: usize = 4096;
const CHUNK: usize = 1 << 20;

pub struct Thread {
    pub id: u32,
    /// The kernel's `user_regs_struct`.
    pub registers: Vec<u64>,
}

pub struct Process<'a> {
    pub id: u32,
    pub name: Vec<u8>,
    /// Each ends with a null.
    pub arguments: Vec<u8>,
    pub auxiliary_vector: Vec<u8>,
    pub threads: Vec<Thread>,
    pub files: Vec<&'a Region>,
    pub contents: Vec<&'a Region>,
}

impl Process<'_> {
    pub fn write(&self, memory: &File, file: &File) -> io::Result<()> {
        if self.contents.len() + 1 >= elf::PN_XNUM.into() {
            return Err(io::Error::other("it has too many mappings"));
        }
        let (notes, mut head) = (self.notes(), Vec::new());
        let mut writer = Writer::new(Endianness::Little, true, &mut head);
        writer.reserve_file_header();
        writer.reserve_program_headers(self.contents.len() as u32 + 1);
        let notes_start = writer.reserved_len() as u64;
        let e_machine = if Arch::NATIVE == Arch::Aarch64 { elf::EM_AARCH64 } else { elf::EM_X86_64 };
        let header = FileHeader { os_abi: 0, abi_version: 0, e_type: elf::ET_CORE, e_machine, e_entry: 0, e_flags: 0 };
        writer.write_file_header(&header).map_err(io::Error::other)?;
        writer.write_program_header(&ProgramHeader {
            p_type: elf::PT_NOTE,
            p_memsz: 0,
            p_align: 4,
            ..segment(notes_start, notes.len() as u64)
        });

        let mut offset = (notes_start + notes.len() as u64).next_multiple_of(PAGE as u64);
        let mut buffer = vec![0; CHUNK];
        for region in &self.contents {
            let (p_vaddr, size) = (region.addresses.start, region.addresses.end - region.addresses.start);
            let p_flags =
                elf::PF_R | (elf::PF_W * u32::from(region.is_writable)) | (elf::PF_X * u32::from(region.is_executable));
            writer.write_program_header(&ProgramHeader { p_vaddr, p_flags, ..segment(offset, size) });
            copy(region, memory, file, offset, &mut buffer)?;
            offset += size;
        }
        file.write_all_at(&[head, notes].concat(), 0)?;
        file.set_len(offset)
    }

    fn notes(&self) -> Vec<u8> {
        // `elf_prpsinfo` and `elf_prstatus`: the fields that are not placed here stay zero.
        let (mut summary, mut arguments) = ([0; 136], self.arguments.clone());
        arguments.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b' ');
        fill(&mut summary[24..28], &self.id.to_le_bytes());
        fill(&mut summary[40..55], &self.name);
        fill(&mut summary[56..135], arguments.trim_ascii_end());
        let statuses = self.threads.iter().map(|thread| {
            let mut start = [0; 112];
            fill(&mut start[32..36], &thread.id.to_le_bytes());
            note(elf::NT_PRSTATUS, &[&start[..], &words(thread.registers.iter().copied()), &[0; 8]].concat())
        });

        let ranges = self.files.iter().flat_map(|at| [at.addresses.start, at.addresses.end, at.offset / PAGE as u64]);
        let mut files = words([self.files.len() as u64, PAGE as u64].into_iter().chain(ranges));
        self.files.iter().for_each(|region| files.extend(region.path.as_os_str().as_bytes().iter().chain(&[0])));

        let shared = [(elf::NT_PRPSINFO, &summary[..]), (elf::NT_AUXV, &self.auxiliary_vector), (elf::NT_FILE, &files)];
        statuses.chain(shared.map(|(kind, contents)| note(kind, contents))).flatten().collect()
    }
}

fn segment(p_offset: u64, size: u64) -> ProgramHeader {
    let (p_type, p_align) = (elf::PT_LOAD, PAGE as u64);
    ProgramHeader { p_type, p_flags: 0, p_offset, p_vaddr: 0, p_paddr: 0, p_filesz: size, p_memsz: size, p_align }
}

/// Pages of zeros, and any that cannot be read, are left as holes.
fn copy(region: &Region, memory: &File, file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    let mut address = region.addresses.start;
    while address < region.addresses.end {
        let wanted = (region.addresses.end - address).min(buffer.len() as u64) as usize;
        let length = memory.read_at(&mut buffer[..wanted], address).unwrap_or(0);
        let offsets = (offset + (address - region.addresses.start)..).step_by(PAGE);
        let mut pages = buffer[..length].chunks(PAGE).zip(offsets).filter(|(page, _)| *page != [0; PAGE]);
        pages.try_for_each(|(page, at)| file.write_all_at(page, at))?;
        address += length.max(PAGE) as u64;
    }
    Ok(())
}

/// Cuts `value` to fit.
fn fill(field: &mut [u8], value: &[u8]) {
    field.iter_mut().zip(value).for_each(|(slot, byte)| *slot = *byte);
}

fn words(words: impl Iterator<Item = u64>) -> Vec<u8> {
    words.flat_map(u64::to_le_bytes).collect()
}

fn note(kind: u32, contents: &[u8]) -> Vec<u8> {
    let head = [c"CORE".count_bytes() as u32 + 1, contents.len() as u32, kind].map(u32::to_le_bytes);
    let mut note = [head.as_flattened(), b"CORE\0\0\0\0", contents].concat();
    note.resize(note.len().next_multiple_of(4), 0);
    note
}
