//! Patches libc's calls into jumps to the shim.
//!
//! Their list is passed on to children and across exec, since decoding is a quarter of an exec. A cache on disk that
//! others can write would choose what is patched.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};

use linux_raw_sys::general::*;

use super::decoder::{self, Site};
use crate::patch::library::Library;
use crate::prelude::*;
use crate::sys::Lock;
use crate::task::Thread;
use crate::{arch, mm, monitor};

unsafe extern "C" {
    fn mvx_find_calls(start: u64, end: u64) -> usize;
    fn mvx_write_wrappers(room: u64);
    fn mvx_activate();
}

/// Each patched call, and the address after it in its wrapper.
static PATCHED: Lock<Vec<(Site, u64)>> = Lock::new(Vec::new());

/// libc until it is patched, and the room for its wrappers, which must lie within a jump's reach.
static UNPATCHED: Lock<Option<(Library, u64)>> = Lock::new(None);
const ROOM: u64 = 128 << 10;

/// Only libc makes calls often enough to be worth patching. Until `patch_calls`, the backstop takes them.
pub fn prepare(libc: &Library) -> Result<(), Errno> {
    *UNPATCHED.lock() = Some((libc.clone(), mm::map_anonymous(0, ROOM, MAP_PRIVATE | MAP_NORESERVE)?));
    Ok(())
}

/// The process has one thread, and no other process has its memory.
pub fn patch_calls() -> Result<(), Errno> {
    let Some((libc, room)) = UNPATCHED.lock().take() else { return Ok(()) };
    let (log, mut hasher) = (Thread::with_current(|thread| thread.process().log.lock().clone()), blake3::Hasher::new());
    libc.fingerprint(&mut hasher);
    let key = bytemuck::cast(*hasher.finalize().as_bytes());
    let known = log.patch_sites().get(key).map(|sites| sites.map(|site| Site::unpack(site, libc.base)).collect());
    // SAFETY: the range is libc's code, which the library only reads here.
    let fits =
        decoder::prepare(&libc, known) && unsafe { mvx_find_calls(libc.code.start, libc.code.end) } as u64 <= ROOM;
    // Otherwise libc stays as it is.
    if fits && room.abs_diff(libc.base) < i32::MAX as u64 / 2 {
        // SAFETY: the room is ours and large enough. The one thread, and its signal frames, are moved along by `wrappers`.
        unsafe {
            mvx_write_wrappers(room);
            mm::protect(room, ROOM, PROT_READ | PROT_EXEC)?;
            mvx_activate();
            arch::wrappers::set(
                Vec::from_iter(PATCHED.lock().iter().map(|(site, resume)| [site.call + 2, *resume])).leak(),
            );
        }
        let sites: Option<Vec<_>> = PATCHED.lock().iter().map(|(site, _)| site.pack(libc.base)).collect();
        log.patch_sites().put(key, sites.unwrap_or_default().into_iter());
    }
    Ok(())
}

/// For `patch.c`.
extern "C" fn patched(call: u64, resume: u64, before: u64, after: u64) {
    PATCHED.lock().push((Site { call, before, after }, resume));
}

extern "C" fn failed(message: *const c_char) -> ! {
    // SAFETY: the library passes string literals.
    monitor::fail(format_args!("cannot patch libc: {:?}", unsafe { CStr::from_ptr(message) }))
}

// Hidden names for C to call: `no_mangle` would export them to the program.
core::arch::global_asm!(
    ".macro hidden_name name, function",
    r".globl \name; .hidden \name; \name: jmp \function",
    ".endm",
    "hidden_name mvx_patched, {}",
    "hidden_name mvx_patch_failed, {}",
    "hidden_name intercept_disasm_init, {}",
    "hidden_name intercept_disasm_next_instruction, {}",
    "hidden_name intercept_disasm_destroy, {}",
    sym patched,
    sym failed,
    sym decoder::begin,
    sym decoder::next,
    sym decoder::end,
);
