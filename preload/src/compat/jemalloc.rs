//! jemalloc reads the clock to age its free pages, at points that it draws from an address. With no ageing, it
//! does not.
//!
//! It also wakes its background thread whenever it frees pages, whose size differs between architectures. With no
//! ageing that thread has no work, so in a mixed run it is not started.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;

use mvx_abi::table::kinds::PATH_MAX;

use crate::arch::pkru::with_key_open;
use crate::arch::uaccess::copy_to_user;
use crate::check::{Checker, Outcome};
use crate::patch::{self, library};
use crate::prelude::*;
use crate::task::Thread;

/// jemalloc's weak symbol for options. A program's own definition, and `MALLOC_CONF`, still win.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static malloc_conf: &[u8; 34] = b"dirty_decay_ms:0,muzzy_decay_ms:0\0";

/// A jemalloc that is built into a program has a symbol of its own. But each also takes options from the text of this
/// link, which has a prefix if its functions do.
fn is_link_for_options(path: &[u8]) -> bool {
    path.strip_prefix(b"/etc/").is_some_and(|name| name.ends_with(b"malloc.conf") && !name.contains(&b'/'))
}

/// For a `readlinkat`. Where the host has no such link, jemalloc gets the options above.
pub fn read_link(checker: &mut Checker<'_>, call: &Call) -> Option<Outcome> {
    let ([_, path, buffer, room, ..], options) = (call.arguments, &malloc_conf[..malloc_conf.len() - 1]);
    (room == PATH_MAX as u64 && is_link_for_options(checker.memory().path(path))).then(|| {
        match checker.replicate(call)? {
            missing if missing == error(ENOENT) => Ok(copy_to_user(buffer, options).map(|()| options.len() as i64)?),
            result => Ok(result),
        }
    })
}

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
