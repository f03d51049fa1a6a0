//! A follower's root and working directory. It keeps the leader's, to find its own files and to read no others.

use core::ffi::CStr;

use linux_raw_sys::general::*;
use mvx_abi::memory::Memory;
use mvx_abi::request::Request;
use mvx_abi::table::kinds::PATH_MAX;

use crate::check::{Checker, Outcome, Role};
use crate::log::Note;
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::Process;

/// As the kernel's.
const MAX_LINKS: u32 = 40;
/// What a follower that is outside the leader's root needs for an exec.
const SYSTEM_FILES: [&CStr; 4] = [c"/usr", c"/lib", c"/lib64", c"/etc/ld.so.cache"];

/// Opens `path` as the leader would find it.
pub fn open(process: &Process, path: &[u8], flags: u32) -> Result<Fd, Errno> {
    let flags = flags | O_CLOEXEC | if flags & O_PATH == 0 { O_LARGEFILE } else { 0 };
    match process.root.load(Relaxed) {
        root @ 0.. if path.starts_with(b"/") => open_in_root(root, path, flags),
        _ => {
            let mut string = [0; PATH_MAX + 1];
            string[..PATH_MAX].iter_mut().zip(path).for_each(|(place, byte)| *place = *byte);
            Fd::new(sys::openat(AT_FDCWD, &string, flags))
        }
    }
}

/// As `RESOLVE_IN_ROOT`. A follower's filter cannot see whether an `openat2` only reads, and the core must not lend
/// it its privileges.
fn open_in_root(root: i32, path: &[u8], flags: u32) -> Result<Fd, Errno> {
    let (mut rest, mut directories, mut links) = (path.to_vec(), Vec::<Fd>::new(), 0);
    loop {
        let here = directories.last().map_or(root, |directory| directory.0);
        let open = |name: &[u8], flags: u32| Fd::new(sys::openat(here, name, flags | O_NOFOLLOW));
        let Some(start) = rest.iter().position(|byte| *byte != b'/') else { return open(b".\0", flags) };
        let end = rest[start..].iter().position(|byte| *byte == b'/').map_or(rest.len(), |length| start + length);
        let (name, mut target) = ([&rest[start..end], b"\0"].concat(), [0; PATH_MAX]);
        rest.drain(..end);
        match sys::readlinkat(here, &name, &mut target) {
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

pub fn change_directory(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    checked(checker.replicate(call)?)?;
    match &mut checker.role {
        Role::Leader(leader) => {
            let mut path = [0; PATH_MAX];
            let length = sys::getcwd(&mut path).unwrap_or(0);
            leader.log.write_note(Note::Directory, &path[..length.saturating_sub(1) as usize]);
        }
        Role::Follower(follower) => {
            let path = follower.log.read_note(Note::Directory).unwrap_or_default();
            // On another host the directory may not exist, and only a library by a relative path would need it.
            let directory = open(checker.process, path, O_PATH).or_else(|_| open(checker.process, b"/", O_PATH));
            let _ = directory.and_then(|directory| sys::fchdir(directory.0));
        }
    }
    Ok(0)
}

pub fn change_root(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    checked(checker.replicate(call)?)?;
    let process = checker.process;
    // An emulator could not exec itself from inside the root.
    let may_repeat = process.settings.is_emulated == 0 && process.root.load(Relaxed) < 0;
    if checker.leads() || may_repeat && sys::program::forward(call).is_ok() {
        return Ok(0);
    }
    // Where the directory is missing, so is everything in it.
    let root = open(process, checker.memory().path(call.arguments[0]), O_PATH);
    let root = root.or_else(|_| sys::open(AT_FDCWD, c"/dev/null", O_PATH));
    let root = root.and_then(|root| root.keep_across_exec().map(|()| root.keep())).or_fail("follow a chroot");
    drop(Fd(process.root.swap(root, Relaxed)));
    let system = SYSTEM_FILES.map(|path| sys::open(AT_FDCWD, path, O_PATH));
    let _ = restrict_reading(system.iter().flatten().map(|file| file.0).chain([root]));
    monitor::notify(Request::Unconfined);
    Ok(0)
}

/// With Landlock, lets the calling thread read only beneath these files and directories from now on.
fn restrict_reading(allowed: impl Iterator<Item = i32>) -> Result<u64, Errno> {
    const READ_FILE: u32 = 1 << 2;
    const READ_DIRECTORY: u32 = 1 << 3;
    let ruleset = Fd::new(sys::landlock_create(&(READ_FILE | READ_DIRECTORY).into()))?;
    for fd in allowed {
        let add = |access| sys::landlock_add_path(ruleset.0, &[access, 0, fd as u32]);
        add(READ_FILE | READ_DIRECTORY).or_else(|_| add(READ_FILE))?;
    }
    sys::set_no_new_privs().and_then(|_| sys::landlock_restrict(ruleset.0))
}

/// `mount` reads a whole page of options, however short the string is.
pub fn mount(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    if let Ok(options) = checker.memory().text(call.arguments[4], PATH_MAX) {
        let mut page = options.to_vec();
        page.resize(PATH_MAX, 0);
        call.arguments[4] = checker.scratch.bytes(&page).unwrap_or(call.arguments[4]);
    }
    checker.replicate(call)
}
