//! What an ELF file says about how it is loaded.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mvx_abi::Arch;
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, ReadCache, elf};

pub struct Image {
    /// `None` for one that mvx does not know.
    pub arch: Option<Arch>,
    pub is_position_independent: bool,
    /// `None` if it is static.
    pub loader: Option<PathBuf>,
    /// It has a sanitizer's runtime, which must come before any other library.
    pub is_sanitized: bool,
    pub is_go: bool,
}

impl Image {
    /// `None` unless the file is an executable or a library.
    pub fn read(file: &File) -> Option<Self> {
        let data = &ReadCache::new(file);
        match FileKind::parse(data).ok()? {
            FileKind::Elf32 => parse::<elf::FileHeader32<Endianness>>(data),
            FileKind::Elf64 => parse::<elf::FileHeader64<Endianness>>(data),
            _ => None,
        }
    }

    /// Why `LD_PRELOAD` cannot start the shim in it, if it cannot.
    pub fn preload_obstacle(&self) -> Option<&'static str> {
        let is_glibcs = |loader: &Path| loader.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-linux"));
        match &self.loader {
            None => Some("it is statically linked"),
            Some(loader) if !is_glibcs(loader) => Some("it does not use glibc's loader"),
            _ => self.is_sanitized.then_some("it is built with a sanitizer"),
        }
    }
}

fn parse<Header: FileHeader<Endian = Endianness>>(data: &ReadCache<&File>) -> Option<Image> {
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let arch = match (header.e_machine(endian), header.is_class_64(), endian) {
        (elf::EM_X86_64, true, Endianness::Little) => Some(Arch::X86_64),
        (elf::EM_AARCH64, true, Endianness::Little) => Some(Arch::Aarch64),
        (elf::EM_ARM, false, Endianness::Little) => Some(Arch::Arm),
        (elf::EM_386, false, Endianness::Little) => Some(Arch::I386),
        _ => None,
    };
    let is_position_independent = match header.e_type(endian) {
        elf::ET_DYN => true,
        elf::ET_EXEC => false,
        _ => return None,
    };
    let segments = header.program_headers(endian, data).ok()?;
    let loader = segments.iter().find_map(|segment| segment.interpreter(endian, data).transpose()).transpose().ok()?;
    let sections = header.sections(endian, data).unwrap_or_default();
    // In one read, and not one for each name.
    let titles = header
        .shstrndx(endian, data)
        .ok()
        .and_then(|index| sections.iter().nth(index as usize)?.data(endian, data).ok());
    let title = |section: &Header::SectionHeader| {
        titles?.get(section.sh_name(endian) as usize..)?.split(|byte| *byte == 0).next()
    };
    let section = |name: &[u8]| sections.iter().find(|section| title(section) == Some(name));
    let names = section(b".dynstr").and_then(|names| names.data(endian, data).ok()).unwrap_or_default();
    Some(Image {
        arch,
        is_position_independent,
        loader: loader.map(|path| OsStr::from_bytes(path).into()),
        // A program that has GCC's runtime built in shows only the second.
        is_sanitized: ["__asan_init\0", "__sanitizer_symbolize_code\0"]
            .iter()
            .any(|it| memchr::memmem::find(names, it.as_bytes()).is_some()),
        is_go: section(b".go.buildinfo").is_some(),
    })
}

/// The libraries that the file names itself.
pub fn libraries(file: &File) -> Vec<String> {
    let data = &ReadCache::new(file);
    let wide = needed::<elf::FileHeader64<Endianness>>(data);
    wide.or_else(|| needed::<elf::FileHeader32<Endianness>>(data)).unwrap_or_default()
}

fn needed<Header: FileHeader>(data: &ReadCache<&File>) -> Option<Vec<String>> {
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    let (entries, link) = sections.dynamic(endian, data).ok()??;
    let strings = sections.strings(endian, data, link).ok()?;
    let needed = entries.iter().filter(|entry| entry.tag32(endian) == Some(elf::DT_NEEDED));
    let names = needed.filter_map(|entry| strings.get(entry.val32(endian)?).ok());
    Some(names.map(|name| String::from_utf8_lossy(name).into()).collect())
}
