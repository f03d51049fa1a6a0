//! A program's filter, as a variant's kernel enforces it.
//!
//! The shim has judged each of the program's calls already, so this holds a variant whose shim is hijacked. It is the
//! program's filter, after a list of the calls that the shim must make for itself. `docs/security.md` has that list.

use alloc::vec::Vec;

use super::analysis::Analysis;
use super::code::{JMP, LD_IMM, RET_K};
use super::{ARCH, CALLER, Instruction, MAX_INSTRUCTIONS, NUMBER, Rule, argument, verdict};
use crate::address_plan::CALL_PAGE_SIZE;
use crate::arch::{Constant, Number};
use crate::generated::constants::*;
use crate::generated::numbers::*;
use crate::table::legacy::LEGACY;
use crate::table::{Arguments, TABLE};
use crate::{Arch, Call};

/// The shim that is to work under the filter.
#[derive(Clone, Copy)]
pub struct Shim {
    /// Its page of calls.
    pub page: u64,
    pub pid: u32,
    pub leads: bool,
}

/// Waiting, signals, timers, its memory, its socket to the core, and questions about descriptors.
#[rustfmt::skip]
const ALWAYS: &[Number] = &[
    futex, sched_yield, ppoll, restart_syscall, getpid, gettid, getrandom, getcpu, clock_gettime, clock_getres, gettimeofday,
    rt_sigaction, rt_sigprocmask, rt_sigreturn, sigaltstack, timer_create, timer_settime, timer_delete,
    munmap, brk, arch_prctl, set_robust_list, exit, exit_group,
    sendmsg, recvmsg, close, dup3, statx, fstatfs, getsockopt, lseek, pread64,
];
/// The way into the next program, and its shim's start.
#[rustfmt::skip]
const FOR_EXEC: &[Number] = &[
    execve, execveat, faccessat, faccessat2, fchdir, getuid, geteuid, getgid, getegid,
    mmap, mprotect, pkey_alloc, pkey_mprotect, prctl, rseq, set_tid_address, get_robust_list, read, dup, pwrite64,
    madvise, mremap,
];
/// Its copies of files, and what it repeats in a form of its own. Its sandbox keeps these from the world.
#[rustfmt::skip]
const FOR_FOLLOWER: &[Number] = &[
    ftruncate, fallocate, pwrite64, mmap, fchdir, readlinkat, setgroups, setresgid, setresuid, capset,
    landlock_create_ruleset, landlock_add_rule, landlock_restrict_self,
];
/// The shim makes these with other integers than the program gave.
#[rustfmt::skip]
const ALTERED: &[Number] = &[
    clone, mremap, shmat, shmctl, semctl, personality, close_range, copy_file_range, epoll_pwait, shutdown, seccomp,
    setpriority, ioprio_set, sched_setaffinity, sched_setparam, sched_setscheduler, sched_setattr, rt_sigtimedwait,
];
/// Old calls whose arguments are among their modern call's, so that the shim can make them as the program did.
#[rustfmt::skip]
const OLD_FORMS: &[Number] = &[
    open, creat, access, readlink, mkdir, mknod, rmdir, unlink, chmod, chown, lchown, rename, link, symlink,
    pipe, dup2, accept, epoll_create, epoll_wait, eventfd, signalfd, inotify_init, semop, getpgrp,
];

const ALLOW: Rule = Rule::Verdict(verdict::ALLOW);
/// No verdict of the kernel's. It stands for the jump to the program's filter.
const OWN_FILTER: u32 = u32::MAX;
const OWN: Rule = Rule::Verdict(OWN_FILTER);
/// Past every call's number.
const END: u32 = 512;

fn is_any(number: u32, calls: &[Number]) -> bool {
    calls.iter().any(|call| call.on(Arch::NATIVE) == Some(number))
}

fn value(constant: Constant) -> u32 {
    constant.on(Arch::NATIVE) as u32
}

/// The arguments of the old call `number`, taken from the `modern` ones with which the shim would run it. `None` if
/// only the modern call can take them.
pub fn in_old_form(number: u32, given: Arguments, call: &Call, modern: Arguments) -> Option<Arguments> {
    let marks = core::array::from_fn(|position| 0x1000 + position as u64);
    let marked = is_any(number, OLD_FORMS).then(|| Call::from_registers(number, marks))?;
    let moved = |position: usize| marked.arguments.iter().position(|mark| *mark == marks[position]);
    (marked.spec.number == call.spec.number)
        .then(|| core::array::from_fn(|position| moved(position).map_or(given[position], |to| modern[to])))
}

/// What the kernel is to run for `filter`, which is valid.
pub fn wrap(filter: &[Instruction], shim: Shim) -> Vec<Instruction> {
    let mut analysis = Analysis::new(filter);
    let outlooks: Vec<_> = (0..=END).map(|number| analysis.of(number)).collect();
    let may_allow = |call: Number| call.on(Arch::NATIVE).is_some_and(|number| outlooks[number as usize].may_allow);
    let (may_exec, may_fork) =
        ([execve, execveat].into_iter().any(may_allow), [clone, fork, vfork].into_iter().any(may_allow));
    let from_shim = |number: u32| {
        let is = |call| is_any(number, &[call]);
        let outlook = outlooks[number as usize];
        let lines = TABLE.iter().filter(|spec| is(spec.number));
        let mut old_calls = LEGACY.iter().filter(|old| is(old.modern) && !OLD_FORMS.contains(&old.number));
        // The kernel gets copies of buffers, and every call from the shim's page.
        let pointers = if is_any(number, OLD_FORMS) { 0 } else { lines.fold(0, |all, spec| all | spec.addresses) };
        let is_altered = is_any(number, ALTERED) || outlook.depends_on(pointers);
        let is_free = is_any(number, ALWAYS)
            || may_exec && is_any(number, FOR_EXEC)
            || !shim.leads && is_any(number, FOR_FOLLOWER)
            || outlook.may_allow && is_altered
            || old_calls.any(|old| may_allow(old.number))
            || is(seccomp) && may_allow(prctl)
            || is(getcwd) && [chdir, fchdir].into_iter().any(may_allow);
        let may_read = may_allow(openat) && (may_exec || !shim.leads);
        if is_free { ALLOW } else { with_some_arguments(number, (!may_fork).then_some(shim.pid), may_read) }
    };
    // Where the backstop is a filter too, every call from elsewhere must reach it, or else it is the loader's.
    let elsewhere = if Arch::NATIVE == Arch::X86_64 { OWN } else { ALLOW };
    let by_caller = Rule::wide(CALLER, (!(CALL_PAGE_SIZE - 1), shim.page), Rule::by_number(END, from_shim), elsewhere);
    let mut wrapped = Rule::equal(ARCH, Arch::NATIVE.audit(), by_caller, OWN).compile();
    let end = wrapped.len();
    for (at, instruction) in wrapped.iter_mut().enumerate().filter(|(_, it)| (it.code, it.k) == (RET_K, OWN_FILTER)) {
        *instruction = Instruction::statement(JMP, (end - at - 1) as u32);
    }
    // A filter starts with 0 in its register.
    wrapped.push(Instruction::statement(LD_IMM, 0));
    if wrapped.len() + filter.len() <= MAX_INSTRUCTIONS {
        wrapped.extend_from_slice(filter);
    } else {
        const DENY: Rule = Rule::Verdict(verdict::ERRNO | EPERM.canonical() as u32);
        let by_number = Rule::by_number(END, |number| if outlooks[number as usize].may_allow { ALLOW } else { DENY });
        wrapped.extend(Rule::masked(NUMBER, (!(END - 1), 0), by_number, DENY).compile());
    }
    wrapped
}

/// The calls that the shim needs only in one form. `pid` is its process, if that can have no children.
fn with_some_arguments(number: u32, pid: Option<u32>, may_read: bool) -> Rule {
    let is = |calls: &[Number]| is_any(number, calls);
    let one_of = |position, constants: &[Constant]| {
        constants.iter().fold(OWN, |rest, constant| Rule::equal(argument(position), value(*constant), ALLOW, rest))
    };
    let without = |position, flags: &[Constant], otherwise| {
        Rule::masked(argument(position), (flags.iter().copied().map(value).sum(), 0), ALLOW, otherwise)
    };
    let only_path = || Rule::masked(argument(2), (value(O_PATH), 0), OWN, ALLOW);
    match () {
        () if is(&[mmap, mprotect, pkey_mprotect]) => without(2, &[PROT_EXEC], OWN),
        () if is(&[openat]) && may_read => without(2, &[O_WRONLY, O_RDWR, O_CREAT, O_TRUNC], only_path()),
        () if is(&[openat]) => only_path(),
        () if is(&[socketpair]) => one_of(0, &[AF_UNIX]),
        // Held output.
        () if is(&[sendto]) => Rule::wide(argument(4), (u64::MAX, 0), ALLOW, OWN),
        () if is(&[epoll_ctl]) => one_of(1, &[EPOLL_CTL_DEL]),
        () if is(&[fcntl]) => one_of(1, &[F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL]),
        () if is(&[prctl]) => one_of(0, &[PR_SET_SYSCALL_USER_DISPATCH, PR_SET_TSC]),
        () if is(&[prlimit64]) => Rule::equal(argument(0), 0, ALLOW, OWN),
        () if is(&[tgkill, rt_tgsigqueueinfo]) => pid.map_or(ALLOW, |pid| Rule::equal(argument(0), pid, ALLOW, OWN)),
        () => OWN,
    }
}
