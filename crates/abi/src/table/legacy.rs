//! Calls that only some architectures have, or have in another shape, rewritten to the form that all have.

use super::forms::*;
use super::rewriter::{Answer, Modern, Register, Rewriter, modern};
use crate::arch::Number;
use crate::generated::{constants::*, numbers};
use crate::memory::Memory;

pub struct Legacy {
    pub name: &'static str,
    pub number: Number,
    /// What it usually becomes.
    pub modern: Number,
    pub(super) old: Old,
}

/// Lines of `old(arguments) = modern(values);`. A line that starts with `[narrow]` holds only on 32-bit architectures,
/// and one that ends with `unless` may choose another call.
macro_rules! legacy {
    ($r:ident; $($([$only:ident])? $name:ident($($argument:ident),*) = $modern:ident($($value:expr),*) $(unless $other:expr)?;)*) => {
        #[derive(Clone, Copy)]
        #[allow(non_camel_case_types)]
        pub(super) enum Old { $($name),* }

        pub const LEGACY: &[Legacy] = &[$(Legacy {
            name: stringify!($name),
            number: numbers::$name$(.$only())?,
            modern: numbers::$modern,
            old: Old::$name,
        }),*];

        #[inline]
        pub(super) fn rewrite<M: Memory>(old: Old, $r: &mut Rewriter<'_, M>) -> Modern {
            match old {
                $(Old::$name => {
                    let [$($argument,)* ..] = $r.registers;
                    $(if let Some(other) = $other {
                        return other;
                    })?
                    modern(numbers::$modern, [$(Register::value($value, M::ARCH)),*])
                })*
            }
        }
    };
}

legacy! {
    r;
    open(path, flags, mode) = openat(AT_FDCWD, path, flags, mode);
    creat(path, mode) = openat(AT_FDCWD, path, [O_CREAT, O_WRONLY, O_TRUNC], mode);
    // A 32-bit libc makes every stat a statx, and none of the older calls mounts.
    newfstatat(dir, path, buf, flags) = statx(dir, path, flags | AT_NO_AUTOMOUNT.value(M::ARCH), STATX_BASIC_STATS, r.output(buf, STATUS));
    stat(path, buf) = statx(AT_FDCWD, path, AT_NO_AUTOMOUNT, STATX_BASIC_STATS, r.output(buf, STATUS));
    lstat(path, buf) = statx(AT_FDCWD, path, [AT_NO_AUTOMOUNT, AT_SYMLINK_NOFOLLOW], STATX_BASIC_STATS, r.output(buf, STATUS));
    // A negative descriptor must not come to mean the working directory.
    fstat(fd, buf) = statx((fd as i32).max(-1) as u64, r.words([0]), [AT_NO_AUTOMOUNT, AT_EMPTY_PATH], STATX_BASIC_STATS, r.output(buf, STATUS));
    access(path, mode) = faccessat(AT_FDCWD, path, mode);
    readlink(path, buf, size) = readlinkat(AT_FDCWD, path, buf, size);
    mkdir(path, mode) = mkdirat(AT_FDCWD, path, mode);
    mknod(path, mode, device) = mknodat(AT_FDCWD, path, mode, device);
    rmdir(path) = unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
    unlink(path) = unlinkat(AT_FDCWD, path, 0);
    chmod(path, mode) = fchmodat(AT_FDCWD, path, mode);
    chown(path, owner, group) = fchownat(AT_FDCWD, path, owner, group, 0);
    lchown(path, owner, group) = fchownat(AT_FDCWD, path, owner, group, AT_SYMLINK_NOFOLLOW);
    rename(old, new) = renameat(AT_FDCWD, old, AT_FDCWD, new);
    link(old, new) = linkat(AT_FDCWD, old, AT_FDCWD, new, 0);
    symlink(target, path) = symlinkat(target, AT_FDCWD, path);
    utime(path, times) = utimensat(AT_FDCWD, path, r.input(times, &SECONDS.twice()), 0);
    utimes(path, times) = utimensat(AT_FDCWD, path, r.input(times, &MICROSECONDS.twice()), 0);
    futimesat(dir, path, times) = utimensat(dir, path, r.input(times, &MICROSECONDS.twice()), 0);
    pipe(fds) = pipe2(fds, 0);
    dup2(fd, newfd) = dup3(fd, newfd, 0) unless r.same_descriptor(fd, newfd);
    accept(fd, addr, addrlen) = accept4(fd, addr, addrlen, 0);
    poll(fds, count, timeout) = ppoll(fds, count, r.milliseconds(timeout), 0, 0);
    select(count, read, write, except, timeout) = pselect6(count, read, write, except, r.update(timeout, TIMEOUT), 0);
    pause() = ppoll(0, 0, 0, 0, 0);
    // The size means nothing, but must be positive.
    epoll_create(size) = epoll_create1(u64::from(size as i32 <= 0));
    epoll_wait(fd, events, count, timeout) = epoll_pwait(fd, events, count, timeout, 0, 0);
    eventfd(value) = eventfd2(value, 0);
    signalfd(fd, mask, size) = signalfd4(fd, mask, size, 0);
    inotify_init() = inotify_init1(0);
    time(time) = clock_gettime(CLOCK_REALTIME_COARSE, r.seconds(time));
    gettimeofday(time, zone) = clock_gettime(CLOCK_REALTIME, r.output(time, MICROSECONDS))
        unless (time == 0 || zone != 0).then(|| modern(numbers::gettimeofday, [time, zone]));
    alarm(seconds) = setitimer(ITIMER_REAL, r.alarm(seconds), r.answering(Answer::Alarm));
    semop(id, operations, count) = semtimedop(id, operations, count, 0);
    getpgrp() = getpgid(0);
    getrlimit(resource, old) = prlimit64(0, resource, 0, r.output(old, LIMIT));
    setrlimit(resource, new) = prlimit64(0, resource, r.input(new, LIMIT), 0);
    fork() = clone(SIGCHLD);
    vfork() = clone([CLONE_VM, CLONE_VFORK, SIGCHLD]);

    // 64-bit arguments in two registers.
    [narrow] mmap(address, length, prot, flags, fd, pages) = mmap(address, length, prot, flags, fd, pages * super::narrow::MAP_UNIT);
    [narrow] lseek(fd, high, low, position, whence) = lseek(fd, r.answer(Answer::Stored(position), high << 32 | low), whence);
    [narrow] pread64(fd, buf, count) = pread64(fd, buf, count, r.pair(3));
    [narrow] pwrite64(fd, buf, count) = pwrite64(fd, buf, count, r.pair(3));
    [narrow] preadv(fd, iov, count, low, high) = preadv(fd, iov, count, high << 32 | low);
    [narrow] pwritev(fd, iov, count, low, high) = pwritev(fd, iov, count, high << 32 | low);
    [narrow] preadv2(fd, iov, count, low, high, flags) = preadv2(fd, iov, count, high << 32 | low, 0, flags);
    [narrow] pwritev2(fd, iov, count, low, high, flags) = pwritev2(fd, iov, count, high << 32 | low, 0, flags);
    [narrow] truncate(path) = truncate(path, r.pair(1));
    [narrow] ftruncate(fd) = ftruncate(fd, r.pair(1));
    [narrow] fallocate(fd, mode) = fallocate(fd, mode, r.pair(2), r.pair(4));
    [narrow] readahead(fd) = readahead(fd, r.pair(1), r.after_pair(1));
    [narrow] fadvise64(fd) = fadvise64(fd, r.pair(1), r.pair(3), r.after_pair(3));
    [narrow] sync_file_range(fd) = sync_file_range(fd, r.pair(1), r.pair(3), r.after_pair(3));
    [narrow] fanotify_mark(fd, flags, _low, _high, dir, path) = fanotify_mark(fd, flags, r.pair(2), dir, path);
    arm_fadvise64_64(fd, advice) = fadvise64(fd, r.pair(2), r.pair(4), advice);
    sync_file_range2(fd, flags) = sync_file_range(fd, r.pair(2), r.pair(4), flags);

    // 32-bit offsets and sizes.
    lseek_narrow(fd, offset, whence) = lseek(fd, r.answer(Answer::Long, offset as i32 as u64), whence);
    truncate_narrow(path, length) = truncate(path, length as i32 as u64);
    ftruncate_narrow(fd, length) = ftruncate(fd, length as i32 as u64);
    fadvise64_narrow(fd, _low, _high, length, advice) = fadvise64(fd, r.pair(1), length, advice);
    sendfile_narrow(out_fd, in_fd, offset, count) = sendfile(out_fd, in_fd, r.update(offset, OFFSET), count);
    [narrow] statfs(path, _size, buf) = statfs(path, buf);
    [narrow] fstatfs(fd, _size, buf) = fstatfs(fd, buf);
    statfs_narrow(path, buf) = statfs(path, r.output(buf, FILE_SYSTEM));
    fstatfs_narrow(fd, buf) = fstatfs(fd, r.output(buf, FILE_SYSTEM));
    [narrow] fcntl(fd, command, argument) = fcntl(fd, command, argument) unless r.file_lock();
    fcntl_narrow(fd, command, argument) = fcntl(fd, command, argument) unless r.file_lock();
    [narrow] sysinfo(info) = sysinfo(r.output(info, SYSTEM));

    // 32-bit time.
    clock_gettime_narrow(clock, time) = clock_gettime(clock, r.output(time, TIME));
    clock_getres_narrow(clock, time) = clock_getres(clock, r.output(time, TIME));
    clock_settime_narrow(clock, time) = clock_settime(clock, r.input(time, TIME));
    clock_nanosleep_narrow(clock, flags, time, rest) = clock_nanosleep(clock, flags, r.input(time, TIME), r.update(rest, TIME));
    [narrow] nanosleep(time, rest) = nanosleep(r.input(time, TIME), r.update(rest, TIME));
    futex_narrow(address, op, value, timeout, other, bits) = futex(address, op, value, r.futex_timeout(op, timeout), other, bits);
    ppoll_narrow(fds, count, timeout, mask, size) = ppoll(fds, count, r.update(timeout, TIME), mask, size);
    pselect6_narrow(count, read, write, except, timeout, mask) = pselect6(count, read, write, except, r.update(timeout, TIME), mask);
    recvmmsg_narrow(fd, msgs, count, flags, timeout) = recvmmsg(fd, msgs, count, flags, r.update(timeout, TIME));
    [narrow] io_getevents(context, least, most, events, timeout) = io_getevents(context, least, most, events, r.input(timeout, TIME));
    io_pgetevents_narrow(context, least, most, events, timeout, mask) = io_pgetevents(context, least, most, events, r.input(timeout, TIME), mask);
    rt_sigtimedwait_narrow(set, info, timeout, size) = rt_sigtimedwait(set, info, r.input(timeout, TIME), size);
    semtimedop_narrow(id, operations, count, timeout) = semtimedop(id, operations, count, r.input(timeout, TIME));
    mq_timedsend_narrow(fd, buf, count, priority, deadline) = mq_timedsend(fd, buf, count, priority, r.input(deadline, TIME));
    mq_timedreceive_narrow(fd, buf, count, priority, deadline) = mq_timedreceive(fd, buf, count, priority, r.input(deadline, TIME));
    sched_rr_get_interval_narrow(pid, time) = sched_rr_get_interval(pid, r.output(time, TIME));
    timer_gettime_narrow(timer, value) = timer_gettime(timer, r.output(value, TIMER));
    timer_settime_narrow(timer, flags, new, old) = timer_settime(timer, flags, r.input(new, TIMER), r.output(old, TIMER));
    timerfd_gettime_narrow(fd, value) = timerfd_gettime(fd, r.output(value, TIMER));
    timerfd_settime_narrow(fd, flags, new, old) = timerfd_settime(fd, flags, r.input(new, TIMER), r.output(old, TIMER));
    utimensat_narrow(dir, path, times, flags) = utimensat(dir, path, r.input(times, &TIME.twice()), flags);
    [narrow] setsockopt(fd, level, name, value, length) = setsockopt(fd, level, name, value, length) unless r.set_option();
    [narrow] getsockopt(fd, level, name, value, length) = getsockopt(fd, level, name, value, length) unless r.get_option();

    // Calls that 64-bit architectures never had.
    socketcall() = socket() unless Some(r.socket_call());
    ipc() = semget() unless Some(r.ipc_call());
    [narrow] msgctl(id, command, buf) = msgctl(id, r.ipc_command(command), buf);
    [narrow] semctl(id, index, command, argument) = semctl(id, index, r.ipc_command(command), argument);
    [narrow] shmctl(id, command, buf) = shmctl(id, r.ipc_command(command), buf);
    send(fd, buf, count, flags) = sendto(fd, buf, count, flags, 0, 0);
    recv(fd, buf, count, flags) = recvfrom(fd, buf, count, flags, 0, 0);
    waitpid(pid, status, options) = wait4(pid, status, options, 0);
    sigprocmask(how, set, old) = rt_sigprocmask(how, r.input(set, MASK), r.output(old, MASK), 8);
    sigreturn() = rt_sigreturn();
}
