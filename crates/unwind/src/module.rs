//! A program or library: where its addresses lie, how to step out of its functions, and what they are called.

use std::io;

use object::{Object, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::cfi::Tables;
use crate::elf::{Budget, Elf, Reader};
use crate::{Frame, Machine, Mapping};

/// A demangler's work grows faster than the name.
const LONGEST_DEMANGLED: usize = 1024;

pub struct Module<'a> {
    elf: Elf<'a>,
    separate: Option<Elf<'a>>,
    lines: Option<addr2line::Context<Reader>>,
    pub tables: Tables,
    machine: Machine,
}

impl<'a> Module<'a> {
    pub fn load(mapping: &Mapping, machine: Machine, budget: &'a Budget) -> io::Result<Self> {
        let elf = match &mapping.file {
            Some(file) => Elf::read(file, &mapping.path, budget)?,
            None => Elf::open(&mapping.path, budget)?,
        };
        let separate = if elf.has_dwarf() { None } else { elf.separate_debug_file() };
        let described = separate.as_ref().unwrap_or(&elf);
        let tables = Tables::load(&elf, described, machine)?;
        // The C library is in every backtrace. Its lines would be most of the work, and say little.
        let is_libc = mapping.path.file_name().is_some_and(|name| name == "libc.so.6");
        let dwarf = (described.has_dwarf() && !is_libc).then(|| described.dwarf().ok()).flatten();
        let lines = dwarf.and_then(|dwarf| addr2line::Context::from_dwarf(dwarf).ok());
        Ok(Self { elf, separate, lines, tables, machine })
    }

    /// The address that the linker gave to the byte at `address` of the mapping.
    pub fn own_address(&self, mapping: &Mapping, address: u64) -> Option<u64> {
        let offset = address.checked_sub(mapping.addresses.start)?.checked_add(mapping.offset)?;
        self.elf.parse().ok()?.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            offset.checked_sub(start).filter(|within| *within < size)?.checked_add(segment.address())
        })
    }

    /// `frame` with its names, once for each function that is inlined at `address`.
    pub fn describe(&self, address: u64, frame: &Frame, limit: usize) -> Vec<Frame> {
        let mut frames = Vec::new();
        if let Some(Ok(mut found)) = self.lines.as_ref().map(|lines| lines.find_frames(address).skip_all_loads()) {
            while let Ok(Some(inlined)) = found.next()
                && frames.len() < limit
            {
                let function = inlined.function.and_then(|name| Some(demangled(name.raw_name().ok()?)));
                let source = inlined.location.and_then(|place| Some(format!("{}:{}", place.file?, place.line?)));
                frames.push(Frame { function, source, ..frame.clone() });
            }
        }
        let mut outermost = frames.pop().unwrap_or_else(|| frame.clone());
        let mut files = self.separate.iter().chain([&self.elf]);
        outermost.function = outermost.function.or_else(|| files.find_map(|file| self.symbol(file, address)));
        frames.push(outermost);
        frames
    }

    /// Only a symbol that covers the address: in a stripped file the nearest one is usually another function's.
    fn symbol(&self, file: &Elf<'_>, address: u64) -> Option<String> {
        let object = file.parse().ok()?;
        let covering = object.symbols().chain(object.dynamic_symbols()).filter(|symbol| {
            let within = address.checked_sub(self.machine.code_address(symbol.address()));
            within.is_some_and(|within| within < symbol.size()) && symbol.kind() == SymbolKind::Text
        });
        // Of aliases, `write` rather than `__libc_write`.
        let name = covering.filter_map(|symbol| symbol.name_bytes().ok()).min_by_key(|name| name.len())?;
        Some(demangled(String::from_utf8_lossy(name)))
    }
}

fn demangled(name: std::borrow::Cow<'_, str>) -> String {
    if name.len() > LONGEST_DEMANGLED {
        return name.chars().take(LONGEST_DEMANGLED).collect();
    }
    // Without this test a C function called `f` would be the C++ type `float`.
    if name.starts_with("_Z") || name.starts_with("_R") { addr2line::demangle_auto(name, None) } else { name }.into()
}
