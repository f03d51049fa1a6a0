//! The shim's own calls that give a value or own a resource.
#![allow(unsafe_code)]

use core::fmt;

use linux_raw_sys::general::*;
use mvx_abi::control::OWN_SIGNAL;
use mvx_state::signals::bit;

use super::calls;
use super::raw::{Word, syscall};
use crate::prelude::*;

/// A real descriptor of the shim's, closed on drop.
pub struct Fd(pub i32);

impl Fd {
    pub fn new(result: Result<u64, Errno>) -> Result<Self, Errno> {
        result.map(|number| Self(number as i32))
    }

    /// Leaves the descriptor open.
    pub fn keep(self) -> i32 {
        core::mem::ManuallyDrop::new(self).0
    }

    pub fn keep_across_exec(&self) -> Result<(), Errno> {
        calls::set_fd_flags(self.0, 0).map(drop)
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        let _ = calls::close(self.0);
    }
}

pub fn open(directory: i32, path: impl Word, flags: u32) -> Result<Fd, Errno> {
    Fd::new(calls::openat(directory, path, flags | O_CLOEXEC | O_LARGEFILE))
}

/// Lets the shim open descriptors for a moment, though the program has used up its own.
pub fn with_spare_descriptors<T>(work: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
    match work() {
        Err(Errno(EMFILE)) => without_soft_limit(work),
        result => result,
    }
}

pub fn without_soft_limit<T>(work: impl FnOnce() -> Result<T, Errno>) -> Result<T, Errno> {
    let before @ [_, hard] = limit(RLIMIT_NOFILE);
    calls::set_limit(RLIMIT_NOFILE, &[hard, hard])?;
    let result = work();
    calls::set_limit(RLIMIT_NOFILE, &before).and(result)
}

pub fn write_all_at(fd: i32, data: &[u8], offset: u64) -> Result<(), Errno> {
    if calls::pwrite(fd, data, offset)? == data.len() as u64 { Ok(()) } else { Err(Errno(EIO)) }
}

pub fn status(fd: i32) -> Result<statx, Errno> {
    status_at(fd, c"", AT_EMPTY_PATH)
}

pub fn status_at(directory: i32, path: impl Word, flags: u32) -> Result<statx, Errno> {
    // SAFETY: all zeros are a valid `statx`.
    let mut status = unsafe { core::mem::zeroed() };
    calls::statx(directory, path, flags, STATX_BASIC_STATS | STATX_BTIME, &mut status).map(|_| status)
}

/// `S_IFREG` and the like.
pub fn file_type(status: &statx) -> u32 {
    u32::from(status.stx_mode) & S_IFMT
}

pub fn has_flag(fd: i32, flag: u32) -> bool {
    calls::file_flags(fd).is_ok_and(|flags| flags as u32 & flag != 0)
}

/// The words of a `statfs`.
pub fn file_system(fd: i32) -> Result<[usize; 32], Errno> {
    let (mut system, number) = ([0usize; 32], numbers::fstatfs_narrow.on(Arch::NATIVE));
    // SAFETY: the array is larger than any `statfs`.
    unsafe { syscall(number.unwrap_or(numbers::fstatfs.native()), [fd.word(), (&mut system).word()]) }.map(|_| system)
}

/// True also if the kernel does not say.
pub fn is_in_proc(fd: i32) -> bool {
    file_system(fd).ok().is_none_or(|[kind, ..]| kind == PROC_SUPER_MAGIC as usize)
}

/// Those of `wanted` that `fd` has, and any error or hang-up.
pub fn events_now(fd: i32, wanted: u32) -> Result<u32, Errno> {
    let mut polled = [[fd, wanted as i32]];
    calls::poll(&mut polled, false).map(|_| polled[0][1] as u32 >> 16)
}

/// As much of an option as the kernel has, and zeros after that.
pub fn socket_option<T: Pod>(fd: i32, level: u32, name: u32) -> Result<T, Errno> {
    let (mut value, mut length) = (T::zeroed(), size_of::<T>() as u32);
    let arguments = [fd.word(), level.into(), name.into(), (&mut value).word(), (&mut length).word()];
    // SAFETY: the value is plain data of the length that is given.
    unsafe { syscall(numbers::getsockopt, arguments) }.map(|_| value)
}

/// The soft limit and the hard one.
pub fn limit(resource: u32) -> [u64; 2] {
    let mut limit = [0; 2];
    let _ = calls::get_limit(resource, &mut limit);
    limit
}

/// Sets the real signal mask, and returns the one before.
pub fn set_mask(mask: u64) -> u64 {
    let mut before = 0;
    let _ = calls::sigprocmask(&mask, &mut before);
    before
}

/// As `set_mask`, for only these signals.
pub fn change_mask(set: u64, blocks: bool) -> u64 {
    let mut before = 0;
    let _ = calls::block_signals(blocks, &set, &mut before);
    before
}

pub fn random() -> u64 {
    let mut value = 0;
    while calls::getrandom(&mut value) == Err(Errno(EINTR)) {}
    value
}

/// In nanoseconds, on a clock that all local variants share.
pub fn now() -> u64 {
    let time = crate::arch::vdso_clock(CLOCK_MONOTONIC).unwrap_or_else(|| {
        let mut time = [0; 2];
        let _ = calls::clock_gettime(CLOCK_MONOTONIC, &mut time);
        time
    });
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

pub fn real_pid() -> u32 {
    calls::getpid().unwrap_or(0) as u32
}

pub fn real_tid() -> u32 {
    calls::gettid().unwrap_or(0) as u32
}

pub fn exit(status: u64) -> ! {
    loop {
        let _ = calls::exit_group(status);
    }
}

/// Ends the process by the default action of `signal`.
pub fn die_of(signal: u32) -> ! {
    let _ = calls::set_default_action(signal).and(calls::tgkill(real_pid(), real_tid(), signal));
    set_mask(!bit(signal));
    exit(128 + u64::from(signal))
}

/// Makes a timer that sends the calling thread `OWN_SIGNAL` with `value`, and returns its id.
pub fn own_timer(clock: u32, value: u64) -> Result<u32, Errno> {
    #[repr(C)]
    struct Event(usize, [u32; 3], [u32; 12]);
    let (event, mut id) = (Event(value as usize, [OWN_SIGNAL, SIGEV_THREAD_ID, real_tid()], [0; 12]), 0);
    calls::timer_create(clock, &event, &mut id).map(|_| id)
}

/// A period of zero stops it.
pub fn repeat_timer(id: u32, period: Duration) -> Result<u64, Errno> {
    calls::timer_settime(id, &[[period.as_secs(), period.subsec_nanos().into()]; 2])
}

/// Text in a fixed buffer; what does not fit is dropped.
pub struct Text {
    bytes: [u8; 512],
    length: usize,
}

impl Text {
    pub fn new(text: fmt::Arguments<'_>) -> Self {
        let mut own = Self { bytes: [0; 512], length: 0 };
        let _ = fmt::write(&mut own, text);
        own
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl fmt::Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.bytes[self.length..].iter_mut();
        self.length += room.zip(text.bytes()).map(|(place, byte)| *place = byte).count();
        Ok(())
    }
}
