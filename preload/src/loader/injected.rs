//! Takes over a program into which the core has injected the shim. Neither its loader nor its libc has run yet.

#![allow(unsafe_code)]

use core::ffi::CStr;

use elf::abi::{PT_INTERP, PT_PHDR};
use linux_raw_sys::general::*;
use mvx_abi::control::{Injection, LISTING_VARIABLE, Settings};

use super::initial_stack::{Auxiliary, STACK, Vectors};
use crate::arch::uaccess::{self, pointers, put_user};
use crate::mm::{self, near_code};
use crate::output::destination::LISTS_LIBRARIES;
use crate::patch::library::{self, LOADER_CODE, Library};
use crate::prelude::*;
use crate::{compat, patch, sys};

/// The stack with which the program has started.
pub static FIRST_STACK: AtomicU64 = AtomicU64::new(0);
/// Where the leader's `AT_RANDOM` bytes wait for the first call, or 0.
static RANDOM: AtomicU64 = AtomicU64::new(0);
static HIDES_VARIABLES: AtomicBool = AtomicBool::new(false);

/// The core has mapped all of the shim as code. Until this returns, no static can be written.
pub fn protect_own_image(page_size: u64) -> Option<Library> {
    let own = Library::mapped_at(uaccess::image_base(), c"")?;
    let code = own.code.start / page_size * page_size..own.code.end.next_multiple_of(page_size);
    let parts = [
        (own.extent.start..code.start, PROT_READ),
        (code.end..own.statics.start, PROT_READ),
        (own.statics.start / page_size * page_size..own.statics.end, mm::READ_WRITE),
    ];
    parts
        .into_iter()
        .try_for_each(|(part, protection)| mm::protect(part.start, part.end - part.start, protection).map(drop))
        .ok()?;
    Some(own)
}

/// Puts back the code that the core has overwritten.
pub fn restore_entry(&Injection { entry, overwritten, .. }: &Injection) -> Result<(), Errno> {
    let page = mm::page_of(entry);
    // SAFETY: the page is the program's, and read-only, so it has had no other change.
    put_user(page, &overwritten)
        .or_else(|_| unsafe { sys::raw::syscall(numbers::madvise, [page, 1, MADV_DONTNEED.into()]) }.map(drop))
}

/// What the kernel has mapped: the program, and its loader if it has one.
pub fn images(vectors: &Vectors) -> Vec<Library> {
    let [headers, count, loader] =
        [Auxiliary::Headers, Auxiliary::HeaderCount, Auxiliary::Loader].map(|key| vectors.get(key).unwrap_or(0));
    let at = |base| Library::new(c"", base, (headers, count as u16));
    // Without `PT_PHDR` they follow the ELF header.
    let base = at(0).segment(PT_PHDR).map(|linked| headers.wrapping_sub(linked));
    let program = base.map(at).or_else(|| Library::mapped_at(mm::page_of(headers), c"")).unwrap_or_else(|| at(0));
    let path = program
        .segment(PT_INTERP)
        .and_then(|path| CStr::from_bytes_until_nul(STACK.bytes(path, PATH_MAX as usize)).ok());
    [program].into_iter().chain(Library::mapped_at(loader, path.unwrap_or_default())).collect()
}

/// Patches the `images`.
pub fn take_over(settings: &Settings, vectors: &Vectors, images: &[Library]) -> Result<(), Errno> {
    let [.., last] = images else { return Ok(()) };
    // A loader can also be run as the program.
    let file = (images.len() == 1 && last.base != 0).then(|| last.image().ok()).flatten();
    let defines = |name| file.as_ref().is_some_and(|file| library::symbol(file.bytes(), name).is_some());
    let (is_glibcs, is_musls) = (last.name().starts_with(b"ld-linux") || defines("_rtld_global_ro"), defines("__dls3"));
    if is_glibcs {
        LOADER_CODE.set(last.code.clone());
    }
    let argument = |index| pointers(vectors.arguments).nth(index).map_or(&[][..], |it| STACK.path(it));
    let is_asked = images.len() == 1 && argument(1) == b"--list" || is_musls && argument(0).ends_with(b"ldd");
    let has_variable = is_glibcs && vectors.variables().any(|entry| entry.starts_with(LISTING_VARIABLE));
    LISTS_LIBRARIES.store((is_glibcs || is_musls) && is_asked || has_variable, Relaxed);
    HIDES_VARIABLES.store(settings.hides_loader_variables != 0 && is_glibcs, Relaxed);
    if settings.hides_loader_variables != 0 && !is_glibcs {
        vectors.reveal_loader_variables();
    }
    near_code::LIBRARIES.set(last.extent.clone());
    for image in images {
        if settings.is_go == 0 {
            compat::on_image(image);
        }
        patch::patch_library(image)?;
    }
    Ok(())
}

/// On AArch64, Go without libc makes no call before it notes where `AT_RANDOM` points. It has no canary.
pub(super) fn needs_random_at_once(settings: &Settings, vectors: &Vectors) -> bool {
    /// `ldr x0, [sp]`, where libc's entry has another instruction.
    const FIRST: u32 = 0xf940_03e0;
    let first = || uaccess::get_user::<u32>(vectors.get(Auxiliary::Entry)?).ok();
    Arch::NATIVE == Arch::Aarch64 && settings.is_go != 0 && first() == Some(FIRST)
}

/// libc notes where `AT_RANDOM` points before its first call, and takes its canary from there. So the canary stays each
/// variant's own, though from that call on the program finds the `leaders` bytes.
pub(super) fn share_random_later(leaders: [u8; 16]) -> Result<(), Errno> {
    let page = mm::map_anonymous(0, 1, MAP_PRIVATE)?;
    RANDOM.store(page, Relaxed);
    Ok(put_user(page, &leaders)?)
}

/// Sees at least the first calls from any place in the program: on x86-64, those always trap.
#[cfg(target_pointer_width = "64")]
pub fn on_call(caller: u64) {
    let vectors = || Vectors::at(FIRST_STACK.load(Relaxed));
    if let page @ 1.. = RANDOM.swap(0, Relaxed) {
        vectors().set(Auxiliary::Random, page);
    }
    if !LOADER_CODE.contains(caller) && HIDES_VARIABLES.swap(false, Relaxed) {
        vectors().reveal_loader_variables();
    }
}
