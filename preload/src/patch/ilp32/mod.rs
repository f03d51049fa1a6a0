//! Writes over the program's code: a trap over each call, and a jump over a function that is to go elsewhere.
#![allow(unsafe_code)]

#[cfg(target_arch = "arm")]
mod arm;
#[cfg(target_arch = "arm")]
mod arm_sites;
mod bytes;
#[cfg(target_arch = "x86")]
mod i386;

use elf::ElfBytes;
use elf::endian::NativeEndian;
use linux_raw_sys::general::*;

use super::library::{self, CODE, Library};
use crate::arch::uaccess::{address_of, copy_to_user};
use crate::monitor::OrFail;
use crate::prelude::*;
use crate::{arch, mm, sys};
use bytes::Patch;

#[cfg(target_arch = "arm")]
use arm as isa;
#[cfg(target_arch = "x86")]
use i386 as isa;
pub use isa::tail_callee;

const RUNNABLE: u32 = PROT_READ | PROT_EXEC;

/// `pages` hold the patches, and have this `protection`.
fn apply(pages: Range<u64>, protection: u32, patches: &[Patch]) -> Result<(), Errno> {
    if patches.is_empty() {
        return Ok(());
    }
    let start = pages.start & !(mm::page_size() - 1);
    let protect = |protection: u32| mm::protect(start, pages.end - start, protection);
    let write = || patches.iter().try_for_each(|it| copy_to_user(it.address.into(), &it.bytes[..it.length]));
    if protection & PROT_WRITE != 0 {
        write()?;
    } else if protect(RUNNABLE | PROT_WRITE).is_ok() {
        write()?;
        protect(protection)?;
    } else {
        // A sealed mapping can still be written as a debugger does it.
        let memory = library::own_memory()?;
        patches.iter().try_for_each(|it| sys::write_all_at(memory.0, &it.bytes[..it.length], it.address.into()))?;
    }
    arch::flush_code(pages);
    Ok(())
}

pub fn patch_library(library: &Library) -> Result<(), Errno> {
    apply(library.code.clone(), RUNNABLE, &isa::patches_for_library(library)?)
}

pub fn patch_generated(range: Range<u64>, protection: u32) {
    let code = CODE.bytes(range.start, (range.end - range.start) as usize);
    apply(range.start..range.start + code.len() as u64, protection, &isa::patches_for_code(code))
        .or_fail("patch the calls in generated code");
}

/// Makes the function at `address`, which no thread is in, jump to `target`.
pub fn redirect(address: u64, target: u64) -> Result<(), Errno> {
    let jump = isa::jump(address as u32, target as u32);
    apply(jump.address.into()..jump.end(), RUNNABLE, &[jump])
}

extern "C" fn as_call<const NUMBER: u32>(a: u32, b: u32, c: u32) -> i32 {
    // SAFETY: the program asked for just this call.
    unsafe { arch::program_call(NUMBER, [a, b, c].map(u64::from)) as i32 }
}

/// The vDSO's functions answer without a call, so each is replaced by its call.
pub fn redirect_vdso(address: u64) -> Result<(), Errno> {
    let image = library::vdso_image(address);
    let target_of = |name: &str| match name {
        "__vdso_clock_gettime" => Some(as_call::<__NR_clock_gettime> as *const ()),
        "__vdso_clock_gettime64" => Some(as_call::<__NR_clock_gettime64> as _),
        "__vdso_clock_getres" => Some(as_call::<__NR_clock_getres> as _),
        "__vdso_clock_getres_time64" => Some(as_call::<__NR_clock_getres_time64> as _),
        "__vdso_gettimeofday" => Some(as_call::<__NR_gettimeofday> as _),
        "__vdso_getcpu" => Some(as_call::<__NR_getcpu> as _),
        #[cfg(target_arch = "x86")]
        "__vdso_time" => Some(as_call::<__NR_time> as _),
        _ => None,
    };
    let file = ElfBytes::<NativeEndian>::minimal_parse(image).ok();
    let (symbols, names) = file.and_then(|file| file.dynamic_symbol_table().ok()?).ok_or(Errno(ENOEXEC))?;
    let base = address_of(image);
    let mut jumps = Vec::new();
    for symbol in symbols {
        let Some(target) = names.get(symbol.st_name as usize).ok().and_then(target_of) else { continue };
        let function = base + symbol.st_value;
        let jump = isa::jump(function as u32, target as u32);
        if jump.length as u64 <= symbol.st_size {
            jumps.push(jump);
        } else {
            // So short a function is a branch to its body.
            jumps.push(isa::jump(isa::tail_callee(function).ok_or(Errno(ENOEXEC))? as u32, target as u32));
        }
    }
    apply(base..base + image.len() as u64, RUNNABLE, &jumps)
}

/// New code in memory that stays writable shows itself only by this call. That in other memory is patched already.
#[cfg(target_arch = "arm")]
pub fn on_cache_flush(context: &arch::Context) {
    let (number, [start, end, ..]) = context.call();
    if context.is_at_call() && number == arch::FLUSH_CACHE && start < end && arch::uaccess::is_writable(start) {
        patch_generated(start..end, PROT_READ | PROT_WRITE | PROT_EXEC);
    }
}
