//! Calls that only some architectures have, rewritten to the form that all have.

use super::Arguments;
use crate::arch::{Arch, Constant, Number};
use crate::generated::{constants::*, numbers};

/// Room for an argument that the modern call takes by pointer.
#[derive(Default)]
pub struct Spare([u64; 2]);

impl Spare {
    fn timespec(&mut self, milliseconds: u64) -> u64 {
        let Ok(milliseconds) = u64::try_from(milliseconds as i32) else { return 0 };
        self.0 = [milliseconds / 1000, milliseconds % 1000 * 1_000_000];
        self.0.as_mut_ptr() as u64
    }

    fn empty_path(&mut self) -> u64 {
        self.0 = [0; 2];
        self.0.as_mut_ptr() as u64
    }
}

pub struct Legacy {
    pub name: &'static str,
    pub number: Number,
    pub modern: Number,
    pub(super) rewrite: fn(Arch, Arguments, &mut Spare) -> Arguments,
}

trait Register {
    fn value(self, arch: Arch) -> u64;
}

impl Register for u64 {
    fn value(self, _: Arch) -> u64 {
        self
    }
}

impl Register for Constant {
    fn value(self, arch: Arch) -> u64 {
        self.on(arch) as u64
    }
}

impl<const N: usize> Register for [Constant; N] {
    fn value(self, arch: Arch) -> u64 {
        self.iter().fold(0, |flags, flag| flags | flag.value(arch))
    }
}

macro_rules! legacy {
    ($spare:ident; $($name:ident($($argument:ident),*) = $modern:ident($($value:expr),*);)*) => {
        #[allow(unused_variables)]
        pub const LEGACY: &[Legacy] = &[$(Legacy {
            name: stringify!($name),
            number: numbers::$name,
            modern: numbers::$modern,
            rewrite: |arch, [$($argument,)* ..], $spare| {
                let values = [$(Register::value($value, arch)),*];
                core::array::from_fn(|position| values.get(position).copied().unwrap_or(0))
            },
        }),*];
    };
}

legacy! {
    spare;
    open(path, flags, mode) = openat(AT_FDCWD, path, flags, mode);
    creat(path, mode) = openat(AT_FDCWD, path, [O_CREAT, O_WRONLY, O_TRUNC], mode);
    stat(path, buf) = newfstatat(AT_FDCWD, path, buf, 0);
    lstat(path, buf) = newfstatat(AT_FDCWD, path, buf, AT_SYMLINK_NOFOLLOW);
    // A negative descriptor must not come to mean the working directory.
    fstat(fd, buf) = newfstatat((fd as i32).max(-1) as u64, spare.empty_path(), buf, AT_EMPTY_PATH);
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
    utimes(path, times) = futimesat(AT_FDCWD, path, times);
    pipe(fds) = pipe2(fds, 0);
    accept(fd, addr, addrlen) = accept4(fd, addr, addrlen, 0);
    poll(fds, count, timeout) = ppoll(fds, count, spare.timespec(timeout), 0, 0);
    pause() = ppoll(0, 0, 0, 0, 0);
    // The size means nothing, but must be positive.
    epoll_create(size) = epoll_create1(u64::from(size as i32 <= 0));
    epoll_wait(fd, events, count, timeout) = epoll_pwait(fd, events, count, timeout, 0, 0);
    eventfd(value) = eventfd2(value, 0);
    signalfd(fd, mask, size) = signalfd4(fd, mask, size, 0);
    inotify_init() = inotify_init1(0);
    getpgrp() = getpgid(0);
    getrlimit(resource, old) = prlimit64(0, resource, 0, old);
    setrlimit(resource, new) = prlimit64(0, resource, new, 0);
    fork() = clone(SIGCHLD);
    vfork() = clone([CLONE_VM, CLONE_VFORK, SIGCHLD]);
}
