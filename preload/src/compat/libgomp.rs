//! libgomp spins for a count of passes before it sleeps. A serial thread spins in vain, so the count is made 0.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};

use crate::patch::{self, library};
use crate::prelude::*;
use crate::task::Thread;

unsafe extern "C" {
    static mut environ: usize;
}

/// libc's function, until it has been replaced.
static GETENV: AtomicU64 = AtomicU64::new(0);

pub fn concerns(name: &[u8]) -> bool {
    name.starts_with(b"libgomp")
}

pub fn find_getenv() {
    GETENV.store(library::next_definition(c"getenv").unwrap_or(0), Relaxed);
}

/// Does nothing for another library. The program's environment stays as it is.
pub fn apply(image: &[u8]) -> Result<(), Errno> {
    let is_needed =
        library::symbol(image, "GOMP_parallel").is_some() && Thread::with_current(|it| it.process().is_serial());
    match is_needed.then(|| GETENV.swap(0, Relaxed)) {
        Some(function @ 1..) => patch::redirect(function, getenv as *const () as u64),
        _ => Ok(()),
    }
}

unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: callers pass a string, and `environ` is null or a list of strings that ends with a null.
    unsafe {
        let (name, list) = (CStr::from_ptr(name).to_bytes(), environ as *const *const c_char);
        if name == b"GOMP_SPINCOUNT" {
            return c"0".as_ptr();
        } else if name.is_empty() || list.is_null() {
            return core::ptr::null();
        }
        let entries = (0..).map(|index| *list.add(index)).take_while(|entry| !entry.is_null());
        let mut values =
            entries.filter_map(|entry| CStr::from_ptr(entry).to_bytes().strip_prefix(name)?.strip_prefix(b"="));
        values.next().map_or(core::ptr::null(), |value| value.as_ptr().cast())
    }
}
