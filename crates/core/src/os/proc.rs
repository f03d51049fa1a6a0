//! Looks at other processes, through `/proc` and pidfds.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use procfs::FromRead;
use procfs::process::{MountInfo, Stat, Status};
use rustix::process::{Pid, PidfdFlags};

use crate::model::Usage;

/// A descriptor that becomes readable when the process has ended.
pub fn pidfd(pid: u32) -> io::Result<OwnedFd> {
    Ok(rustix::process::pidfd_open(Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?, PidfdFlags::empty())?)
}

pub fn copy_descriptor(pid: u32, number: i32) -> Option<OwnedFd> {
    super::restrictions::check_call("pidfd_getfd").ok()?;
    rustix::process::pidfd_getfd(pidfd(pid).ok()?, number, rustix::process::PidfdGetfdFlags::empty()).ok()
}

pub fn descriptor_path(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

pub fn path_of(file: impl AsFd) -> PathBuf {
    fs::read_link(descriptor_path(&file)).unwrap_or_default()
}

/// A program chooses the names in these files, and `procfs` would reject one that is not UTF-8.
fn read_text(path: String) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The `status` file of a process or a thread.
pub fn status(pid: u32) -> Option<Status> {
    Status::from_read(read_text(format!("/proc/{pid}/status")).as_bytes()).ok()
}

/// Whether a signal or a debugger has stopped the process.
pub fn is_stopped(pid: u32) -> bool {
    Stat::from_file(format!("/proc/{pid}/stat")).is_ok_and(|stat| matches!(stat.state, 'T' | 't'))
}

/// The processor time that a thread has used, and whether it sleeps in the kernel.
pub fn thread_usage(pid: u32, tid: u32) -> Option<(Duration, bool)> {
    let stat = Stat::from_file(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
    Some((Duration::from_millis((stat.utime + stat.stime) * 1000 / procfs::ticks_per_second()), stat.state == 'S'))
}

pub fn usage(pid: u32) -> Option<Usage> {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid as i32)).ok()?;
    let is_runnable = |task: fs::DirEntry| {
        let stat = fs::read(task.path().join("stat")).unwrap_or_default();
        matches!(stat.rsplit(|byte| *byte == b')').next(), Some([b' ', b'R' | b'D', ..]))
    };
    let is_runnable = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten().any(is_runnable);
    Some(Usage { used: clock.now().ok()?.into(), is_runnable })
}

/// How many processes the kernel has killed for lack of memory, on the whole host.
pub fn oom_kills() -> i64 {
    procfs::vmstat().ok().and_then(|counters| counters.get("oom_kill").copied()).unwrap_or(0)
}

/// The file or directory of its file system that a mount shows, in the namespace of `pid` or else in the core's.
pub fn mount_root(pid: u32, mount: u64) -> Option<PathBuf> {
    let text = [pid.to_string(), "self".into()].map(|pid| read_text(format!("/proc/{pid}/mountinfo"))).concat();
    let mut mounts = text.lines().filter_map(|line| MountInfo::from_line(line).ok());
    mounts.find(|info| info.mnt_id as u64 == mount).map(|info| info.root.into())
}

/// Compares the ids, capabilities, root and namespaces of two processes. False also if the core may not look.
pub fn have_same_privileges(one: u32, other: u32) -> bool {
    // A kernel may be built without a kind of namespace, so only the root must exist.
    const LINKS: [&str; 6] = ["root", "ns/mnt", "ns/user", "ns/net", "ns/ipc", "ns/uts"];
    let privileges = |pid: u32| {
        let it = status(pid)?;
        let ids = [it.ruid, it.euid, it.suid, it.fuid, it.rgid, it.egid, it.sgid, it.fgid];
        let capabilities = (it.capinh, it.capprm, it.capeff, it.capbnd, it.capamb, it.nonewprivs);
        let links = LINKS.map(|link| fs::metadata(format!("/proc/{pid}/{link}")).ok().map(|it| (it.dev(), it.ino())));
        links[0].and(Some((ids, it.groups, capabilities, links)))
    };
    privileges(one).is_some_and(|own| Some(own) == privileges(other))
}

/// As much as can be read at `address` in an open `/proc/PID/mem`.
pub fn read_memory(memory: &fs::File, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let length = memory.read_at(&mut bytes, address).unwrap_or(0);
    bytes.truncate(length);
    bytes
}

/// A process's `path`, which is as the core sees it, from that process's own root.
pub fn from_root_of(pid: u32, path: &std::path::Path) -> Option<PathBuf> {
    let root = fs::read_link(format!("/proc/{pid}/root")).unwrap_or("/".into());
    Some(std::path::Path::new("/").join(path.strip_prefix(root).ok()?))
}

/// The process's auxiliary vector, if it has `AT_SECURE`: its last exec has given it privileges, or left it two ids.
pub fn secure_vector(pid: u32) -> io::Result<Option<Vec<u8>>> {
    let vector = fs::read(format!("/proc/{pid}/auxv"))?;
    let mut entries = vector.chunks_exact(2 * size_of::<usize>()).map(bytemuck::pod_read_unaligned::<[usize; 2]>);
    let is_secure = entries.any(|[key, value]| key == libc::AT_SECURE as usize && value != 0);
    Ok(is_secure.then_some(vector))
}

/// The core's id for the thread that the process `pid` knows as `tid`.
pub fn thread_of(pid: u32, tid: u32) -> Option<u32> {
    let tasks = fs::read_dir(format!("/proc/{pid}/task"))
        .ok()?
        .filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok());
    let tasks = Vec::from_iter(tasks);
    // The two differ in a PID namespace of the program's.
    let is_it = |task: &u32| tasks.len() == 1 || status(*task).and_then(|it| it.nspid?.pop()) == Some(tid as i32);
    tasks.iter().copied().find(is_it)
}
