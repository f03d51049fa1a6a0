//! Derives a variant's seccomp filter from the call table.
//!
//! | a call from | gets |
//! | --- | --- |
//! | the shim's page of calls, in a leader | held for the core if it is gated, failed if it is refused |
//! | that page, in a follower | failed if it could reach the world |
//! | anywhere else | only what the loader needs to reach the shim |

use libc::{EINVAL, ENOSYS, EPERM, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_TRAP, SECCOMP_RET_USER_NOTIF};
use mvx_abi::address_plan::CALL_PAGE_SIZE;
use mvx_abi::arch::Number;
use mvx_abi::control::{UFFDIO_API, UFFDIO_REGISTER};
use mvx_abi::generated::constants::{PR_SET_SECCOMP, PR_SET_SYSCALL_USER_DISPATCH};
use mvx_abi::generated::numbers::*;
use mvx_abi::table::TABLE;
use mvx_abi::table::legacy::LEGACY;
use mvx_abi::{Arch, Class, Spec};

use mvx_abi::seccomp::{ARCH, CALLER, NUMBER, Rule, argument};

const ALLOW: Rule = Rule::Verdict(SECCOMP_RET_ALLOW);
const NOTIFY: Rule = Rule::Verdict(SECCOMP_RET_USER_NOTIF);
const TRAP: Rule = Rule::Verdict(SECCOMP_RET_TRAP);
const DENY: Rule = fail(EPERM);
/// Past every call's number.
const END: u32 = 512;

/// Syscall User Dispatch traps a stray call before any filter sees it. Where there is none, the filter does that job.
const HAS_DISPATCH: bool = matches!(Arch::NATIVE, Arch::X86_64);
const AUDIT_ARCH: u32 = Arch::NATIVE.audit();
const VSYSCALL_PAGE: u64 = 0xffff_ffff_ff60_0000;

/// What the loader needs before the shim starts.
#[rustfmt::skip]
const FOR_LOADER: &[Number] = &[
    // To find and read libraries.
    read, pread64, lseek, close, newfstatat, fstat, statx, access, faccessat, faccessat2, readlink, readlinkat, getcwd,
    // To map them, and to set up the first thread.
    mmap, mprotect, munmap, brk, futex, uname, getpid, getrandom, arch_prctl, set_tid_address, set_robust_list, rseq,
    exit_group,
];
/// What a follower's shim, or its emulator, does for itself. None of its descriptors leads to the world.
#[rustfmt::skip]
const FOR_FOLLOWER: &[Number] = &[
    // On its control socket and its own memory files.
    close, close_range, dup3, write, writev, pwrite64, ftruncate, fallocate, lseek, sendmsg,
    // On its memory and its processes.
    mmap, mprotect, madvise, clone, execve, execveat, exit, exit_group,
    // To confine itself as its leader does.
    chroot, seccomp, landlock_add_rule, landlock_restrict_self,
];
/// Input, but it would reach the world, or take from it.
const NOT_FOR_FOLLOWER: &[Number] =
    &[socket, msgrcv, msgctl, semctl, shmctl, mq_notify, pidfd_open, inotify_add_watch, sync, syncfs];

const fn fail(error: i32) -> Rule {
    Rule::Verdict(SECCOMP_RET_ERRNO | error as u32)
}

fn is_any(number: u32, calls: &[Number]) -> bool {
    calls.iter().any(|call| call.on(Arch::NATIVE) == Some(number))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A leader, or a follower that may become one. Without a listener nothing can be gated.
    Leader { has_listener: bool },
    /// A follower that never leads.
    Follower,
}

/// `page` is the shim's, and `pass` lets the core's own last calls before the first exec through.
pub fn for_native(role: Role, page: u64, pass: u64) -> Rule {
    let lines = lines_by_number();
    let shims = |number: u32| from_shim(role, page, number, &lines[number as usize]);
    let from_page = Rule::by_number(END, shims);
    let elsewhere = Rule::wide(argument(5), (u64::MAX, pass), ALLOW, Rule::by_number(END, from_elsewhere));
    let by_caller = Rule::wide(CALLER, (!(CALL_PAGE_SIZE - 1), page), from_page, elsewhere);
    // The kernel runs no filter at all for a number that is allowed without a condition.
    let is_free = |number: &u32| from_elsewhere(*number) == ALLOW && shims(*number) == ALLOW;
    let native = (0..END).filter(is_free).fold(by_caller, |rest, number| Rule::equal(NUMBER, number, ALLOW, rest));
    Rule::equal(ARCH, AUDIT_ARCH, native, fail(ENOSYS))
}

/// An emulator makes its calls from anywhere, and signals its own threads.
pub fn for_emulated_follower() -> Rule {
    let lines = lines_by_number();
    let sandbox = |number: u32| from_shim(Role::Follower, 0, number, &lines[number as usize]);
    let rule = |number| if is_any(number, &[tgkill, kill]) { ALLOW } else { sandbox(number) };
    Rule::equal(ARCH, AUDIT_ARCH, Rule::by_number(END, rule), fail(ENOSYS))
}

/// Whether the filter for `role` needs a listener.
pub fn notifies(role: Role) -> bool {
    role == Role::Leader { has_listener: true } || !HAS_DISPATCH
}

fn only_reading(flags: usize, then: Rule, otherwise: Rule) -> Rule {
    let writing = libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC;
    Rule::masked(argument(flags), (writing as u32, 0), then, otherwise)
}

fn from_elsewhere(number: u32) -> Rule {
    // With no dispatch, only the core can tell whether the loader is still at work.
    let (pass, stop) = if HAS_DISPATCH { (ALLOW, DENY) } else { (NOTIFY, TRAP) };
    match () {
        () if is_any(number, FOR_LOADER) => pass,
        () if HAS_DISPATCH && is_any(number, &[sched_yield]) => ALLOW,
        () if is_any(number, &[openat]) => only_reading(2, pass, stop),
        () if is_any(number, &[prlimit64]) => Rule::wide(argument(2), (u64::MAX, 0), pass, stop),
        // The loader's message about a missing library.
        () if is_any(number, &[writev]) => Rule::equal(argument(0), 2, pass, stop),
        // The kernel serves the vsyscall page without asking the dispatcher.
        () if is_any(number, &[gettimeofday, time, getcpu]) => Rule::wide(CALLER, (!0xfff, VSYSCALL_PAGE), TRAP, stop),
        () => stop,
    }
}

/// The table's lines for each of this architecture's numbers, up to `END`.
fn lines_by_number() -> Vec<Vec<&'static Spec>> {
    let mut lines = vec![Vec::new(); END as usize + 1];
    let native = |number: Number| number.on(Arch::NATIVE).map(|number| number as usize);
    TABLE.iter().for_each(|spec| native(spec.number).into_iter().for_each(|number| lines[number].push(spec)));
    for (old, modern) in LEGACY.iter().filter_map(|legacy| native(legacy.number).zip(native(legacy.modern))) {
        lines[old] = lines[modern].clone();
    }
    lines
}

fn from_shim(role: Role, page: u64, number: u32, lines: &[&Spec]) -> Rule {
    let is = |call: Number| is_any(number, &[call]);
    match role {
        // The kernel resumes a sleep with the last, after a stop or a signal that another thread has taken.
        _ if is_any(number, &[pkey_alloc, pkey_mprotect, restart_syscall]) => ALLOW,
        // For copies of mapped files. With `UFFD_USER_MODE_ONLY` it cannot hold the kernel up.
        Role::Follower if is(userfaultfd) => Rule::masked(argument(0), (1, 1), ALLOW, DENY),
        Role::Follower if is(ioctl) => [UFFDIO_API, UFFDIO_REGISTER]
            .iter()
            .fold(DENY, |rest, request| Rule::equal(argument(1), *request, ALLOW, rest)),
        _ if is(clone3) || lines.iter().all(|line| line.class == Class::Refused) => fail(ENOSYS),
        _ if is(prctl) => control(page),
        Role::Leader { has_listener: true } if is(clone) => {
            Rule::masked(argument(0), (libc::CLONE_THREAD as u32, 0), NOTIFY, ALLOW)
        }
        Role::Leader { has_listener: true } if is(seccomp) => {
            Rule::equal(argument(0), libc::SECCOMP_SET_MODE_FILTER, NOTIFY, ALLOW)
        }
        Role::Leader { has_listener: true } if lines.iter().any(|line| line.is_gated) => NOTIFY,
        Role::Leader { .. } => ALLOW,
        Role::Follower => in_sandbox(number, lines),
    }
}

/// The dispatcher can be armed, for just the shim's page, and never disarmed.
fn control(page: u64) -> Rule {
    let settings = [(3, CALL_PAGE_SIZE), (2, page), (1, 1), (4, 0)];
    let exact =
        settings.iter().fold(ALLOW, |then, (at, value)| Rule::wide(argument(*at), (u64::MAX, *value), then, DENY));
    let others = Rule::equal(argument(0), PR_SET_SECCOMP.on(Arch::NATIVE) as u32, fail(EINVAL), ALLOW);
    Rule::equal(argument(0), PR_SET_SYSCALL_USER_DISPATCH.on(Arch::NATIVE) as u32, exact, others)
}

fn in_sandbox(number: u32, lines: &[&Spec]) -> Rule {
    let is = |call: Number| is_any(number, &[call]);
    let takes_pid = |line: &Spec| line.arguments.first().is_some_and(|it| it.name == "pid");
    match () {
        () if is(openat) => only_reading(2, ALLOW, fail(libc::EACCES)),
        () if is(open) => only_reading(1, ALLOW, fail(libc::EACCES)),
        // A datagram socket could send to any address.
        () if is(socketpair) => Rule::masked(argument(1), (0xf, libc::SOCK_SEQPACKET as u32), ALLOW, DENY),
        () if is(prlimit64) => Rule::equal(argument(0), 0, ALLOW, DENY),
        // Locks, leases and owners reach other processes.
        () if is(fcntl) => [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC, libc::F_GETFD, libc::F_SETFD, libc::F_GETFL]
            .iter()
            .fold(DENY, |rest, command| Rule::equal(argument(1), *command as u32, ALLOW, rest)),
        // The scheduling of the calling thread, and of no other.
        () if is(setpriority) || is(ioprio_set) => {
            let own = Rule::equal(argument(1), 0, ALLOW, DENY);
            Rule::equal(argument(0), is(ioprio_set).into(), own, DENY)
        }
        () if lines.iter().any(|line| line.is_repeated && takes_pid(line)) => Rule::equal(argument(0), 0, ALLOW, DENY),
        () if is_any(number, FOR_FOLLOWER) || lines.iter().any(|line| line.is_repeated) => ALLOW,
        () if is_any(number, NOT_FOR_FOLLOWER) => DENY,
        () if lines.iter().any(|line| matches!(line.class, Class::Critical | Class::Output)) => DENY,
        () => ALLOW,
    }
}
