//! Reads one build: its functions from the symbol table, and its structs from the debug information.

use std::path::Path;

use mvx_unwind::elf::{Budget, Elf};
use object::{Architecture, Object, ObjectKind, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::structs::{self, Layout};
use crate::{Build, Error, Named};

pub struct Program {
    pub build: Build,
    /// Offsets from the start of the image.
    pub functions: Named<u64>,
    /// Or a note on why they are unknown.
    pub structs: Result<Named<Layout>, String>,
}

impl Program {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (budget, unreadable) = (Budget::unlimited(), |cause| Error::Unreadable { path: path.into(), cause });
        let elf = Elf::open(path, &budget).map_err(unreadable)?;
        let object = elf.parse().map_err(unreadable)?;
        if !matches!(object.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
            return Err(Error::NotLinked(path.into()));
        }
        let separate = if elf.has_dwarf() { None } else { elf.separate_debug_file() };
        let start = object.segments().map(|segment| segment.address()).min().unwrap_or(0) & !0xfff;
        let files = [&elf].into_iter().chain(&separate).filter_map(|file| file.parse().ok());
        let functions = files.map(|file| functions(&file, start)).find(|functions| !functions.is_empty());
        let functions = functions.ok_or_else(|| Error::Stripped(path.into()))?;
        let structs = described_structs(separate.as_ref().unwrap_or(&elf))
            .map_err(|problem| format!("structs are not compared, since {path:?} {problem}"));
        let build = Build {
            path: path.display().to_string(),
            arch: name_of(object.architecture()),
            position_independent: object.kind() == ObjectKind::Dynamic,
            functions: functions.len(),
            structs: structs.as_ref().ok().map(Named::len),
        };
        Ok(Self { build, functions, structs })
    }
}

fn functions(object: &object::File<'_>, start: u64) -> Named<u64> {
    // On ARM the lowest bit marks Thumb code.
    let mask = if object.architecture() == Architecture::Arm { !1 } else { !0 };
    let mut functions = Named::new();
    for symbol in object.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined()) {
        if let Ok(name @ [_, ..]) = symbol.name_bytes() {
            let offsets = functions.entry(String::from_utf8_lossy(name).into()).or_default();
            offsets.insert((symbol.address() & mask).wrapping_sub(start));
        }
    }
    functions
}

fn described_structs(elf: &Elf<'_>) -> Result<Named<Layout>, String> {
    if !elf.has_dwarf() {
        return Err("has no debug information: build it with -g".into());
    }
    let damaged = |error: &dyn std::error::Error| format!("has debug information that cannot be read: {error}");
    let structs = structs::read(&elf.dwarf().map_err(|error| damaged(&error))?).map_err(|error| damaged(&error))?;
    if structs.is_empty() {
        return Err("describes none: if it has any, build it with -g and without -gsplit-dwarf".into());
    }
    Ok(structs)
}

fn name_of(architecture: Architecture) -> String {
    format!("{architecture:?}").to_lowercase()
}
