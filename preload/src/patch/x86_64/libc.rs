//! Patches libc's calls into jumps to the shim.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};

use linux_raw_sys::general::*;
use mvx_ring::patch_sites::FileKey;

use super::decoder::{self, Site};
use crate::patch::library::Library;
use crate::prelude::*;
use crate::sys::{self, Lock};
use crate::task::Thread;
use crate::{arch, mm, monitor};

unsafe extern "C" {
    fn mvx_find_calls(path: *const c_char, base: u64) -> usize;
    fn mvx_write_wrappers(room: u64);
    fn mvx_activate();
}

/// Each patched call, and the address after it in its wrapper.
static PATCHED: Lock<Vec<(Site, u64)>> = Lock::new(Vec::new());

/// Only libc makes calls often enough to be worth patching. It is there at start-up, before any second thread.
pub fn patch_calls(libc: &Library) -> Result<(), Errno> {
    let (log, key) = (Thread::with_current(|thread| thread.process().log.lock().clone()), file_key(libc)?);
    let known = log.patch_sites().get(key).map(|sites| sites.map(|site| Site::unpack(site, libc.base)).collect());
    if !decoder::prepare(libc, known) {
        return Ok(());
    }
    // SAFETY: the path and base describe the loaded libc, whose code the library only reads here.
    let size = unsafe { mvx_find_calls(libc.path.as_ptr(), libc.base) };
    let room = mm::map_anonymous(0, size.max(1) as u64, MAP_PRIVATE | MAP_NORESERVE)?;
    // Out of a jump's reach, libc stays as it is and the backstop takes its calls.
    if room.abs_diff(libc.base) < i32::MAX as u64 / 2 {
        // SAFETY: the room is ours and large enough, and the one thread is not in the instructions that are replaced.
        unsafe {
            mvx_write_wrappers(room);
            mm::protect(room, size as u64, PROT_READ | PROT_EXEC)?;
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

fn file_key(libc: &Library) -> Result<FileKey, Errno> {
    let status = sys::status(sys::open(AT_FDCWD, libc.path, O_PATH)?.0)?;
    let changed = (status.stx_ctime.tv_sec as u64) << 30 | u64::from(status.stx_ctime.tv_nsec);
    Ok([
        u64::from(status.stx_dev_major) << 32 | u64::from(status.stx_dev_minor),
        status.stx_ino,
        status.stx_size,
        changed,
    ])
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
