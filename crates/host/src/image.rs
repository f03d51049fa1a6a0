//! What an ELF file says about how it is loaded.

use std::fs::File;

use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, elf};

pub struct Image {
    /// As qemu names it; `None` for one that mvx does not know.
    pub architecture: Option<&'static str>,
    pub is_position_independent: bool,
    pub loader: Option<String>,
    /// Those that it names itself.
    pub libraries: Vec<String>,
}

impl Image {
    /// `None` unless the file is an executable.
    pub fn read(file: &File) -> Option<Self> {
        let data = &ReadCache::new(file);
        match FileKind::parse(data).ok()? {
            FileKind::Elf32 => parse::<elf::FileHeader32<Endianness>>(data),
            FileKind::Elf64 => parse::<elf::FileHeader64<Endianness>>(data),
            _ => None,
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn parse<Header: FileHeader<Endian = Endianness>>(data: &ReadCache<&File>) -> Option<Image> {
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let architecture = match (header.e_machine(endian), header.is_class_64(), endian) {
        (elf::EM_X86_64, true, Endianness::Little) => Some("x86_64"),
        (elf::EM_AARCH64, true, Endianness::Little) => Some("aarch64"),
        (elf::EM_ARM, false, Endianness::Little) => Some("arm"),
        (elf::EM_386, false, Endianness::Little) => Some("i386"),
        _ => None,
    };
    let is_position_independent = match header.e_type(endian) {
        elf::ET_DYN => true,
        elf::ET_EXEC => false,
        _ => return None,
    };
    let segments = header.program_headers(endian, data).ok()?;
    let loader = segments.iter().find_map(|segment| segment.interpreter(endian, data).transpose()).transpose().ok()?;
    let libraries = libraries(header, endian, data).unwrap_or_default();
    Some(Image { architecture, is_position_independent, loader: loader.map(text), libraries })
}

fn libraries<Header: FileHeader>(
    header: &Header,
    endian: Header::Endian,
    data: &ReadCache<&File>,
) -> Option<Vec<String>> {
    let sections = header.sections(endian, data).ok()?;
    let (entries, link) = sections.dynamic(endian, data).ok()??;
    let strings = sections.strings(endian, data, link).ok()?;
    let needed = entries.iter().filter(|entry| entry.tag32(endian) == Some(elf::DT_NEEDED));
    Some(needed.filter_map(|entry| strings.get(entry.val32(endian)?).ok().map(text)).collect())
}
