//! Takes over the code in the process as it appears: at start-up, from the loader, and when the program makes some.

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use linux_raw_sys::general::*;

use crate::guard::{arena, territory};
use crate::libraries::{self, Library};
use crate::start::environment::{Auxiliary, Vectors};
use crate::sys::{self, Errno, Fd};
use crate::thread::Thread;
use crate::{arch, calls, quirks};

/// Whether the kernel stops the calls that patching has missed.
pub static HAS_BACKSTOP: AtomicBool = AtomicBool::new(false);

/// Returns where the shim's own statics are.
pub fn at_start(thread: &Thread, vectors: &Vectors, mut loaded: Vec<Library>) -> Result<Range<u64>, Errno> {
    quirks::replace_shell_seed();
    quirks::replace_temporary_names();
    let (vdso, mut statics) = (vectors.get(Auxiliary::Vdso), 0..0);
    if let Some((program, path)) = loaded.first_mut().zip(vectors.path_given_to_loader()) {
        program.path = path;
    }
    for (index, library) in loaded.iter().enumerate() {
        if index > 0 {
            territory::note_library(thread, library.extent.start);
        }
        if library.base == libraries::shim_base() {
            arena::note_image(library.extent.clone());
            statics = library.statics.clone();
            continue;
        } else if vdso == Some(library.extent.start) {
            continue;
        }
        if index > 0 && library.name().starts_with(b"ld-linux") {
            calls::note_loader(library.code.clone());
        } else if library.is_libc() {
            calls::note_libc(library.extent.clone());
        } else if quirks::concerns(library.name()) {
            quirks::apply_to_library(&sys::open(AT_FDCWD, library.path, O_RDONLY)?, library.base)?;
        }
        arch::patch_library(library)?;
    }
    vdso.map_or(Ok(()), |address| arch::redirect_vdso(libraries::vdso_image(address)))?;
    Ok(statics)
}

/// The loader has mapped all of `file` from `base` on, and none of it has run.
pub fn loaded(file: &Fd, base: u64, has_quirk: bool) -> Result<(), Errno> {
    if has_quirk {
        quirks::apply_to_library(file, base)?;
    }
    Library::loaded_at(base, file).map_or(Ok(()), |library| arch::patch_library(&library))
}

/// The program has made memory executable.
pub fn generated(range: Range<u64>, protection: u32) {
    if !HAS_BACKSTOP.load(Relaxed) {
        arch::patch_generated(range, protection);
    }
}
