//! jemalloc reads the clock to age its free pages, at points that it draws from an address. With no ageing, it
//! does not.
//!
//! It also wakes its background thread whenever it frees pages, whose size differs between architectures. With no
//! ageing that thread has no work, so in a mixed run it is not started.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;

use crate::arch::pkru::with_key_open;
use crate::patch::{self, library};
use crate::prelude::*;
use crate::task::Thread;

/// jemalloc's weak symbol for options. A program's own definition, and `MALLOC_CONF`, still win.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static malloc_conf: &[u8; 34] = b"dirty_decay_ms:0,muzzy_decay_ms:0\0";

/// `mallctlnametomib` and `mallctlbymib`, which together do what `mallctl` does.
static HALVES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

pub fn concerns(name: &[u8]) -> bool {
    name.starts_with(b"libjemalloc.so")
}

/// Does nothing to another library.
pub fn apply(image: &[u8], base: u64) -> Result<(), Errno> {
    let functions = ["mallctl", "mallctlnametomib", "mallctlbymib"].map(|name| library::symbol(image, name));
    let [Some(whole), Some(first), Some(second)] = functions else { return Ok(()) };
    HALVES.iter().zip([first, second]).for_each(|(half, offset)| half.store((base + offset) as usize, Relaxed));
    patch::redirect(base + whole, control as *const () as u64)
}

unsafe extern "C" fn control(name: *const c_char, old: usize, old_size: usize, new: usize, new_size: usize) -> c_int {
    type Translate = extern "C" fn(*const c_char, *mut usize, &mut usize) -> c_int;
    type Control = extern "C" fn(*const usize, usize, usize, usize, usize, usize) -> c_int;
    let ([first, second], is_mixed) = with_key_open(|| {
        (HALVES.each_ref().map(|half| half.load(Relaxed)), Thread::with_current(|thread| thread.process().is_mixed()))
    });
    // SAFETY: jemalloc's functions have these types, and its callers pass a string.
    let (translate, control, text) =
        unsafe { (transmute::<usize, Translate>(first), transmute::<usize, Control>(second), CStr::from_ptr(name)) };
    let (new, new_size) = if is_mixed && text == c"background_thread" { (0, 0) } else { (new, new_size) };
    let mut path = [0; 16];
    let mut length = path.len();
    match translate(name, path.as_mut_ptr(), &mut length) {
        0 => control(path.as_ptr(), length, old, old_size, new, new_size),
        error => error,
    }
}
