//! Asks the kernel for its features, by calls that leave the process as it was.
#![allow(unsafe_code)]

use std::fs;

use libc::{c_long, c_ulong};

const PR_SET_SYSCALL_USER_DISPATCH: c_ulong = 59;
const PR_GET_MEMORY_MERGE: c_ulong = 68;
const LANDLOCK_CREATE_RULESET_VERSION: c_ulong = 1;

/// # Safety
/// The call must neither write to memory nor take anything away that the process uses.
unsafe fn query(number: c_long, [first, second, third]: [c_ulong; 3]) -> Option<c_ulong> {
    // SAFETY: the caller vouches for the call.
    unsafe { libc::syscall(number, first, second, third, 0 as c_ulong, 0 as c_ulong) }.try_into().ok()
}

fn setting(path: &str) -> Option<u32> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

pub fn has_user_dispatch() -> bool {
    // SAFETY: this switches dispatch off for the calling thread, which is as it starts.
    unsafe { query(libc::SYS_prctl, [PR_SET_SYSCALL_USER_DISPATCH, 0, 0]) }.is_some()
}

fn has_seccomp_action(action: u32) -> bool {
    let arguments = [libc::SECCOMP_GET_ACTION_AVAIL.into(), 0, &raw const action as c_ulong];
    // SAFETY: the kernel only reads `action`.
    unsafe { query(libc::SYS_seccomp, arguments) }.is_some()
}

pub fn has_seccomp_filters() -> bool {
    has_seccomp_action(libc::SECCOMP_RET_TRAP)
}

pub fn has_seccomp_notification() -> bool {
    has_seccomp_action(libc::SECCOMP_RET_USER_NOTIF)
}

pub fn landlock_abi() -> Option<u32> {
    // SAFETY: with this flag the call only returns the version.
    unsafe { query(libc::SYS_landlock_create_ruleset, [0, 0, LANDLOCK_CREATE_RULESET_VERSION]) }.map(|abi| abi as u32)
}

pub fn has_protection_keys() -> bool {
    // A freed key keeps its rights in the thread, so it is taken closed, as unused keys are.
    const PKEY_DISABLE_ACCESS: c_ulong = 1;
    // SAFETY: no page has the new key, and only that key is freed.
    unsafe {
        let key = query(libc::SYS_pkey_alloc, [0, PKEY_DISABLE_ACCESS, 0]);
        key.and_then(|key| query(libc::SYS_pkey_free, [key, 0, 0])).is_some()
    }
}

/// Whether a process may ask for all its pages to be merged.
pub fn has_page_merging() -> bool {
    // SAFETY: the call only returns a flag.
    unsafe { query(libc::SYS_prctl, [PR_GET_MEMORY_MERGE, 0, 0]) }.is_some()
}

pub fn is_merging_pages() -> bool {
    setting("/sys/kernel/mm/ksm/run") == Some(1)
}

pub fn randomizes_addresses() -> Option<bool> {
    setting("/proc/sys/kernel/randomize_va_space").map(|level| level > 0)
}

pub fn has_vsyscall_page() -> bool {
    fs::read("/proc/self/maps").is_ok_and(|maps| memchr::memmem::find(&maps, b" [vsyscall]\n").is_some())
}

/// Whether this process runs under qemu-user, which disguises the first of these links but not the second.
pub fn is_emulated() -> bool {
    let [shown, real] = ["/proc/self/exe", "/proc/thread-self/exe"].map(fs::read_link);
    matches!((shown, real), (Ok(shown), Ok(real)) if shown != real)
}

/// Why the core cannot inject the shim into a program on this host, if it cannot.
pub fn injection_obstacle() -> Option<&'static str> {
    // SAFETY: no process has this id.
    let answer = unsafe { query(libc::SYS_ptrace, [libc::PTRACE_CONT as c_ulong, 0, 0]) };
    let has_ptrace = answer.is_some() || std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH);
    match setting("/proc/sys/kernel/yama/ptrace_scope").unwrap_or(0) {
        _ if mvx_abi::Arch::NATIVE.word() != 8 => Some("mvx can monitor such a program only on x86-64 and AArch64"),
        _ if !has_ptrace => Some("mvx needs ptrace to start such a program, which this host forbids"),
        3.. => Some("mvx needs ptrace to start such a program, which kernel.yama.ptrace_scope = 3 forbids"),
        2 if !rustix::process::geteuid().is_root() => {
            Some("mvx needs ptrace to start such a program, which kernel.yama.ptrace_scope = 2 leaves to root")
        }
        _ => None,
    }
}
