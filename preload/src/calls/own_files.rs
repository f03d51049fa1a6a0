//! Files that each variant reads for itself, unchecked: its libraries, its locale data and its own `map_files`.

use core::ops::Range;

use linux_raw_sys::general::*;
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers;
use mvx_abi::table::kinds::PATH_MAX;
use mvx_abi::table::positions;
use mvx_abi::{Arch, Call, Class, procfs};

use super::descriptors::Special;
use super::root::open;
use super::{mixed, proc_files};
use crate::control::{self, OrFail};
use crate::extent::Extent;
use crate::guard::arena;
use crate::memory::ProgramMemory;
use crate::space::{SPACE, pages};
use crate::sys::{self, Fd, address_of, raw};
use crate::thread::Thread;
use crate::{intercept, libraries, quirks};

static LOADER: Extent = Extent::empty();
static LIBC: Extent = Extent::empty();

pub fn note_loader(code: Range<u64>) {
    LOADER.set(code);
}

pub fn note_libc(image: Range<u64>) {
    LIBC.set(image);
}

/// The file that the loader has open. Only on this may it work unchecked.
#[derive(Default)]
pub struct Loading {
    file: Option<i32>,
    has_quirk: bool,
    /// Its first mapping, which holds all the others.
    extent: Range<u64>,
}

#[inline]
pub fn is_in_loader(address: u64) -> bool {
    LOADER.holds(address)
}

pub fn is_in_libc(address: u64) -> bool {
    LIBC.holds(address)
}

impl Loading {
    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }
}

pub fn path_at(address: u64) -> &'static [u8] {
    ProgramMemory.text(address, PATH_MAX).unwrap_or_default()
}

#[inline]
pub fn run_locally(thread: &mut Thread, call: &Call) -> Option<i64> {
    if is_in_loader(thread.context().caller()) {
        return for_loader(thread, call);
    }
    let is_own_link = || path_at(call.arguments[1]).strip_prefix(b"/proc/self/map_files/").is_some_and(is_range);
    if call.spec.number == numbers::readlinkat && is_own_link() {
        return Some(sys::forward(call));
    }
    if thread.process.descriptors.has_special() { on_special_file(thread, call) } else { None }
}

fn is_range(name: &[u8]) -> bool {
    name.contains(&b'-') && procfs::range_length(name) == Some(name.len())
}

#[inline(never)]
fn on_special_file(thread: &mut Thread, call: &Call) -> Option<i64> {
    let special = |position: usize| match thread.process.descriptors.special(call.arguments[position] as i32)? {
        special @ (Special::Own(_) | Special::Addresses(_)) => Some((position, special)),
        _ => None,
    };
    let (position, real) = match positions(call.spec.descriptors).find_map(special)? {
        (position, Special::Own(real)) => (position, real),
        (position, Special::Addresses(id)) => return proc_files::run(thread, call, position, id),
        _ => return None,
    };
    let mut own = *call;
    own.arguments[position] = real as u64;
    match call.spec.number {
        numbers::mmap if call.arguments[2] == PROT_READ.into() => Some(raw(SPACE.lock().map(own.arguments))),
        numbers::getdents64 => Some(sys::forward(&own)),
        numbers::readlinkat | numbers::statx if is_range(path_at(call.arguments[1])) => Some(sys::forward(&own)),
        _ => only_reads(call).then(|| sys::forward(&own)),
    }
}

fn only_reads(call: &Call) -> bool {
    match call.spec.number {
        numbers::statx => path_at(call.arguments[1]).is_empty(),
        number => [numbers::read, numbers::pread64, numbers::lseek].contains(&number),
    }
}

#[cold]
fn for_loader(thread: &mut Thread, call: &Call) -> Option<i64> {
    let [first, second, third, fourth, fifth, _] = call.arguments;
    let is_loading = |fd: u64| thread.loading.file == Some(fd as i32);
    match call.spec.number {
        numbers::openat if call.spec.class == Class::Input && first as i32 == AT_FDCWD => {
            let file = open(thread, second, third as u32).map(Fd::keep);
            let has_quirk = quirks::concerns(libraries::file_name(path_at(second)));
            thread.loading = Loading { file: file.ok(), has_quirk, extent: 0..0 };
            Some(raw(file.map(|file| file as u64)))
        }
        numbers::close if is_loading(first) => {
            let (loading, file) = (core::mem::take(&mut thread.loading), Fd(first as i32));
            if !loading.extent.is_empty() {
                intercept::loaded(&file, loading.extent.start, loading.has_quirk).or_fail("take over a library");
            }
            Some(0)
        }
        numbers::mmap if fourth as u32 & MAP_SHARED == 0 && is_loading(fifth) => {
            let is_clear = fourth as u32 & MAP_FIXED == 0 || arena::keep_out(first, second).is_ok();
            let result = if is_clear { sys::forward(call) } else { return None };
            if thread.loading.extent.is_empty() {
                thread.loading.extent = sys::checked(result).map_or(0..0, |address| pages(address, second));
            }
            Some(result)
        }
        _ if only_reads(call) && is_loading(first) => Some(sys::forward(call)),
        numbers::statx if first as i32 == AT_FDCWD => {
            let status = |file: Fd| {
                sys::for_program(numbers::statx, [file.word(), address_of(c""), AT_EMPTY_PATH.into(), fourth, fifth])
            };
            Some(raw(open(thread, second, O_PATH).and_then(status)))
        }
        // AArch64's loader protects the code that it has just mapped against stray branches.
        numbers::mprotect
            if Arch::NATIVE == Arch::Aarch64
                && thread.loading.extent.contains(&first)
                && first.saturating_add(second) <= thread.loading.extent.end =>
        {
            Some(sys::forward(call))
        }
        numbers::readlinkat if path_at(second) == b"/proc/self/exe" => Some(sys::forward(call)),
        _ => None,
    }
}

/// Makes `fd`, which `call` has just opened to read, each variant's own if it is that kind of file.
pub fn adopt_if_own(thread: &mut Thread, call: &Call, fd: i32) {
    let (path, flags) = (path_at(call.arguments[1]), call.arguments[2] as u32);
    // libc opens its data with just these flags; tools that copy or archive it use others.
    let is_locale = flags & !(O_CLOEXEC | O_LARGEFILE) == 0
        && path.starts_with(b"/usr/lib/")
        && (path.starts_with(b"/usr/lib/locale/") || path.ends_with(b"/gconv/gconv-modules.cache"))
        && !path.windows(2).any(|pair| pair == b"..");
    let is_architectures =
        mixed::is_on() && flags & (O_DIRECTORY | O_PATH) == 0 && mixed::around_triplet(path).is_some();
    if !is_locale && !is_architectures {
        return;
    }
    let real = if thread.leads { Ok(fd) } else { open(thread, call.arguments[1], O_RDONLY).map(Fd::keep) };
    let real =
        real.unwrap_or_else(|_| control::fail(format_args!("a follower cannot open its own {}", path.escape_ascii())));
    thread.process.descriptors.set_special(fd, Special::Own(real));
}
