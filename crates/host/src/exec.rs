//! What the kernel makes of a file at an exec, before the loader runs: its `#!` line and its privileges.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use rustix::io::Errno;

/// The kernel follows this many `#!` lines, and reads this much of each.
pub const INTERPRETER_DEPTH: usize = 5;
const FIRST_LINE: usize = 256;

pub struct Script {
    pub interpreter: PathBuf,
    /// All the rest of the line, as one word.
    pub argument: Option<OsString>,
}

impl Script {
    /// `None` if the file has no `#!` line.
    pub fn read(file: &File) -> io::Result<Option<Self>> {
        let mut start = [0; FIRST_LINE];
        let length = file.read_at(&mut start, 0)?;
        let Some(line) = start[..length].strip_prefix(b"#!") else { return Ok(None) };
        let line = line.split(|byte| b"\n\0".contains(byte)).next().unwrap_or_default();
        let mut words = trim(line).splitn(2, is_blank).map(|word| OsStr::from_bytes(trim(word)).to_owned());
        let interpreter = words.next().filter(|word| !word.is_empty()).ok_or(Errno::NOEXEC)?;
        Ok(Some(Self { interpreter: interpreter.into(), argument: words.next() }))
    }
}

/// To the kernel a carriage return is part of a word.
fn is_blank(byte: &u8) -> bool {
    b" \t".contains(byte)
}

fn trim(text: &[u8]) -> &[u8] {
    let start = text.iter().position(|byte| !is_blank(byte)).unwrap_or(text.len());
    &text[start..text.iter().rposition(|byte| !is_blank(byte)).map_or(start, |last| last + 1)]
}

/// What a file gains when it is run. The loader then ignores `LD_PRELOAD`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Privilege {
    User,
    Group,
    /// No gain for root.
    Capabilities,
}

impl Privilege {
    pub fn of(file: &File) -> io::Result<Option<Self>> {
        const SETS_GROUP: u32 = libc::S_ISGID | libc::S_IXGRP;
        let mode = file.metadata()?.mode();
        Ok(if mode & libc::S_ISUID != 0 {
            Some(Self::User)
        } else if mode & SETS_GROUP == SETS_GROUP {
            Some(Self::Group)
        } else {
            rustix::fs::fgetxattr(file, "security.capability", &mut [0u8; 0]).is_ok().then_some(Self::Capabilities)
        })
    }
}

/// The program that the kernel runs for `path`: its last interpreter, or the file itself.
pub fn interpreter_of(path: &std::path::Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..INTERPRETER_DEPTH {
        // Opening a pipe would wait.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let Some(script) = Script::read(&File::open(&path)?)? else { break };
        path = script.interpreter;
    }
    Ok(path)
}
