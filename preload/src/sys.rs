//! The shim's own calls to the kernel.
#![allow(unsafe_code)]

mod mapping;
pub mod message;

use core::ffi::CStr;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use linux_raw_sys::errno::{EFAULT, EINTR, EIO, ETIMEDOUT};
use linux_raw_sys::general::*;
use mvx_abi::canonical::{Fault, is_error};
use mvx_abi::generated::numbers;
use mvx_abi::table::{Arguments, to_registers};
use mvx_abi::{Arch, Call};

use crate::arch::{self, Attempt};
#[allow(unused_imports, reason = "not every architecture makes code")]
pub use mapping::{Mapping, PAGE_SIZE, allocate, page_size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u32);

impl From<Fault> for Errno {
    fn from(_: Fault) -> Self {
        Self(EFAULT)
    }
}

pub fn checked(result: i64) -> Result<u64, Errno> {
    if is_error(result) { Err(Errno(-result as u32)) } else { Ok(result as u64) }
}

/// A result as the kernel returns it.
pub fn raw(result: Result<u64, Errno>) -> i64 {
    result.map_or_else(|Errno(error)| -i64::from(error), |value| value as i64)
}

pub const fn error(number: u32) -> i64 {
    -(number as i64)
}

/// # Safety
/// Pointer arguments are valid for the call, and it leaves the shim's memory as the shim expects it.
#[inline]
pub unsafe fn call<const N: usize>(number: impl Into<u32>, given: [u64; N]) -> Result<u64, Errno> {
    let arguments = core::array::from_fn(|position| given.get(position).copied().unwrap_or(0));
    let (number, arguments) = to_registers(Arch::NATIVE, number.into(), arguments);
    // SAFETY: the caller's promise.
    checked(unsafe { arch::syscall(number, &arguments) })
}

/// A call that follows no pointer and maps nothing.
#[inline]
pub fn plain<const N: usize>(number: impl Into<u32>, arguments: [u64; N]) -> Result<u64, Errno> {
    // SAFETY: such a call cannot touch memory.
    unsafe { call(number, arguments) }
}

/// A call whose pointers are the program's, or into the call's scratch memory: no worse than the program making it.
#[inline]
pub fn for_program<const N: usize>(number: impl Into<u32>, arguments: [u64; N]) -> Result<u64, Errno> {
    // SAFETY: the kernel checks the pointers, and Rust holds no reference into that memory across the call.
    unsafe { call(number, arguments) }
}

#[inline]
pub fn forward(call: &Call) -> i64 {
    raw(for_program(call.spec.number, call.arguments))
}

#[inline(always)]
pub fn attempt(call: &Call, arguments: &Arguments) -> Attempt {
    if call.spec.is_gated {
        // The wait at the gate is not the program's, so no signal may end it.
        return Attempt::Returned(raw(for_program(call.spec.number, *arguments)));
    }
    attempt_number(call.spec.number.native(), arguments)
}

#[inline(always)]
pub fn attempt_number(number: u32, arguments: &Arguments) -> Attempt {
    // SAFETY: as in `for_program`.
    unsafe { arch::interruptible(number, arguments) }
}

pub fn address_of<T: ?Sized>(value: &T) -> u64 {
    core::ptr::from_ref(value).cast::<u8>() as u64
}

pub fn address_of_mut<T: ?Sized>(value: &mut T) -> u64 {
    core::ptr::from_mut(value).cast::<u8>() as u64
}

/// A real descriptor of the shim's, closed on drop.
pub struct Fd(pub i32);

impl Fd {
    pub fn from_result(result: Result<u64, Errno>) -> Result<Self, Errno> {
        result.map(|number| Self(number as i32))
    }

    pub fn number(&self) -> i32 {
        self.0
    }

    pub fn word(&self) -> u64 {
        self.0 as u64
    }

    /// Leaves the descriptor open.
    pub fn keep(self) -> i32 {
        core::mem::ManuallyDrop::new(self).0
    }

    pub fn pass_through_exec(&self) -> Result<(), Errno> {
        plain(numbers::fcntl, [self.word(), F_SETFD.into(), 0]).map(drop)
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        let _ = plain(numbers::close, [self.word()]);
    }
}

pub fn open(folder: i32, path: &CStr, flags: u32) -> Result<Fd, Errno> {
    // SAFETY: the kernel only reads the path.
    Fd::from_result(unsafe {
        call(numbers::openat, [folder as u64, address_of(path), (flags | O_CLOEXEC | O_LARGEFILE).into()])
    })
}

pub fn memory_file(name: &CStr) -> Result<Fd, Errno> {
    // SAFETY: the kernel only reads the name.
    Fd::from_result(unsafe { call(numbers::memfd_create, [address_of(name), MFD_CLOEXEC.into()]) })
}

/// The end to read, and the end to write.
pub fn pipe() -> Result<[Fd; 2], Errno> {
    let mut ends = [0; 2];
    // SAFETY: the kernel fills the pair.
    unsafe { call(numbers::pipe2, [address_of_mut(&mut ends), O_CLOEXEC.into()]) }?;
    Ok(ends.map(Fd))
}

pub fn read(file: &Fd, buffer: &mut [u8]) -> Result<usize, Errno> {
    // SAFETY: the buffer is as long as is said.
    unsafe { call(numbers::read, [file.word(), address_of_mut(buffer), buffer.len() as u64]) }.map(|n| n as usize)
}

pub fn read_at(file: i32, buffer: &mut [u8], offset: u64) -> Result<usize, Errno> {
    // SAFETY: the buffer is as long as is said.
    unsafe { call(numbers::pread64, [file as u64, address_of_mut(buffer), buffer.len() as u64, offset]) }
        .map(|n| n as usize)
}

pub fn write_at(file: i32, data: &[u8], offset: u64) -> Result<(), Errno> {
    // SAFETY: the kernel only reads the data.
    let written = unsafe { call(numbers::pwrite64, [file as u64, address_of(data), data.len() as u64, offset]) }?;
    if written == data.len() as u64 { Ok(()) } else { Err(Errno(EIO)) }
}

pub fn status(file: i32) -> Result<statx, Errno> {
    status_at(file, address_of(c""), AT_EMPTY_PATH)
}

/// `path` may be any address.
pub fn status_at(directory: i32, path: u64, flags: u32) -> Result<statx, Errno> {
    // SAFETY: all zeros are a valid `statx`, which the kernel then fills.
    unsafe {
        let mut status: statx = core::mem::zeroed();
        let mask = (STATX_BASIC_STATS | STATX_BTIME).into();
        call(numbers::statx, [directory as u64, path, flags.into(), mask, address_of_mut(&mut status)])?;
        Ok(status)
    }
}

/// True also if the kernel does not say.
pub fn is_in_proc(file: i32) -> bool {
    let (mut system, number) = ([0usize; 32], numbers::fstatfs_narrow.on(Arch::NATIVE));
    // SAFETY: the array is larger than any `statfs`, whose first word is the type.
    let outcome =
        unsafe { call(number.unwrap_or(numbers::fstatfs.native()), [file as u64, address_of_mut(&mut system)]) };
    outcome.is_err() || system[0] == PROC_SUPER_MAGIC as usize
}

pub fn limit(resource: u32) -> [u64; 2] {
    let mut limit = [0; 2];
    // SAFETY: the kernel fills the two words.
    let _ = unsafe { call(numbers::prlimit64, [0, resource.into(), 0, address_of_mut(&mut limit)]) };
    limit
}

pub fn set_limit(resource: u32, limit: [u64; 2]) -> Result<(), Errno> {
    // SAFETY: the kernel only reads the two words.
    unsafe { call(numbers::prlimit64, [0, resource.into(), address_of(&limit), 0]) }.map(drop)
}

/// Sets the real signal mask, and returns the one before.
pub fn set_mask(mask: u64) -> u64 {
    let mut old = 0;
    // SAFETY: the kernel reads one word and fills the other.
    let _ =
        unsafe { call(numbers::rt_sigprocmask, [SIG_SETMASK.into(), address_of(&mask), address_of_mut(&mut old), 8]) };
    old
}

pub fn random() -> u64 {
    let mut value = 0;
    // SAFETY: the kernel fills the word.
    while unsafe { call(numbers::getrandom, [address_of_mut(&mut value), 8, GRND_INSECURE.into()]) }
        == Err(Errno(EINTR))
    {}
    value
}

pub fn real_pid() -> u32 {
    plain(numbers::getpid, []).unwrap_or(0) as u32
}

pub fn real_tid() -> u32 {
    plain(numbers::gettid, []).unwrap_or(0) as u32
}

pub fn exit(status: u64) -> ! {
    loop {
        let _ = plain(numbers::exit_group, [status]);
    }
}

/// Sends the thread that made it a signal with a value, until it is dropped.
pub struct Timer(i32);

impl Timer {
    pub fn new(signal: u32, value: u64) -> Result<Self, Errno> {
        #[repr(C)]
        struct Event(usize, [u32; 3], [u32; 12]);
        let (event, mut timer) = (Event(value as usize, [signal, SIGEV_THREAD_ID, real_tid()], [0; 12]), 0);
        // SAFETY: the kernel reads the event, and fills in the id.
        unsafe {
            call(numbers::timer_create, [CLOCK_MONOTONIC.into(), address_of(&event), address_of_mut(&mut timer)])
        }?;
        Ok(Self(timer))
    }

    /// A period of zero stops it.
    pub fn repeat(&self, period: Duration) -> Result<(), Errno> {
        let times = [[period.as_secs(), period.subsec_nanos().into()]; 2];
        // SAFETY: the kernel only reads the times.
        unsafe { call(numbers::timer_settime, [self.0 as u64, 0, address_of(&times)]) }.map(drop)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let _ = plain(numbers::timer_delete, [self.0 as u64]);
    }
}

/// Futexes that other processes may share.
pub struct Futex;

impl mvx_ring::turn::Futex for Futex {
    fn wait(word: &AtomicU32, seen: u32, limit: Option<Duration>) -> bool {
        let limit = limit.map(|limit| [limit.as_secs(), limit.subsec_nanos().into()]);
        let arguments = [address_of(word), FUTEX_WAIT.into(), seen.into(), limit.as_ref().map_or(0, address_of)];
        // SAFETY: the kernel only reads the word and the limit.
        unsafe { call(numbers::futex, arguments) == Err(Errno(ETIMEDOUT)) }
    }

    fn wake(word: &AtomicU32, count: u32) -> bool {
        // SAFETY: the kernel uses only the address.
        unsafe { call(numbers::futex, [address_of(word), FUTEX_WAKE.into(), count.into()]) }
            .is_ok_and(|woken| woken > 0)
    }
}
