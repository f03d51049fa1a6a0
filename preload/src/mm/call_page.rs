//! The first page of the arena, the only one from which the variant's filter takes any call.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;
use mvx_abi::address_plan::{CALL_PAGE_SIZE, arena_size};

use super::{pages, pkeys};
use crate::arch;
use crate::arch::uaccess::{ARENA, PRIVATE, get_user, put_user};
use crate::errno::Errno;

/// Moves the shim's calls to the page at `start`, and begins the arena there.
///
/// # Safety
/// The process has one thread.
pub unsafe fn begin(start: u64) -> Result<(), Errno> {
    let code = arch::call_instructions();
    pages::map_anonymous(start, CALL_PAGE_SIZE, MAP_PRIVATE | MAP_FIXED_NOREPLACE)?;
    (start..).zip(code).try_for_each(|(to, from)| put_user(to, &get_user::<u8>(from)?))?;
    arch::flush_code(start..start + CALL_PAGE_SIZE);
    pages::protect(start, CALL_PAGE_SIZE, PROT_READ | PROT_EXEC)?;
    // SAFETY: the copy has just been made; the rest is the caller's promise.
    unsafe { arch::use_calls_at(start) };
    ARENA.set(start..start + arena_size(start));
    PRIVATE.set(start..start + arena_size(start) / 2);
    pkeys::allocate();
    Ok(())
}
