//! Decides whether a file that the leader has opened leads to a variant's memory or addresses, and masks those.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use bytemuck::Contiguous;
use mvx_abi::procfs::{AddressFile, ProcFile};
use nix::errno::Errno;
use rustix::fs::{AtFlags, OFlags, StatxAttributes, StatxFlags};
use rustix::mount::{OpenTreeFlags, open_tree};

use super::control::{Message, errno};
use crate::os::proc::{self, descriptor_path, mount_root, path_of};
use crate::os::shared::memory_file;
use crate::stream::Member;

/// Serves `Request::ExamineFile`.
pub(super) fn examine(message: &mut Message, pid: u32, known: Option<ProcFile>) -> Option<()> {
    let replier = message.replier()?;
    let file = match known {
        Some(file) => reopen(file),
        None => Ok(File::from(message.attachment()?)),
    };
    let answer = |file: File| {
        let Some(found) = identify(&file, message.sender, pid)? else {
            replier.answer(0, &[], &[]);
            return Ok(());
        };
        let kind = AddressFile::from_integer(found.kind).filter(|kind| *kind != AddressFile::MapFiles);
        let copy = kind.map(|kind| masked_copy(&file, kind)).transpose()?;
        replier.answer(1, bytemuck::bytes_of(&found), &Vec::from_iter(copy.as_ref().map(AsFd::as_fd)));
        Ok(())
    };
    file.and_then(answer).map_err(|error| replier.refuse(errno(error))).ok()
}

/// Gives a process a `file` of its own directory in `/proc`. The process may have exec'd a setuid program since it
/// asked, and left the reply's socket to another.
fn send_own(message: &mut Message, member: &Member, file: io::Result<OwnedFd>) -> Option<()> {
    let (replier, vector) = (message.replier()?, proc::secure_vector(message.sender).ok().flatten());
    let file = if vector.is_none() || vector == member.secure_vector { file } else { Err(Errno::EACCES.into()) };
    replier.answer_with(0, &[], file.map(|file| vec![file]));
    Some(())
}

/// Serves `Request::OpenProcFile`.
pub(super) fn open_own(message: &mut Message, member: &Member, kind: AddressFile) -> Option<()> {
    let own = ProcFile { kind: kind as u32, pid: message.sender, ..Default::default() };
    send_own(message, member, reopen(own).map(OwnedFd::from))
}

/// Serves `Request::OpenMem`.
pub(super) fn open_memory(message: &mut Message, member: &Member) -> Option<()> {
    let memory = File::options().write(true).open(format!("/proc/{}/mem", message.sender));
    send_own(message, member, memory.map(OwnedFd::from))
}

fn reopen(ProcFile { kind, pid, tid, .. }: ProcFile) -> io::Result<File> {
    let name = AddressFile::from_integer(kind).ok_or(Errno::EINVAL)?.name();
    File::open(if tid == 0 { format!("/proc/{pid}/{name}") } else { format!("/proc/{pid}/task/{tid}/{name}") })
}

/// `own_pid` is the id by which the process `sender` knows itself.
fn identify(file: &File, sender: u32, own_pid: u32) -> io::Result<Option<ProcFile>> {
    let (path, flags) = (path_of(file), rustix::fs::fcntl_getfl(file)?);
    if flags.contains(OFlags::PATH) {
        return Ok(None);
    } else if rustix::fs::fstatfs(file)?.f_type != rustix::fs::PROC_SUPER_MAGIC {
        // Logs and cursors, through `/proc/PID/fd` or `map_files`.
        return if path.as_os_str().as_bytes().starts_with(b"/memfd:mvx-") {
            Err(Errno::EACCES.into())
        } else {
            Ok(None)
        };
    }
    let status = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?;
    let is_cores_mount = status.stx_mnt_id
        == rustix::fs::statx(rustix::fs::CWD, "/proc", AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id;
    // A bind mount of a process's directory, or of one of its files, has a name of its own choosing.
    let bound = (!is_cores_mount)
        .then(|| mount_root(sender, status.stx_mnt_id))
        .filter(|root| root.as_deref() != Some(Path::new("/")));
    let path = match &bound {
        Some(Some(root)) if status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) => root,
        _ => &path,
    };
    let Some(kind) = path.file_name().and_then(|name| AddressFile::named(name.as_bytes())) else { return Ok(None) };
    let ids = match &bound {
        None => match ids_in(path) {
            None => return Ok(None),
            ids => ids,
        },
        Some(Some(root)) if root.iter().nth(1).and_then(number).is_none() => return Ok(None),
        Some(_) => None,
    };
    let (pid, tid) = ids.unwrap_or_default();
    let process = is_cores_mount.then(|| Some(proc::status(pid)?.tgid as u32)).flatten();
    let is_own = if is_cores_mount { process == Some(sender) } else { pid == own_pid };
    let is_binary = matches!(kind, AddressFile::Mem | AddressFile::Pagemap);
    // When in doubt, the process is taken for a variant.
    let is_outsider = !is_own && process.is_some_and(|process| !is_variant_or_core(process));
    match () {
        () if kind == AddressFile::Mem && flags.intersects(OFlags::WRONLY | OFlags::RDWR) => Err(Errno::EACCES.into()),
        () if is_outsider => Ok(None),
        () if is_binary && !is_own => Err(Errno::EACCES.into()),
        () => {
            let (pid, tid) = if is_cores_mount { (pid, tid) } else { (0, 0) };
            Ok(Some(ProcFile { kind: kind as u32, is_own: is_own.into(), pid, tid }))
        }
    }
}

fn number(name: &std::ffi::OsStr) -> Option<u32> {
    name.to_str()?.parse().ok()
}

/// Of a path that ends in `PID/NAME` or `PID/task/TID/NAME`.
fn ids_in(path: &Path) -> Option<(u32, u32)> {
    let mut directories = path.iter().rev().skip(1);
    let last = number(directories.next()?)?;
    let process = directories.next().filter(|name| *name == "task").and_then(|_| number(directories.next()?));
    Some(process.map_or((last, 0), |process| (process, last)))
}

/// The core is a subreaper, so every process of its run descends from it. A daemon on this host has variants too.
fn is_variant_or_core(pid: u32) -> bool {
    let parent = |pid: &u32| Some(proc::status(*pid)?.ppid as u32).filter(|parent| *parent != 0);
    let has_shim = || {
        let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        memchr::memmem::find(&maps, b"/memfd:mvx-log").is_some()
    };
    std::iter::successors(Some(pid), parent).take(1024).any(|ancestor| ancestor == std::process::id())
        || proc::status(pid).and_then(|status| status.seccomp) != Some(0) && has_shim()
}

/// Open only to read. What the core may not read is left out.
fn masked_copy(file: &File, kind: AddressFile) -> io::Result<OwnedFd> {
    let (mut text, mut piece) = (Vec::new(), [0; 8192]);
    let is_text = !matches!(kind, AddressFile::Mem | AddressFile::Pagemap);
    while let Some(Ok(length @ 1..)) = is_text.then(|| file.read_at(&mut piece, text.len() as u64)) {
        text.extend_from_slice(&piece[..length]);
    }
    let mut copy = memory_file(kind.name())?;
    copy.write_all(&kind.mask(&text))?;
    copy.set_permissions(Permissions::from_mode(0o444))?;
    let mut copy = File::open(descriptor_path(&copy))?;
    // The program may have read some of a descriptor that it has received.
    copy.seek(io::SeekFrom::Start((&mut &*file).stream_position().unwrap_or(0).min(text.len() as u64)))?;
    Ok(copy.into())
}

/// Serves `Request::PathOf`.
pub(super) fn send_path(message: &mut Message) -> Option<()> {
    let (replier, file) = message.replier().zip(message.attachment())?;
    let path = proc::from_root_of(message.sender, &path_of(&file)).unwrap_or_default();
    replier.answer(0, path.as_os_str().as_bytes(), &[]);
    Some(())
}

/// Serves `Request::OpenFdDirectory`. As a mount of its own it has no parent, so it is no way out of a `chroot`.
pub(super) fn open_descriptors(message: &mut Message, member: &Member) -> Option<()> {
    let path = format!("/proc/{}/fd", message.sender);
    let mount = open_tree(rustix::fs::CWD, &path, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC);
    // That takes CAP_SYS_ADMIN.
    let directory =
        mount.or_else(|_| rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, rustix::fs::Mode::empty()));
    send_own(message, member, directory.map_err(|_| Errno::EACCES.into()))
}
