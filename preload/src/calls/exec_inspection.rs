//! Has the core look at a program before it is exec'd, and takes what the core hands over for it.

use linux_raw_sys::errno::{EFAULT, ELOOP, EPROTO};
use linux_raw_sys::general::*;
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers;
use mvx_abi::request::{Inspection, Request};
use mvx_abi::table::kinds::PATH_MAX;

use super::exec::{INTERPRETER_DEPTH, Target};
use crate::control::{self, Answer};
use crate::memory::ProgramMemory;
use crate::sys::{self, Errno, Fd, address_of};
use crate::thread::Thread;

/// What the core hands over for an exec.
pub struct Prepared {
    pub program: Fd,
    pub shim: Fd,
    /// See `Inspection::Program`.
    pub launcher: &'static [u8],
}

impl Prepared {
    pub fn from(thread: &mut Thread, mut answer: Answer) -> Result<Self, Errno> {
        let launcher = ProgramMemory.view(thread.scratch.bytes(answer.text())?, answer.text().len());
        let mut files = answer.descriptors();
        let (program, shim) = files.next().zip(files.next()).ok_or(Errno(EPROTO))?;
        Ok(Self { program, shim, launcher })
    }
}

/// Covers its interpreters too, and also returns the words that `#!` lines put before a script.
pub fn inspect(thread: &mut Thread, target: Target) -> Result<(Prepared, &'static [u64]), Errno> {
    let is_empty = ProgramMemory.text(target.path, PATH_MAX).map_err(|_| Errno(EFAULT))?.is_empty();
    let open = |folder: u64, path: u64, flags: u32| {
        control::with_spare_descriptors(|| {
            Fd::from_result(sys::for_program(numbers::openat, [folder, path, (O_PATH | O_CLOEXEC | flags).into()]))
        })
    };
    let mut file = match target.flags as u32 {
        flags if is_empty && flags & AT_EMPTY_PATH != 0 => {
            Fd::from_result(sys::plain(numbers::fcntl, [target.folder, F_DUPFD_CLOEXEC.into(), 0]))?
        }
        flags => open(target.folder, target.path, if flags & AT_SYMLINK_NOFOLLOW == 0 { 0 } else { O_NOFOLLOW })?,
    };
    let mut words = [0; 2 * INTERPRETER_DEPTH];
    let mut first = words.len();
    for _ in 0..INTERPRETER_DEPTH {
        sys::for_program(
            numbers::faccessat2,
            [file.word(), address_of(c""), X_OK.into(), (AT_EMPTY_PATH | AT_EACCESS).into()],
        )?;
        let ids = [numbers::getuid, numbers::geteuid, numbers::getgid, numbers::getegid].map(|it| sys::plain(it, []));
        let is_privileged = ids[0] != ids[1] || ids[2] != ids[3];
        let answer = control::ask(Request::InspectExec { is_privileged }, thread.pages.id, Some(file.number()))?;
        if answer.reply.value == Inspection::Program as u32 {
            let words = ProgramMemory.read(thread.scratch.value(&words)?, size_of_val(&words))?;
            return Ok((Prepared::from(thread, answer)?, &bytemuck::cast_slice(words)[first..]));
        }
        for word in answer.text().rsplitn(2, |byte| *byte == 0) {
            first -= 1;
            words[first] = thread.scratch.text(&[word])?;
        }
        file = open(AT_FDCWD as u64, words[first], 0)?;
    }
    Err(Errno(ELOOP))
}
