//! Writes over the program's code: a trap over each call, and a jump over a function that is to go elsewhere.
#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ops::Range;

use elf::ElfBytes;
use elf::endian::NativeEndian;
use linux_raw_sys::errno::ENOEXEC;
use linux_raw_sys::general::*;
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers::mprotect;

use super::{isa, program_call};
use crate::control::OrFail;
use crate::libraries::Library;
use crate::memory::ProgramMemory;
use crate::sys::{self, Errno};

/// Bytes to put at an address.
pub struct Patch {
    address: u32,
    bytes: [u8; 12],
    length: usize,
}

impl Patch {
    pub fn new(address: u32, code: &[u8]) -> Self {
        let mut bytes = [0; 12];
        bytes[..code.len()].copy_from_slice(code);
        Self { address, bytes, length: code.len() }
    }

    fn end(&self) -> u64 {
        u64::from(self.address) + self.length as u64
    }
}

const CODE: u32 = PROT_READ | PROT_EXEC;

/// `pages` hold the patches, and have this `protection`.
fn apply(pages: Range<u64>, protection: u32, patches: &[Patch]) -> Result<(), Errno> {
    if patches.is_empty() {
        return Ok(());
    }
    let start = pages.start & !(sys::page_size() - 1);
    // SAFETY: the pages stay executable throughout, and end up as they were.
    let protect = |protection: u32| unsafe { sys::call(mprotect, [start, pages.end - start, protection.into()]) };
    let write = || patches.iter().try_for_each(|it| ProgramMemory.write(it.address.into(), &it.bytes[..it.length]));
    if protection & PROT_WRITE != 0 {
        write()?;
    } else if protect(CODE | PROT_WRITE).is_ok() {
        write()?;
        protect(protection)?;
    } else {
        // A sealed mapping can still be written as a debugger does it.
        let memory = sys::open(AT_FDCWD, c"/proc/self/mem", O_RDWR)?;
        patches.iter().try_for_each(|it| sys::write_at(memory.number(), &it.bytes[..it.length], it.address.into()))?;
    }
    isa::flush_code(pages);
    Ok(())
}

pub fn patch_library(library: &Library) -> Result<(), Errno> {
    apply(library.code.clone(), CODE, &isa::patches_for_library(library)?)
}

pub fn patch_generated(range: Range<u64>, protection: u32) {
    let code = ProgramMemory.view(range.start, (range.end - range.start) as usize);
    apply(range.start..range.start + code.len() as u64, protection, &isa::patches_for_code(code))
        .or_fail("patch the calls in generated code");
}

/// Makes the function at `address`, which no thread is in, jump to `target`.
pub fn redirect(address: u64, target: u64) -> Result<(), Errno> {
    let jump = isa::jump(address as u32, target as u32);
    apply(jump.address.into()..jump.end(), CODE, &[jump])
}

extern "C" fn as_call<const NUMBER: u32>(a: u32, b: u32, c: u32) -> i32 {
    // SAFETY: the program asked for just this call.
    unsafe { program_call(NUMBER, [a, b, c].map(u64::from)) as i32 }
}

/// The vDSO's functions answer without a call, so each is replaced by its call.
pub fn redirect_vdso(image: &'static [u8]) -> Result<(), Errno> {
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
    let base = sys::address_of(image);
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
    apply(base..base + image.len() as u64, CODE, &jumps)
}
