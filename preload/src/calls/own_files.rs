//! Files that each variant reads for itself, unchecked: its libraries, its locale data and its own memory map.
//!
//! For these a follower tracks the leader's working folder and root.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::*;
use mvx_abi::canonical::Memory;
use mvx_abi::control::Ask;
use mvx_abi::generated::constants::OPEN_FLAGS;
use mvx_abi::generated::numbers;
use mvx_abi::table::kinds::PATH_MAX;
use mvx_abi::{Arch, Call, Class};

use super::descriptors::Special;
use super::mixed;
use crate::control::{self, OrFail};
use crate::exchange::Note;
use crate::extent::Extent;
use crate::guard::arena;
use crate::memory::ProgramMemory;
use crate::space::{SPACE, pages};
use crate::sys::{self, Errno, Fd, address_of, raw};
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
    let position = call.spec.descriptors.trailing_zeros() as usize;
    let Special::Own(real) = thread.process.descriptors.special(*call.arguments.get(position)? as i32)? else {
        return None;
    };
    let mut own = *call;
    own.arguments[position] = real as u64;
    match call.spec.number {
        numbers::mmap if call.arguments[2] == PROT_READ.into() => Some(raw(SPACE.lock().map(own.arguments))),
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

/// Opens the path at `address` as the leader would find it.
fn open(thread: &Thread, path: u64, flags: u32) -> Result<Fd, Errno> {
    let (root, flags) = (
        thread.process.root.load(Relaxed),
        u64::from(flags | O_CLOEXEC | if flags & O_PATH == 0 { O_LARGEFILE } else { 0 }),
    );
    if root >= 0 && path_at(path).starts_with(b"/") {
        let flags = OPEN_FLAGS.translate_flags(flags as i64, Arch::NATIVE, Arch::CANONICAL) as u64;
        let mut answer =
            control::ask_about(Ask::OpenInRoot, thread.pages.id, [flags, 0, 0], path_at(path), Some(root))?;
        return answer.descriptors().next().ok_or(Errno(linux_raw_sys::errno::EPROTO));
    }
    Fd::from_result(sys::for_program(numbers::openat, [AT_FDCWD as u64, path, flags]))
}

/// The `PROCESS` of `PROCESS` or `PROCESS/task/THREAD`.
fn without_thread(folder: &[u8]) -> Option<&[u8]> {
    let mut parts = folder.split(|byte| *byte == b'/');
    match [(); 4].map(|()| parts.next()) {
        [process, None, ..] => process,
        [process, Some(b"task"), Some(thread), None] if thread.iter().all(u8::is_ascii_digit) => process,
        _ => None,
    }
}

/// Makes `fd`, which `call` has just opened to read, each variant's own if it is that kind of file.
pub fn adopt_if_own(thread: &mut Thread, call: &Call, fd: i32) {
    let (path, flags) = (path_at(call.arguments[1]), call.arguments[2] as u32);
    let process = path.strip_prefix(b"/proc/").and_then(|rest| rest.strip_suffix(b"/maps"));
    // All threads of a process have the same map.
    let process = process.and_then(without_thread);
    let is_own_pid = |text| str::from_utf8(text).is_ok_and(|text| text.parse() == Ok(thread.process.pid.load(Relaxed)));
    let is_map = process.is_some_and(|process| process == b"self" || process == b"thread-self" || is_own_pid(process));
    // libc opens its data with just these flags; tools that copy or archive it use others.
    let is_locale = flags & !(O_CLOEXEC | O_LARGEFILE) == 0
        && path.starts_with(b"/usr/lib/")
        && (path.starts_with(b"/usr/lib/locale/") || path.ends_with(b"/gconv/gconv-modules.cache"))
        && !path.windows(2).any(|pair| pair == b"..");
    let is_architectures =
        mixed::is_on() && flags & (O_DIRECTORY | O_PATH) == 0 && mixed::around_triplet(path).is_some();
    let real = match (is_map, is_locale || is_architectures) {
        (false, false) => return,
        _ if thread.leads => Ok(fd),
        (true, _) => sys::open(AT_FDCWD, c"/proc/self/maps", O_RDONLY).map(Fd::keep),
        (_, true) => open(thread, call.arguments[1], O_RDONLY).map(Fd::keep),
    };
    let real =
        real.unwrap_or_else(|_| control::fail(format_args!("a follower cannot open its own {}", path.escape_ascii())));
    thread.process.descriptors.set_special(fd, Special::Own(real));
}

pub fn change_directory(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    let mut path = [0u8; PATH_MAX + 1];
    if result == 0 && thread.leads {
        let length = sys::for_program(numbers::getcwd, [sys::address_of_mut(&mut path), PATH_MAX as u64]).unwrap_or(0);
        thread.tell(Note::Folder, &path[..length as usize]);
    } else if let Some(told) = thread.hear(Note::Folder) {
        path[..PATH_MAX].iter_mut().zip(told).for_each(|(place, byte)| *place = *byte);
        // On another host the folder may not exist, and only a library by a relative path would need it.
        let folder = open(thread, address_of(&path), O_PATH).or_else(|_| sys::open(AT_FDCWD, c"/", O_PATH));
        let _ = folder.and_then(|folder| sys::plain(numbers::fchdir, [folder.word()]));
    }
    result
}

pub fn change_root(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    if result == 0 && !thread.leads {
        // Where the folder is missing, so is everything in it.
        let root = open(thread, call.arguments[0], O_PATH).or_else(|_| sys::open(AT_FDCWD, c"/dev/null", O_PATH));
        let root = root.and_then(|root| root.pass_through_exec().map(|()| root.keep())).or_fail("follow a chroot");
        drop(Fd(thread.process.root.swap(root, Relaxed)));
    }
    result
}
