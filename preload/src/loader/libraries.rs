//! Patches each library before it runs. Each variant has its own, so the dynamic loader's calls on them are local.

use linux_raw_sys::general::*;
use mvx_abi::request::Request;

use super::initial_stack::{Auxiliary, Vectors};
use crate::arch::uaccess::{self, ProgramMemory, address_of};
use crate::monitor::{self, OrFail};
use crate::patch::library::{self, LIBC, LOADER_CODE, Library};
use crate::patch::{self};
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::syscalls::fs::{root, special};
use crate::task::{Loading, Process};
use crate::{compat, mm};

/// For what is `loaded` at start-up. Returns where the shim's own statics are.
pub fn at_start(process: &Process, vectors: &Vectors, mut loaded: Vec<Library>) -> Result<Range<u64>, Errno> {
    compat::on_start();
    let (vdso, mut statics) = (vectors.get(Auxiliary::Vdso), 0..0);
    if let Some((program, path)) = loaded.first_mut().zip(vectors.path_given_to_loader()) {
        program.path = path;
    }
    for (index, library) in loaded.iter().enumerate() {
        if index > 0 && !process.settings.code.is_own(library.extent.start) {
            monitor::notify(Request::CodeMisplaced);
        }
        if library.base == uaccess::image_base() {
            uaccess::IMAGE.set(library.extent.start..mm::whole_pages(library.extent.end));
            statics = library.statics.clone();
            continue;
        } else if vdso == Some(library.extent.start) {
            continue;
        }
        if index > 0 && library.name().starts_with(b"ld-linux") {
            LOADER_CODE.set(library.code.clone());
        } else if library.is_libc() {
            LIBC.set(library.extent.clone());
        } else if compat::concerns_library(library.name()) {
            compat::on_library(&sys::open(AT_FDCWD, library.path, O_RDONLY)?, library.base)?;
        }
        patch::patch_library(library)?;
    }
    vdso.map_or(Ok(()), patch::redirect_vdso).map(|()| statics)
}

/// The loader has mapped all of `file`, and none of it has run.
fn take_over(file: &Fd, Loading { has_quirk, extent, .. }: Loading) -> Result<(), Errno> {
    if has_quirk {
        compat::on_library(file, extent.start)?;
    }
    Library::loaded_at(extent.start, file).map_or(Ok(()), |library| patch::patch_library(&library))
}

/// For a call from the dynamic loader's code. `None` if it is checked as any other.
#[cold]
pub fn on_call(
    process: &Process,
    memory: ProgramMemory<'_>,
    loading: &mut Loading,
    call: &Call,
) -> Option<Result<u64, Errno>> {
    let ([first, second, third, fourth, fifth, _], open) = (call.arguments, loading.fd);
    let (is_loading, path) = (|fd: u64| open == Some(fd as i32), || memory.path(second));
    Some(match call.spec.number {
        numbers::openat if call.spec.class == Class::Input && first as i32 == AT_FDCWD => {
            let fd = root::open(process, path(), third as u32).map(Fd::keep);
            *loading =
                Loading { fd: fd.ok(), has_quirk: compat::concerns_library(library::file_name(path())), extent: 0..0 };
            fd.map(|fd| fd as u64)
        }
        numbers::close if is_loading(first) => {
            let (loaded, file) = (core::mem::take(loading), Fd(first as i32));
            if !loaded.extent.is_empty() {
                take_over(&file, loaded).or_fail("take over a library");
            }
            Ok(0)
        }
        numbers::mmap if fourth as u32 & MAP_SHARED == 0 && is_loading(fifth) => {
            let address = sys::program::forward(call);
            if loading.extent.is_empty() {
                loading.extent = address.map_or(0..0, |address| mm::pages(address, second));
            }
            address
        }
        _ if special::only_reads(memory, call) && is_loading(first) => sys::program::forward(call),
        numbers::statx if first as i32 == AT_FDCWD => root::open(process, path(), O_PATH).and_then(|file| {
            sys::program::forward_with(call, [file.0 as u64, address_of(c""), AT_EMPTY_PATH.into(), fourth, fifth, 0])
        }),
        // AArch64's loader protects the code that it has just mapped against stray branches.
        numbers::mprotect
            if Arch::NATIVE == Arch::Aarch64
                && loading.extent.contains(&first)
                && first.saturating_add(second) <= loading.extent.end =>
        {
            sys::program::forward(call)
        }
        numbers::readlinkat if path() == b"/proc/self/exe" => sys::program::forward(call),
        _ => return None,
    })
}
