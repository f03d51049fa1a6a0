//! The shim's own calls, one line for each. The kernel can write only through a `&mut`, and none changes a mapping.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;
use linux_raw_sys::prctl::*;
use mvx_abi::generated::constants::IPC_STAT;
use mvx_abi::generated::structs::{SEMID_DS, SHMID_DS};

use super::raw::{Word, syscall};
use crate::arch;
use crate::arch::signal::NativeInfo;
use crate::prelude::*;

macro_rules! syscalls {
    ($($(#[$doc:meta])* $name:ident($($parameter:ident: $type:ty),*) => $number:ident($($argument:expr),*);)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name($($parameter: $type),*) -> Result<u64, Errno> {
            let arguments = [$(Word::word($argument)),*];
            // SAFETY: each line lets the kernel write only to a `&mut` of the size that the call needs.
            unsafe { syscall(numbers::$number, arguments) }
        }
    )*};
}

/// A timer's interval, and the time until it next fires.
pub type TimerSetting = [[u64; 2]; 2];
const NO_WAIT: &[u64; 2] = &[0; 2];
/// The same on every architecture that mvx has.
const FIONREAD: u32 = 0x541b;
const STAT: u64 = IPC_STAT.on(Arch::NATIVE) as u64;
/// While this is on, `timer_create` takes the id that it is given. Since Linux 6.15.
const PR_TIMER_CREATE_RESTORE_IDS: u32 = 77;

syscalls! {
    openat(directory: i32, path: impl Word, flags: u32) => openat(directory, path, flags, 0);
    access(path: impl Word) => faccessat(AT_FDCWD, path, 0);
    check_executable(fd: i32) => faccessat2(fd, c"", X_OK, AT_EMPTY_PATH | AT_EACCESS);
    readlinkat(directory: i32, path: &[u8], to: &mut [u8]) => readlinkat(directory, path, &mut *to, to.len());
    statx(directory: i32, path: impl Word, flags: u32, mask: u32, to: &mut statx) => statx(directory, path, flags, mask, to);

    pipe2(ends: &mut [i32; 2]) => pipe2(ends, O_CLOEXEC);
    socketpair(domain: u32, kind: u32, ends: &mut [i32; 2]) => socketpair(domain, kind, 0, ends);
    close(fd: i32) => close(fd);
    close_range(first: u32, last: u32, flags: u32) => close_range(first, last, flags);
    dup3(from: i32, to: i32, closes_on_exec: bool) => dup3(from, to, O_CLOEXEC * u32::from(closes_on_exec));
    dup_from(fd: i32, lowest: u64) => fcntl(fd, F_DUPFD, lowest);
    dup_cloexec(fd: i32, lowest: u64) => fcntl(fd, F_DUPFD_CLOEXEC, lowest);
    fd_flags(fd: i32) => fcntl(fd, F_GETFD);
    set_fd_flags(fd: i32, flags: u32) => fcntl(fd, F_SETFD, flags);
    file_flags(fd: i32) => fcntl(fd, F_GETFL);
    read(fd: i32, to: &mut [u8]) => read(fd, &mut *to, to.len());
    pread(fd: i32, to: &mut [u8], offset: u64) => pread64(fd, &mut *to, to.len(), offset);
    write(fd: i32, data: &[u8]) => write(fd, data, data.len());
    pwrite(fd: i32, data: &[u8], offset: u64) => pwrite64(fd, data, data.len(), offset);
    lseek(fd: i32, offset: u64, whence: u32) => lseek(fd, offset, whence);
    ftruncate(fd: i32, size: u64) => ftruncate(fd, size);
    punch_hole(fd: i32, start: u64, length: u64) => fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, length);
    reserve(fd: i32, start: u64, length: u64) => fallocate(fd, FALLOC_FL_KEEP_SIZE, start, length);
    pipe_size(fd: i32) => fcntl(fd, F_GETPIPE_SZ);
    unread_bytes(fd: i32, to: &mut u32) => ioctl(fd, FIONREAD, to);
    getdents(fd: i32, to: &mut [u8]) => getdents64(fd, &mut *to, to.len());
    getcwd(to: &mut [u8]) => getcwd(&mut *to, to.len());
    fchdir(fd: i32) => fchdir(fd);
    umask(mask: u32) => umask(mask);

    send(fd: i32, data: &[u8], flags: u32) => sendto(fd, data, data.len(), flags);
    setsockopt(fd: i32, level: u32, name: u32, value: &[u8]) => setsockopt(fd, level, name, value, value.len());
    epoll_remove(epoll: i32, fd: i32) => epoll_ctl(epoll, EPOLL_CTL_DEL, fd);
    /// Each is a `pollfd`.
    poll(fds: &mut [[i32; 2]], waits: bool) => ppoll(&mut *fds, fds.len(), (!waits).then_some(NO_WAIT));
    select_now(count: u64, set: &mut [u64]) => pselect6(count.min(64 * set.len() as u64), set, 0, 0, NO_WAIT);

    getpid() => getpid();
    gettid() => gettid();
    getuid() => getuid();
    geteuid() => geteuid();
    getgid() => getgid();
    getegid() => getegid();
    clear_groups() => setgroups(0);
    setresuid(id: u64) => setresuid(id, id, id);
    setresgid(id: u64) => setresgid(id, id, id);
    capset(header: &mut [u32; 2], sets: &[u32; 6]) => capset(header, sets);
    get_limit(resource: u32, to: &mut [u64; 2]) => prlimit64(0, resource, 0, to);
    set_limit(resource: u32, limit: &[u64; 2]) => prlimit64(0, resource, limit, 0);
    set_name(name: &[u8]) => prctl(PR_SET_NAME, name);
    get_name(to: &mut [u8; 16]) => prctl(PR_GET_NAME, to);
    set_mm_map(map: &[u64; 13]) => prctl(PR_SET_MM, PR_SET_MM_MAP, map, size_of_val(map));
    set_no_new_privs() => prctl(PR_SET_NO_NEW_PRIVS, 1);
    has_no_new_privs() => prctl(PR_GET_NO_NEW_PRIVS);
    /// `program` is a `sock_fprog`.
    set_seccomp_filter(flags: u32, program: &[usize; 2]) => seccomp(1, flags, program);
    landlock_create(handled: &u64) => landlock_create_ruleset(handled, 8);
    landlock_add_path(ruleset: i32, rule: &[u32; 3]) => landlock_add_rule(ruleset, 1, rule);
    landlock_restrict(ruleset: i32) => landlock_restrict_self(ruleset);
    get_tid_address(to: &mut u64) => prctl(PR_GET_TID_ADDRESS, to);
    get_robust_list(to: &mut u64, size: &mut usize) => get_robust_list(0, to, size);
    clear_robust_list() => set_robust_list(0, 3 * size_of::<usize>());
    unregister_rseq(area: u64, size: u32) => rseq(area, size, 1, arch::RSEQ_SIGNATURE);
    /// Fails with `ECHILD` if there is no child, not even one that has ended.
    find_child() => waitid(P_ALL, 0, 0, WEXITED | WNOHANG | WNOWAIT | __WALL, 0);
    execveat(directory: i32, path: u64, arguments: u64, variables: u64, flags: u32) => execveat(directory, path, arguments, variables, flags);
    execve(path: &[u8], arguments: u64, variables: u64) => execve(path, arguments, variables);
    exit_thread(status: u64) => exit(status);
    exit_group(status: u64) => exit_group(status);
    sched_yield() => sched_yield();
    futex_wait(word: &AtomicU32, seen: u32, limit: Option<&[u64; 2]>) => futex(word, FUTEX_WAIT, seen, limit);
    futex_wake(word: impl Word, flags: u32, count: u32) => futex(word, FUTEX_WAKE | flags, count);

    sigprocmask(mask: &u64, before: &mut u64) => rt_sigprocmask(SIG_SETMASK, mask, before, 8);
    block_signals(blocks: bool, set: &u64, before: &mut u64) => rt_sigprocmask(if blocks { SIG_BLOCK } else { SIG_UNBLOCK }, set, before, 8);
    pending_signals(to: &mut u64) => rt_sigpending(to, 8);
    take_pending_signal(set: &u64, info: &mut NativeInfo) => rt_sigtimedwait(set, info, NO_WAIT, 8);
    set_default_action(signal: u32) => rt_sigaction(signal, &[0u64; 4], 0, 8);
    tgkill(pid: u32, tid: u32, signal: u32) => tgkill(pid, tid, signal);
    queue_for_thread(pid: u32, tid: u32, signal: u32, info: &NativeInfo) => rt_tgsigqueueinfo(pid, tid, signal, info);
    queue_for_process(pid: u32, signal: u32, info: &NativeInfo) => rt_sigqueueinfo(pid, signal, info);

    clock_gettime(clock: u32, to: &mut [i64; 2]) => clock_gettime(clock, to);
    setitimer(which: u32, setting: &TimerSetting, before: &mut TimerSetting) => setitimer(which, setting, before);
    timer_create(clock: u32, event: impl Word, id: &mut u32) => timer_create(clock, event, id);
    timer_settime(id: u32, setting: &TimerSetting) => timer_settime(id, 0, setting, 0);
    timer_gettime(id: u32, to: &mut TimerSetting) => timer_gettime(id, to);
    timer_delete(id: u32) => timer_delete(id);
    /// 0 is off, 1 is on, and 2 only asks.
    restore_timer_ids(mode: u32) => prctl(PR_TIMER_CREATE_RESTORE_IDS, mode);

    getrandom(to: &mut u64) => getrandom(to, 8, GRND_INSECURE);
    program_break() => brk(0);
    #[cfg(target_pointer_width = "64")]
    pkey_alloc() => pkey_alloc(0, 0);
    segment_status(id: u64, to: &mut [u8; SHMID_DS.size(Arch::NATIVE)]) => shmctl(id, STAT, to);
    semaphore_status(id: u64, to: &mut [u8; SEMID_DS.size(Arch::NATIVE)]) => semctl(id, 0, STAT, to);
}
