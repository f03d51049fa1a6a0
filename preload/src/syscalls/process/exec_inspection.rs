//! Has the core look at a program before it is exec'd, and takes what the core gives for it.

use linux_raw_sys::general::*;
use mvx_abi::control::LISTING_VARIABLE;
use mvx_abi::memory::Memory;
use mvx_abi::request::{Inspection, Request};
use mvx_abi::table::kinds::PATH_MAX;

use crate::arch::uaccess::pointers;
use crate::mm::Scratch;
use crate::monitor::{self, Reply};
use crate::prelude::*;
use crate::sys::{self, Fd};

/// The kernel follows this many `#!` lines.
pub const INTERPRETER_DEPTH: usize = 5;

/// The arguments of `execveat`.
#[derive(Clone, Copy)]
pub struct Target {
    pub directory: i32,
    pub path: u64,
    pub arguments: u64,
    pub environment: u64,
    pub flags: u32,
}

impl Target {
    pub fn of(call: &Call) -> Self {
        match call.arguments {
            [path, arguments, environment, ..] if call.spec.number == numbers::execve => {
                Self { directory: AT_FDCWD, path, arguments, environment, flags: 0 }
            }
            [directory, path, arguments, environment, flags, _] => {
                Self { directory: directory as i32, path, arguments, environment, flags: flags as u32 }
            }
        }
    }
}

/// What the core gives for an exec.
pub struct Prepared<'a> {
    pub program: Fd,
    pub shim: Fd,
    /// See `Inspection::Program`.
    pub launcher: &'a [u8],
    /// The core will inject the shim.
    pub is_injected: bool,
}

impl<'a> Prepared<'a> {
    pub fn new(scratch: &'a Scratch, mut reply: Reply) -> Result<Self, Errno> {
        let launcher = scratch.memory().bytes(scratch.bytes(reply.text())?, reply.text().len());
        let is_injected = reply.value == Inspection::Injected as u32;
        Ok(Self { program: reply.next_descriptor()?, shim: reply.next_descriptor()?, launcher, is_injected })
    }
}

/// Covers its interpreters too. Also returns the strings that `#!` lines put before a script, and zeros.
pub fn inspect(scratch: &Scratch, target: Target) -> Result<(Prepared<'_>, [u64; 2 * INTERPRETER_DEPTH]), Errno> {
    let is_empty = scratch.memory().text(target.path, PATH_MAX).or(Err(Errno(EFAULT)))?.is_empty();
    let open = |directory, path: u64, flags| sys::with_spare_descriptors(|| sys::open(directory, path, O_PATH | flags));
    let mut file = match target.flags {
        flags if is_empty && flags & AT_EMPTY_PATH != 0 => {
            sys::with_spare_descriptors(|| Fd::new(sys::dup_cloexec(target.directory, 0)))?
        }
        flags => open(target.directory, target.path, if flags & AT_SYMLINK_NOFOLLOW == 0 { 0 } else { O_NOFOLLOW })?,
    };
    let (mut words, mut first) = ([0; _], 2 * INTERPRETER_DEPTH);
    let only_lists = pointers(target.environment)
        .any(|entry| scratch.memory().bytes(entry, LISTING_VARIABLE.len()) == LISTING_VARIABLE);
    let (user, group) = (sys::getuid(), sys::getgid());
    let request = Request::InspectExec {
        ignores_preload: only_lists || user != sys::geteuid() || group != sys::getegid(),
        is_root: user == Ok(0),
    };
    for _ in 0..INTERPRETER_DEPTH {
        sys::check_executable(file.0)?;
        let reply = monitor::request(request, Some(file.0))?;
        if reply.value != Inspection::Script as u32 {
            return Ok((Prepared::new(scratch, reply)?, words));
        }
        for word in reply.text().rsplitn(2, |byte| *byte == 0) {
            first -= 1;
            words[first] = scratch.string([word])?;
        }
        file = open(AT_FDCWD, words[first], 0)?;
    }
    Err(Errno(ELOOP))
}
