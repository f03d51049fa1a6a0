//! glibc makes temporary names from a stack address. Its one generator, behind `mkstemp`, `mkdtemp`, `tmpnam` and
//! `sem_open` alike, is replaced by one that asks the kernel.
#![allow(unsafe_code)]

use core::ffi::{c_char, c_int};

use linux_raw_sys::general::*;
use mvx_abi::arch::Number;

use crate::arch;
use crate::arch::uaccess::address_of;
use crate::patch::{self, library};
use crate::prelude::*;

unsafe extern "C" {
    safe fn __errno_location() -> &'static mut c_int;
}

pub(super) const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const PLACEHOLDER: &[u8] = b"XXXXXX";
/// `TMP_MAX`.
const ATTEMPTS: usize = LETTERS.len().pow(3);

/// The generator has no name, but `mkstemp` is a jump to it.
pub fn replace_temporary_names() {
    if let Some(generator) = library::next_definition(c"mkstemp").and_then(patch::tail_callee) {
        let _ = patch::redirect(generator, generate as *const () as u64);
    }
}

unsafe extern "C" fn generate(template: *mut c_char, suffix: c_int, flags: u32, kind: c_int) -> c_int {
    // SAFETY: libc's callers pass a string that may be written.
    let name = unsafe {
        core::slice::from_raw_parts_mut(template.cast::<u8>(), core::ffi::CStr::from_ptr(template).count_bytes())
    };
    try_names(name, suffix, flags, kind)
        .map_or_else(|Errno(error)| (*__errno_location() = error as c_int, -1).1, |fd| fd as c_int)
}

fn try_names(name: &mut [u8], suffix: c_int, flags: u32, kind: c_int) -> Result<u64, Errno> {
    let end = usize::try_from(suffix).ok().and_then(|suffix| name.len().checked_sub(suffix));
    let end = end.filter(|end| name[..*end].ends_with(PLACEHOLDER)).ok_or(Errno(EINVAL))?;
    for _ in 0..ATTEMPTS {
        let mut random = 0u64;
        if !super::random::fill(bytemuck::bytes_of_mut(&mut random)) {
            return Err(Errno(EIO));
        }
        for letter in &mut name[end - PLACEHOLDER.len()..end] {
            *letter = LETTERS[(random % LETTERS.len() as u64) as usize];
            random /= LETTERS.len() as u64;
        }
        match claim(address_of(name), flags, kind) {
            Err(Errno(EEXIST)) => {}
            outcome => return outcome,
        }
    }
    Err(Errno(EEXIST))
}

/// glibc's kinds are a file, a directory, and a name alone.
fn claim(path: u64, flags: u32, kind: c_int) -> Result<u64, Errno> {
    let mut status = [0u64; 32];
    let call = |number: Number, c: u64, d: u32| {
        // SAFETY: the path is a string, and `status` is larger than any `stat`.
        checked(unsafe { arch::program_call(number.native(), [AT_FDCWD as u64, path, c, d.into()]) })
    };
    match kind {
        0 => call(numbers::openat, (flags & !O_ACCMODE | O_RDWR | O_CREAT | O_EXCL).into(), 0o600),
        1 => call(numbers::mkdirat, 0o700, 0),
        _ => match call(numbers::newfstatat, &raw mut status as u64, AT_SYMLINK_NOFOLLOW) {
            Ok(_) => Err(Errno(EEXIST)),
            Err(Errno(ENOENT)) => Ok(0),
            error => error,
        },
    }
}
