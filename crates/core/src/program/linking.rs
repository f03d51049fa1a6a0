//! What an executable's headers say about how it is loaded.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use mvx_abi::Arch;
use nix::errno::Errno;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, elf};

use super::Refusal;

pub struct Linking {
    pub arch: Arch,
    pub loader: Option<PathBuf>,
    pub is_position_independent: bool,
}

const MALFORMED: Refusal = Refusal::Kernel(Errno::ENOEXEC);

pub fn read(file: &File) -> Result<Linking, Refusal> {
    let data = &ReadCache::new(file);
    match FileKind::parse(data) {
        Ok(FileKind::Elf32) => parse::<elf::FileHeader32<Endianness>>(data),
        Ok(FileKind::Elf64) => parse::<elf::FileHeader64<Endianness>>(data),
        _ => Err(MALFORMED),
    }
}

fn parse<Header: FileHeader<Endian = Endianness>>(data: &ReadCache<&File>) -> Result<Linking, Refusal> {
    let header = Header::parse(data).map_err(|_| MALFORMED)?;
    let endian = header.endian().map_err(|_| MALFORMED)?;
    let arch = match (header.e_machine(endian), header.is_class_64(), endian) {
        (elf::EM_X86_64, true, Endianness::Little) => Arch::X86_64,
        (elf::EM_AARCH64, true, Endianness::Little) => Arch::Aarch64,
        (elf::EM_ARM, false, Endianness::Little) => Arch::Arm,
        (elf::EM_386, false, Endianness::Little) => Arch::I386,
        _ => {
            return Err(Refusal::Unmonitorable(
                "it is built for a foreign architecture that mvx does not support".into(),
            ));
        }
    };
    if ![elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(endian)) {
        return Err(MALFORMED);
    }
    let segments = header.program_headers(endian, data).map_err(|_| MALFORMED)?;
    let loader = segments.iter().find_map(|segment| segment.interpreter(endian, data).transpose()).transpose();
    Ok(Linking {
        arch,
        loader: loader.map_err(|_| MALFORMED)?.map(|path| OsStr::from_bytes(path).into()),
        is_position_independent: header.e_type(endian) == elf::ET_DYN,
    })
}
