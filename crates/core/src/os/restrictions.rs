//! What a service manager's hardening forbids the core, found out before it is tried in earnest.
#![allow(unsafe_code)]

use std::sync::LazyLock;

use nix::errno::Errno;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

type Call = (&'static str, libc::c_long);

const NEEDED: [Call; 8] = [
    ("seccomp", libc::SYS_seccomp),
    ("landlock_create_ruleset", libc::SYS_landlock_create_ruleset),
    ("landlock_add_rule", libc::SYS_landlock_add_rule),
    ("landlock_restrict_self", libc::SYS_landlock_restrict_self),
    ("pkey_alloc", libc::SYS_pkey_alloc),
    ("pkey_free", libc::SYS_pkey_free),
    ("pkey_mprotect", libc::SYS_pkey_mprotect),
    ("memfd_create", libc::SYS_memfd_create),
];
/// mvx can do without these, at the cost of static programs and of some details of a report.
const FOR_DEBUGGING: [Call; 2] = [("ptrace", libc::SYS_ptrace), ("pidfd_getfd", libc::SYS_pidfd_getfd)];

/// The calls for which an inherited seccomp filter kills the process. One that only fails them does no harm.
static FATAL: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let all = [&NEEDED[..], &FOR_DEBUGGING].concat();
    // SAFETY: the request takes no argument.
    let has_filter = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } > 0;
    let suspects = if has_filter && kills(&all) { &all[..] } else { &[] };
    suspects.iter().filter(|call| kills(&[**call])).map(|(name, _)| *name).collect()
});

fn kills(calls: &[Call]) -> bool {
    // SAFETY: the child makes only system calls, with arguments that the kernel refuses.
    match unsafe { fork() } {
        // SAFETY: as above.
        Ok(ForkResult::Child) => unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            calls.iter().for_each(|(_, number)| _ = libc::syscall(*number, -1i64, -1i64, -1i64, -1i64));
            libc::_exit(0)
        },
        Ok(ForkResult::Parent { child }) => matches!(waitpid(child, None), Ok(WaitStatus::Signaled(..))),
        Err(_) => false,
    }
}

/// Fails as the call would where it is refused, if making it would kill the core.
pub fn check_call(name: &str) -> nix::Result<()> {
    if FATAL.contains(&name) { Err(Errno::EPERM) } else { Ok(()) }
}

/// What keeps mvx from running at all, with the setting of a systemd unit that lifts it.
pub fn obstacle() -> Option<String> {
    let fatal = Vec::from_iter(NEEDED.iter().map(|(name, _)| *name).filter(|name| FATAL.contains(name))).join(" ");
    if !fatal.is_empty() {
        return Some(format!(
            "a seccomp filter kills calls that mvx needs; in a systemd unit, add SystemCallFilter={fatal}"
        ));
    }
    let (protection, flags) = (libc::PROT_WRITE | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses the place, and nothing uses the page.
    let is_refused = unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, protection, flags, -1, 0);
        let is_refused = page == libc::MAP_FAILED && matches!(Errno::last(), Errno::EPERM | Errno::EACCES);
        (page != libc::MAP_FAILED).then(|| libc::munmap(page, 1));
        is_refused
    };
    is_refused.then(|| {
        "mvx patches code, and may not write to any here; in a systemd unit, set MemoryDenyWriteExecute=no".into()
    })
}
