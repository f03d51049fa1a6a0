//! A follower's root and working directory. It keeps the leader's, to find its own files and to read no others.

use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::errno::ELOOP;
use linux_raw_sys::general::*;
use mvx_abi::Call;
use mvx_abi::generated::numbers;
use mvx_abi::request::Request;
use mvx_abi::table::kinds::PATH_MAX;

use super::landlock;
use super::own_files::path_at;
use crate::control::{self, OrFail};
use crate::exchange::Note;
use crate::sys::{self, Errno, Fd, address_of, address_of_mut};
use crate::thread::Thread;

/// As the kernel's.
const MAX_LINKS: u32 = 40;
/// What a follower that is outside the leader's root needs for an exec.
const SYSTEM_FILES: [&CStr; 4] = [c"/usr", c"/lib", c"/lib64", c"/etc/ld.so.cache"];

/// Opens the path at `address` as the leader would find it.
pub fn open(thread: &Thread, path: u64, flags: u32) -> Result<Fd, Errno> {
    let flags = flags | O_CLOEXEC | if flags & O_PATH == 0 { O_LARGEFILE } else { 0 };
    match thread.process.root.load(Relaxed) {
        root @ 0.. if path_at(path).starts_with(b"/") => open_in_root(root, path_at(path), flags),
        _ => Fd::from_result(sys::for_program(numbers::openat, [AT_FDCWD as u64, path, flags.into()])),
    }
}

/// As `RESOLVE_IN_ROOT`. A follower's filter cannot see whether an `openat2` only reads, and the core must not lend
/// it its privileges.
fn open_in_root(root: i32, path: &[u8], flags: u32) -> Result<Fd, Errno> {
    let (mut rest, mut directories, mut links) = (path.to_vec(), Vec::<Fd>::new(), 0);
    loop {
        let here = directories.last().map_or(root, Fd::number) as u64;
        let open = |name: &[u8], flags: u32| {
            Fd::from_result(sys::for_program(numbers::openat, [here, address_of(name), (flags | O_NOFOLLOW).into()]))
        };
        let Some(start) = rest.iter().position(|byte| *byte != b'/') else { return open(b".\0", flags) };
        let end = rest[start..].iter().position(|byte| *byte == b'/').map_or(rest.len(), |length| start + length);
        let (name, mut target) = ([&rest[start..end], b"\0"].concat(), [0; PATH_MAX]);
        rest.drain(..end);
        let read_link = [here, address_of(&*name), address_of_mut(&mut target), PATH_MAX as u64];
        match sys::for_program(numbers::readlinkat, read_link) {
            _ if name == b".\0" => {}
            _ if name == b"..\0" => drop(directories.pop()),
            Ok(_) if links == MAX_LINKS => return Err(Errno(ELOOP)),
            Ok(length) => {
                directories.truncate(if target[0] == b'/' { 0 } else { usize::MAX });
                (rest, links) = ([&target[..length as usize], &rest].concat(), links + 1);
            }
            Err(_) if rest.is_empty() => return open(&name, flags),
            Err(_) => directories.push(open(&name, O_PATH | O_DIRECTORY | O_CLOEXEC)?),
        }
    }
}

pub fn change_directory(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    let mut path = [0u8; PATH_MAX + 1];
    if result == 0 && thread.leads {
        let length = sys::for_program(numbers::getcwd, [address_of_mut(&mut path), PATH_MAX as u64]).unwrap_or(0);
        thread.tell(Note::Folder, &path[..length as usize]);
    } else if let Some(told) = thread.hear(Note::Folder) {
        path[..PATH_MAX].iter_mut().zip(told).for_each(|(place, byte)| *place = *byte);
        // On another host the directory may not exist, and only a library by a relative path would need it.
        let directory = open(thread, address_of(&path), O_PATH).or_else(|_| open(thread, address_of(c"/"), O_PATH));
        let _ = directory.and_then(|directory| sys::plain(numbers::fchdir, [directory.word()]));
    }
    result
}

pub fn change_root(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    let process = thread.process;
    // An emulator could not exec itself from inside the root.
    let repeats = || process.settings.is_emulated == 0 && process.root.load(Relaxed) < 0 && sys::forward(call) == 0;
    if result != 0 || thread.leads || repeats() {
        return result;
    }
    // Where the directory is missing, so is everything in it.
    let root = open(thread, call.arguments[0], O_PATH).or_else(|_| sys::open(AT_FDCWD, c"/dev/null", O_PATH));
    let root = root.and_then(|root| root.pass_through_exec().map(|()| root.keep())).or_fail("follow a chroot");
    drop(Fd(process.root.swap(root, Relaxed)));
    let system = SYSTEM_FILES.map(|path| sys::open(AT_FDCWD, path, O_PATH));
    let _ = landlock::restrict_reading(system.iter().flatten().map(Fd::number).chain([root]));
    tell_unconfined(thread);
    result
}

/// For the report.
pub fn tell_unconfined(thread: &Thread) {
    control::tell(Request::Unconfined, thread.pages.id);
}
