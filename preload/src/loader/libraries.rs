//! Patches each library before it runs. Each variant maps its own, so most of the dynamic loader's calls are local.

use linux_raw_sys::general::*;
use mvx_abi::request::{Purpose, Request};

use super::initial_stack::{Auxiliary, Vectors};
use crate::arch::uaccess::{self, ProgramMemory, address_of};
use crate::check::{CallError, Checker, Outcome};
use crate::log::Note;
use crate::mm::{ADDRESS_SPACE, near_code};
use crate::monitor::{self, OrFail};
use crate::patch::library::{self, LIBC, LOADER_CODE, Library};
use crate::patch::{self};
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::syscalls::fs::mapped_writes::file_id;
use crate::syscalls::fs::{root, special};
use crate::task::{Loading, Process};
use crate::{compat, mm};

/// For what is `loaded` at start-up. Returns where the shim's own statics are.
pub fn at_start(process: &Process, vectors: &Vectors, loaded: &mut [Library]) -> Result<Range<u64>, Errno> {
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
            // First, since the image is out of reach from then on.
            library.hide_data()?;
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
    let libraries = loaded.iter().skip(1).filter(|it| vdso != Some(it.extent.start)).map(|it| it.extent.clone());
    near_code::LIBRARIES
        .set(libraries.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0));
    vdso.map_or(Ok(()), patch::redirect_vdso).map(|()| statics)
}

/// The loader has mapped all of `file`, and none of it has run.
fn take_over(process: &Process, file: &Fd, Loading { has_quirk, extent, .. }: Loading) -> Result<(), Errno> {
    patch::counter::note_new_code(false);
    if has_quirk {
        compat::on_library(file, extent.start)?;
    }
    let Some(library) = Library::loaded_at(extent.start, file) else { return Ok(()) };
    if process.settings.is_injected != 0 {
        compat::on_image(&library);
    }
    patch::patch_library(&library)
}

/// For a call from the dynamic loader's code. `None` if it is checked as any other.
#[cold]
pub fn on_call(checker: &mut Checker<'_>, loading: &mut Loading, call: &Call) -> Option<Outcome> {
    let (process, memory) = (checker.process, checker.memory());
    if (call.spec.number, call.spec.class, call.arguments[0] as i32) != (numbers::openat, Class::Input, AT_FDCWD) {
        return on_other_call(process, memory, loading, call).map(|result| Ok(raw(result)));
    }
    let has_quirk = compat::concerns_library(library::file_name(memory.path(call.arguments[1])));
    let file = open(checker, call).map(Fd::keep);
    *loading = Loading { fd: file.ok(), has_quirk, extent: 0..0 };
    Some(file.map(i64::from))
}

/// On one host, followers get the very file that the leader has opened, whatever is renamed meanwhile.
fn open(checker: &mut Checker<'_>, call: &Call) -> Result<Fd, CallError> {
    let (process, path) = (checker.process, checker.memory().path(call.arguments[1]));
    let open_own = || root::open(process, path, call.arguments[2] as u32);
    // Parallel threads take the loader's lock in any order.
    if !(process.is_one_build.load(Relaxed) && process.is_one_host.load(Relaxed) && process.is_serial()) {
        return Ok(open_own()?);
    }
    checker.check(call, Class::Input)?;
    let own = checker.leads().then(open_own).transpose();
    let offer = |file: &Fd| {
        let id = file_id(&sys::status(file.0).ok().filter(|status| sys::file_type(status) == S_IFREG)?);
        monitor::request(Request::MapFile { file: id, is_written: false }, Some(file.0)).ok().map(|_| id)
    };
    let id = own.as_ref().ok().and_then(|own| offer(own.as_ref()?));
    let own = checker.leave_with(call, own)?;
    let file = checker.share(Note::Mapping, id.unwrap_or_default());
    let own = own.map_or_else(
        || monitor::open(Request::OpenMapped { file, purpose: Purpose::Load }).or_else(|_| open_own()),
        Ok,
    );
    if !ADDRESS_SPACE.lock().files.has_file(file) {
        monitor::notify(Request::UnmapFile { file });
    }
    Ok(own?)
}

fn on_other_call(
    process: &Process,
    memory: ProgramMemory<'_>,
    loading: &mut Loading,
    call: &Call,
) -> Option<Result<u64, Errno>> {
    let ([first, second, _, fourth, fifth, _], open) = (call.arguments, loading.fd);
    let (is_loading, path) = (|fd: u64| open == Some(fd as i32), || memory.path(second));
    Some(match call.spec.number {
        numbers::close if is_loading(first) => {
            let (loaded, file) = (core::mem::take(loading), Fd(first as i32));
            if !loaded.extent.is_empty() {
                take_over(process, &file, loaded).or_fail("take over a library");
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
