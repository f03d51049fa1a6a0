//! Finds a program, and decides before it runs whether the shim can be loaded into it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use mvx_abi::Arch;
use nix::errno::Errno;
use nix::unistd::{AccessFlags, eaccess};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, elf};

use crate::{Error, ErrorKind};

/// The kernel follows this many `#!` lines, and reads this much of each.
const INTERPRETER_DEPTH: usize = 5;
const FIRST_LINE: usize = 256;

/// An executable that the shim can be loaded into.
pub struct Program {
    pub file: File,
    /// With every link resolved.
    pub path: PathBuf,
    identity: (u64, u64),
    pub needs_same_stack: bool,
}

pub enum Inspected {
    Program(Program),
    Script { interpreter: PathBuf, argument: Option<OsString> },
}

pub enum Refusal {
    /// The kernel would refuse it too.
    Kernel(Errno),
    Unmonitorable(&'static str),
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::Kernel(Errno::try_from(error).unwrap_or(Errno::EIO))
    }
}

impl Refusal {
    pub fn into_error(self, path: &Path) -> Error {
        let path = path.display();
        match self {
            Self::Kernel(errno) => {
                let kind = if errno == Errno::ENOENT { ErrorKind::NotFound } else { ErrorKind::NotExecutable };
                Error::new(kind, format_args!("cannot run {path}: {}", errno.desc()))
            }
            Self::Unmonitorable(reason) => {
                Error::new(ErrorKind::Unmonitorable, format_args!("cannot monitor {path}: {reason}"))
            }
        }
    }
}

pub fn descriptor_path(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

pub fn path_of(file: impl AsFd) -> PathBuf {
    std::fs::read_link(descriptor_path(file)).unwrap_or_default()
}

pub fn inspect(path: &Path) -> Result<Inspected, Refusal> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Refusal::Kernel(Errno::EACCES));
    }
    eaccess(path, AccessFlags::X_OK).map_err(Refusal::Kernel)?;
    let file = File::open(path)
        .map_err(|_| Refusal::Unmonitorable("it cannot be read, so mvx cannot tell how it is linked"))?;
    let mut start = [0; FIRST_LINE];
    let length = file.read_at(&mut start, 0)?;
    if let Some(line) = start[..length].strip_prefix(b"#!") {
        return script(line);
    }
    check_linking(&file)?;
    let sets_group = metadata.mode() & (libc::S_ISGID | libc::S_IXGRP) == libc::S_ISGID | libc::S_IXGRP;
    if metadata.mode() & libc::S_ISUID != 0 || sets_group {
        return Err(Refusal::Unmonitorable("it is setuid or setgid, so the loader would not load the shim"));
    }
    if rustix::fs::fgetxattr(&file, "security.capability", &mut [0u8; 0]).is_ok() && !nix::unistd::getuid().is_root() {
        return Err(Refusal::Unmonitorable(
            "it has file capabilities, so as for setuid the loader would not load the shim",
        ));
    }
    let needs_same_stack = has_gnulib_temporary_names(&file, metadata.len());
    Ok(Inspected::Program(Program {
        path: path_of(&file),
        file,
        identity: (metadata.dev(), metadata.ino()),
        needs_same_stack,
    }))
}

fn script(line: &[u8]) -> Result<Inspected, Refusal> {
    let is_blank = |byte: &u8| b" \t".contains(byte);
    let line = line.split(|byte| b"\n\0".contains(byte)).next().unwrap_or_default();
    fn trim(text: &[u8], is_blank: impl Fn(&u8) -> bool) -> &[u8] {
        let start = text.iter().position(|byte| !is_blank(byte)).unwrap_or(text.len());
        &text[start..text.iter().rposition(|byte| !is_blank(byte)).map_or(start, |last| last + 1)]
    }
    let mut words =
        trim(line, is_blank).splitn(2, is_blank).map(|word| OsStr::from_bytes(trim(word, is_blank)).to_owned());
    let interpreter = words.next().filter(|word| !word.is_empty()).ok_or(Refusal::Kernel(Errno::ENOEXEC))?;
    Ok(Inspected::Script { interpreter: interpreter.into(), argument: words.next() })
}

fn check_linking(file: &File) -> Result<(), Refusal> {
    const FOREIGN: Refusal = Refusal::Unmonitorable("it is built for a foreign architecture");
    let malformed = |_| Refusal::Kernel(Errno::ENOEXEC);
    let data = &ReadCache::new(file);
    if FileKind::parse(data).map_err(malformed)? == FileKind::Elf32 {
        return Err(FOREIGN);
    }
    let header = elf::FileHeader64::<Endianness>::parse(data).map_err(malformed)?;
    let endian = header.endian().map_err(malformed)?;
    let native = match Arch::NATIVE {
        Arch::X86_64 => elf::EM_X86_64,
        Arch::Aarch64 => elf::EM_AARCH64,
        Arch::Arm => elf::EM_ARM,
        Arch::I386 => elf::EM_386,
    };
    if header.e_machine(endian) != native {
        return Err(FOREIGN);
    }
    if ![elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(endian)) {
        return Err(Refusal::Kernel(Errno::ENOEXEC));
    }
    let segments = header.program_headers(endian, data).map_err(malformed)?;
    match segments
        .iter()
        .find_map(|segment| segment.interpreter(endian, data).transpose())
        .transpose()
        .map_err(malformed)?
    {
        None => {
            Err(Refusal::Unmonitorable("it is statically linked, so the shim cannot be loaded; use a dynamic build"))
        }
        Some(loader) if memchr::memmem::find(loader, b"/ld-linux").is_none() => {
            Err(Refusal::Unmonitorable("it does not use glibc's loader"))
        }
        Some(_) => Ok(()),
    }
}

/// A quirk: coreutils (`mktemp`, `ln -sf`, `cp`) carries gnulib's own generator of temporary names, which starts
/// from a stack address. It is known by its multiplier and its placeholder, and occurs only in small tools.
fn has_gnulib_temporary_names(file: &File, size: u64) -> bool {
    const MULTIPLIER: u64 = 2_862_933_555_777_941_757;
    const LARGEST_TOOL: u64 = 512 << 10;
    let mut image = vec![0; if size <= LARGEST_TOOL { size as usize } else { 0 }];
    let holds = |image: &[u8], bytes: &[u8]| memchr::memmem::find(image, bytes).is_some();
    file.read_exact_at(&mut image, 0).is_ok() && holds(&image, &MULTIPLIER.to_le_bytes()) && holds(&image, b"XXXXXX")
}

impl Program {
    pub fn is(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    /// Follows `#!` lines as the kernel does, and returns the program with the `argv` that it will get.
    pub fn resolve(path: &Path, mut arguments: Vec<OsString>) -> Result<(Self, Vec<OsString>), Error> {
        let mut current = path.to_owned();
        for _ in 0..INTERPRETER_DEPTH {
            match inspect(&current) {
                Ok(Inspected::Program(program)) => return Ok((program, arguments)),
                Ok(Inspected::Script { interpreter, argument }) => {
                    let leading = [interpreter.clone().into()].into_iter().chain(argument).chain([current.into()]);
                    arguments.splice(..arguments.len().min(1), leading);
                    current = interpreter;
                }
                Err(refusal) if current == path => return Err(refusal.into_error(path)),
                Err(refusal) => {
                    let error = refusal.into_error(&current);
                    return Err(Error::new(
                        error.kind(),
                        format_args!("{error} (the interpreter of {})", path.display()),
                    ));
                }
            }
        }
        Err(Refusal::Kernel(Errno::ELOOP).into_error(path))
    }
}

/// Looks for `name` as `execvp` does: the first file that may be run, or else one that exists.
pub fn find(name: &OsStr, environment: &[OsString]) -> Result<PathBuf, Error> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let search =
        environment.iter().find_map(|entry| entry.as_bytes().strip_prefix(b"PATH=")).unwrap_or(b"/bin:/usr/bin");
    let candidates = std::env::split_paths(OsStr::from_bytes(search)).map(|folder| folder.join(name));
    let found = candidates.filter(|path| path.is_file()).min_by_key(|path| eaccess(path, AccessFlags::X_OK).is_err());
    found.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format_args!("cannot run {}: not found on PATH", name.display()))
    })
}
