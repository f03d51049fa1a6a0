//! Patches libc's calls into jumps to the shim, and remembers where each went.
#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ffi::{CStr, c_char};

use linux_raw_sys::general::*;
use mvx_ring::patch_sites::FileKey;

use super::decoder::{self, Site};
use crate::libraries::Library;
use crate::lock::Lock;
use crate::sys::{self, Errno};

unsafe extern "C" {
    fn mvx_find_calls(path: *const c_char, base: u64) -> usize;
    fn mvx_write_wrappers(room: u64);
    fn mvx_activate();
}

/// The address after a call in libc, and the address after it in its wrapper. Both rise through the list.
static SITES: Lock<Vec<[u64; 2]>> = Lock::new(Vec::new());
static PATCHED: Lock<Vec<Site>> = Lock::new(Vec::new());

/// Called once, before the program has a second thread.
pub fn patch_libc(libc: &Library) -> Result<(), Errno> {
    let (memo, key) = (crate::arch::current_block().process.channel.pages.memo, file_key(libc)?);
    if !decoder::prepare(libc, memo.get(key).map(|sites| sites.map(|site| Site::unpack(site, libc.base)).collect())) {
        return Ok(());
    }
    // SAFETY: the path and base describe the loaded libc, whose code the library only reads here.
    let size = unsafe { mvx_find_calls(libc.path.as_ptr(), libc.base) };
    let room = sys::allocate(size.max(1))?;
    // Out of a jump's reach, libc stays as it is and the backstop takes its calls.
    if room.abs_diff(libc.base) < i32::MAX as u64 / 2 {
        // SAFETY: the room is ours and large enough, and no thread is inside the instructions that are replaced.
        unsafe {
            mvx_write_wrappers(room);
            sys::call(__NR_mprotect, [room, size as u64, (PROT_READ | PROT_EXEC).into()])?;
            mvx_activate();
        }
        let sites: Option<Vec<_>> =
            core::mem::take(&mut *PATCHED.lock()).iter().map(|site| site.pack(libc.base)).collect();
        memo.put(key, sites.unwrap_or_default().into_iter());
    }
    Ok(())
}

fn file_key(libc: &Library) -> Result<FileKey, Errno> {
    let status = sys::status(sys::open(AT_FDCWD, libc.path, O_PATH)?.number())?;
    let changed = (status.stx_ctime.tv_sec as u64) << 30 | u64::from(status.stx_ctime.tv_nsec);
    Ok([
        u64::from(status.stx_dev_major) << 32 | u64::from(status.stx_dev_minor),
        status.stx_ino,
        status.stx_size,
        changed,
    ])
}

/// For `patch.c`.
pub(super) extern "C" fn patched(call: u64, resume: u64, before: u64, after: u64) {
    PATCHED.lock().push(Site { call, before, after });
    SITES.lock().push([call + 2, resume]);
}

pub(super) extern "C" fn failed(message: *const c_char) -> ! {
    // SAFETY: the library passes string literals.
    crate::control::fail(format_args!("cannot patch libc: {:?}", unsafe { CStr::from_ptr(message) }))
}

/// Maps an address just after or at a call, from column `from` of `SITES` to the other.
fn translate(address: u64, from: usize) -> u64 {
    let sites = SITES.lock();
    let moved = |step: u64| {
        let index = sites.binary_search_by_key(&address.wrapping_add(step), |site| site[from]).ok()?;
        Some(sites[index][1 - from] - step)
    };
    moved(0).or_else(|| moved(2)).unwrap_or(address)
}

/// Where a thread in a wrapper would be in an unpatched libc. Unwinders know only that address.
pub(super) fn original_address(address: u64) -> u64 {
    translate(address, 1)
}

pub(super) fn patched_address(address: u64) -> u64 {
    translate(address, 0)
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
