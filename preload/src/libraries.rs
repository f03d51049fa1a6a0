//! The libraries that the loader has mapped, and their symbols.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;

use elf::ElfBytes;
use elf::abi::{PF_X, PT_GNU_EH_FRAME, PT_LOAD};
use elf::endian::NativeEndian;
use elf::segment::Elf64_Phdr;

#[repr(C)]
struct Loaded {
    base: u64,
    path: *const c_char,
    headers: *const Elf64_Phdr,
    header_count: u16,
}

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Loaded, usize, &mut &mut dyn FnMut(&Library)) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn dlsym(handle: isize, name: *const c_char) -> u64;
    fn dlvsym(handle: isize, name: *const c_char, version: *const c_char) -> u64;
    static __ehdr_start: u8;
}

pub struct Library {
    pub path: &'static CStr,
    pub base: u64,
    pub code: Range<u64>,
    /// Its `.eh_frame_hdr`, which lists every function.
    pub function_index: &'static [u8],
}

impl Library {
    pub fn name(&self) -> &[u8] {
        file_name(self.path.to_bytes())
    }
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}

/// Uses libc, so only for start-up.
pub fn each(mut visit: impl FnMut(&Library)) {
    extern "C" fn one(loaded: &Loaded, _: usize, visit: &mut &mut dyn FnMut(&Library)) -> c_int {
        // SAFETY: the loader describes a library that it has mapped, and never unmaps one of start-up.
        let (path, headers) = unsafe {
            (CStr::from_ptr(loaded.path), core::slice::from_raw_parts(loaded.headers, loaded.header_count.into()))
        };
        let range = |header: &Elf64_Phdr| loaded.base + header.p_vaddr..loaded.base + header.p_vaddr + header.p_memsz;
        let code =
            headers.iter().find(|header| header.p_type == PT_LOAD && header.p_flags & PF_X != 0).map_or(0..0, range);
        let function_index = headers.iter().find(|header| header.p_type == PT_GNU_EH_FRAME).map_or(&[][..], |header| {
            // SAFETY: the segment is mapped and read-only.
            unsafe { core::slice::from_raw_parts(range(header).start as *const u8, header.p_memsz as usize) }
        });
        visit(&Library { path, base: loaded.base, code, function_index });
        0
    }
    let mut visit: &mut dyn FnMut(&Library) = &mut visit;
    // SAFETY: `one` takes the pointer as what it is.
    unsafe { dl_iterate_phdr(one, (&raw mut visit).cast()) };
}

/// The definition that the program would get without the shim. Uses libc, so only for start-up.
pub fn next_definition(name: &CStr) -> Option<u64> {
    const RTLD_NEXT: isize = -1;
    // Before 2.36, glibc would answer with the obsolete version of these.
    let is_versioned =
        cfg!(target_arch = "x86_64") && [c"pthread_cond_wait", c"pthread_cond_timedwait"].contains(&name);
    // SAFETY: the name and version are C strings.
    let address = unsafe {
        if is_versioned {
            dlvsym(RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3.2".as_ptr())
        } else {
            dlsym(RTLD_NEXT, name.as_ptr())
        }
    };
    (address != 0).then_some(address)
}

/// Where the ELF file `image` defines `name`, from its base.
pub fn symbol(image: &[u8], name: &str) -> Option<u64> {
    let data = ElfBytes::<NativeEndian>::minimal_parse(image).ok()?.find_common_data().ok()?;
    let (_, symbol) = data.gnu_hash?.find(name.as_bytes(), &data.dynsyms?, &data.dynsyms_strs?).ok()??;
    (!symbol.is_undefined()).then_some(symbol.st_value)
}

/// The whole vDSO, whose section headers come last.
pub fn vdso_image(address: u64) -> &'static [u8] {
    // SAFETY: the kernel maps a whole ELF file at the address that it gives.
    unsafe {
        let header = &*(address as *const elf::file::Elf64_Ehdr);
        let length = header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        core::slice::from_raw_parts(address as *const u8, length)
    }
}

pub fn shim_base() -> u64 {
    &raw const __ehdr_start as u64
}
