//! Reads an ELF file and its debug information, which may be compressed or lie in other files.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use gimli::{Dwarf, EndianRcSlice, RunTimeEndian};
use object::{CompressionFormat, Object, ObjectSection};

/// Where distributions install debug files.
const DEBUG_ROOT: &str = "/usr/lib/debug";

pub type Reader = EndianRcSlice<RunTimeEndian>;

/// How many more bytes may be read or unpacked.
pub struct Budget(Option<Cell<u64>>);

impl Budget {
    pub fn unlimited() -> Self {
        Self(None)
    }

    pub fn of(bytes: u64) -> Self {
        Self(Some(Cell::new(bytes)))
    }

    fn spend(&self, bytes: u64) -> io::Result<()> {
        if let Some(left) = &self.0 {
            left.set(left.get().checked_sub(bytes).ok_or(io::ErrorKind::FileTooLarge)?);
        }
        Ok(())
    }
}

pub struct Elf<'a> {
    path: PathBuf,
    bytes: Vec<u8>,
    budget: &'a Budget,
}

fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

impl<'a> Elf<'a> {
    pub fn open(path: &Path, budget: &'a Budget) -> io::Result<Self> {
        // Opening a device may act on it, and opening a pipe may wait for ever.
        if !path.metadata()?.is_file() {
            return Err(invalid("it is not a regular file"));
        }
        Self::read(&File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?, path, budget)
    }

    /// Reads rather than maps, since another process may cut the file short.
    pub fn read(file: &File, path: &Path, budget: &'a Budget) -> io::Result<Self> {
        let (length, mut magic) = (file.metadata()?.len(), [0; 4]);
        if file.read_exact_at(&mut magic, 0).is_err() || magic != object::elf::ELFMAG {
            return Err(invalid("it is not an ELF file"));
        }
        budget.spend(length)?;
        let length = usize::try_from(length).map_err(invalid)?;
        // An error rather than an abort, if there is no room.
        Vec::<u8>::new().try_reserve_exact(length)?;
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(Self { path: path.canonicalize().unwrap_or_else(|_| path.into()), bytes, budget })
    }

    pub fn parse(&self) -> io::Result<object::File<'_>> {
        object::File::parse(&*self.bytes).map_err(|error| invalid(format_args!("it is a damaged ELF file ({error})")))
    }

    /// The unpacked contents of a section, which are empty if there is none.
    pub fn section(&self, name: &str) -> io::Result<Reader> {
        let object = self.parse()?;
        let endian = if object.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let Some(section) = object.section_by_name(name) else { return Ok(Reader::new([].into(), endian)) };
        let packed = section.compressed_data().map_err(invalid)?;
        // The decoder does not stop at the size that the section claims.
        if packed.format == CompressionFormat::Zstandard && self.budget.0.is_some() {
            return Err(invalid("it is compressed with zstd"));
        }
        self.budget.spend(packed.uncompressed_size)?;
        Ok(Reader::new(packed.decompress().map_err(invalid)?.into(), endian))
    }

    pub fn has_dwarf(&self) -> bool {
        self.parse().is_ok_and(|object| object.has_debug_symbols())
    }

    /// With the part that `dwz` has moved to a file for several programs.
    pub fn dwarf(&self) -> io::Result<Dwarf<Reader>> {
        let mut dwarf = Dwarf::load(|id| self.section(id.name()))?;
        if let Ok(Some((path, id))) = self.parse()?.gnu_debugaltlink() {
            let path = self.directory().join(OsStr::from_bytes(path));
            let shared = self.with_build_id(&path, id).or_else(|| self.with_build_id(&build_id_path(id)?, id));
            let shared = shared.ok_or_else(|| invalid(format_args!("its part in {path:?} is missing")))?;
            dwarf.load_sup(|id| shared.section(id.name()))?;
        }
        Ok(dwarf)
    }

    /// The file that holds what was stripped from this one, looked for where gdb looks.
    pub fn separate_debug_file(&self) -> Option<Self> {
        let object = self.parse().ok()?;
        let by_id = object.build_id().ok().flatten().and_then(|id| self.with_build_id(&build_id_path(id)?, id));
        by_id.or_else(|| {
            let (name, checksum) = object.gnu_debuglink().ok()??;
            let (name, directory) = (Path::new(OsStr::from_bytes(name)).file_name()?, self.directory());
            let installed = Path::new(DEBUG_ROOT).join(directory.strip_prefix("/").unwrap_or(directory));
            let directories = [directory.into(), directory.join(".debug"), installed];
            let mut files =
                directories.iter().filter_map(|directory| Self::open(&directory.join(name), self.budget).ok());
            files.find(|file| crc32fast::hash(&file.bytes) == checksum)
        })
    }

    fn with_build_id(&self, path: &Path, id: &[u8]) -> Option<Self> {
        let has_id = |file: &Self| file.parse().is_ok_and(|object| object.build_id() == Ok(Some(id)));
        Self::open(path, self.budget).ok().filter(has_id)
    }

    fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

fn build_id_path(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().take(64).map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into())
}
