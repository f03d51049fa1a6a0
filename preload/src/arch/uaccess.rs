//! The program's memory. Every page is probed before it is used, so that a bad pointer gives `EFAULT`, and nothing
//! here writes to memory that holds the shim's own values.
#![allow(unsafe_code)]

use core::marker::PhantomData;

use mvx_abi::memory::Memory;
use mvx_abi::table::kinds::PATH_MAX;
use mvx_state::ranges::overlap;

use super::atomic_range::AtomicRange;
use crate::prelude::*;

/// The smallest that a kernel may have.
pub const MIN_PAGE_SIZE: usize = 4096;

/// All of the shim's memory lies in these. The arena is empty where the core could give none, as under an emulator.
pub static IMAGE: AtomicRange = AtomicRange::empty();
pub static ARENA: AtomicRange = AtomicRange::empty();
/// The part of the arena that is not scratch memory.
pub static PRIVATE: AtomicRange = AtomicRange::empty();

/// No pointer of the program's may lead there.
#[inline]
pub fn is_shims(address: u64) -> bool {
    ARENA.contains(address) || IMAGE.contains(address)
}

/// No call may write there. No buffer can run into it from outside: each part starts with a page that nobody writes.
#[inline]
pub fn is_private(address: u64) -> bool {
    PRIVATE.contains(address) || IMAGE.contains(address)
}

/// For the calls that change mappings: fails if the range touches the shim's memory.
pub fn check_range(address: u64, length: u64) -> Result<(), Errno> {
    let range = address..address.saturating_add(length.max(1));
    if overlap(&range, &ARENA.get()) || overlap(&range, &IMAGE.get()) { Err(Errno(EPERM)) } else { Ok(()) }
}

// Each architecture's entry code has these. A fault in one comes back as `false`, through the shim's handler.
unsafe extern "C" {
    safe fn mvx_probe_read(address: usize) -> bool;
    safe fn mvx_probe_write(address: usize) -> bool;
    fn mvx_probe_failed();
    static __ehdr_start: u8;
}

/// Where the shim is loaded.
pub fn image_base() -> u64 {
    &raw const __ehdr_start as u64
}

/// The probes' instructions. One that faults is to go on at their end.
pub fn probes() -> Range<u64> {
    mvx_probe_read as *const () as u64..mvx_probe_failed as *const () as u64
}

#[inline]
pub fn is_readable(address: u64) -> bool {
    address.try_into().is_ok_and(|address| mvx_probe_read(address))
}

#[inline]
pub fn is_writable(address: u64) -> bool {
    !is_private(address) && address.try_into().is_ok_and(|address| mvx_probe_write(address))
}

/// How much of the range passes `probe`, from its start.
#[inline]
fn accessible(address: u64, length: usize, probe: impl Fn(u64) -> bool) -> usize {
    let mut passed = 0;
    while passed < length {
        let at = address.wrapping_add(passed as u64);
        if at == 0 || !probe(at) {
            return passed;
        }
        passed += MIN_PAGE_SIZE - at as usize % MIN_PAGE_SIZE;
    }
    length
}

pub fn address_of<T: ?Sized>(value: &T) -> u64 {
    core::ptr::from_ref(value).cast::<u8>() as u64
}

#[inline]
pub fn copy_to_user(address: u64, data: &[u8]) -> Result<(), Fault> {
    if accessible(address, data.len(), is_writable) < data.len() {
        return Err(Fault);
    }
    if !data.is_empty() {
        // SAFETY: every page is writable, and none holds the shim's values.
        unsafe { core::ptr::copy(data.as_ptr(), address as *mut u8, data.len()) };
    }
    Ok(())
}

#[inline]
pub fn copy_from_user(buffer: &mut [u8], address: u64) -> Result<(), Fault> {
    buffer.copy_from_slice(ProgramMemory(PhantomData).read(address, buffer.len())?);
    Ok(())
}

#[inline]
pub fn get_user<T: Pod>(address: u64) -> Result<T, Fault> {
    let mut value = T::zeroed();
    copy_from_user(bytemuck::bytes_of_mut(&mut value), address).map(|()| value)
}

/// `None` for a null pointer.
pub fn get_optional<T: Pod>(address: u64) -> Result<Option<T>, Fault> {
    (address != 0).then(|| get_user(address)).transpose()
}

#[inline]
pub fn put_user<T: Pod>(address: u64, value: &T) -> Result<(), Fault> {
    copy_to_user(address, bytemuck::bytes_of(value))
}

/// Does nothing for a null pointer.
pub fn put_optional<T: Pod>(address: u64, value: &T) -> Result<(), Fault> {
    if address == 0 { Ok(()) } else { put_user(address, value) }
}

pub fn with_futex<T>(address: u64, work: impl FnOnce(&AtomicU32) -> T) -> Result<T, Fault> {
    // SAFETY: the word is aligned and writable, and programs use a futex only atomically.
    (address.is_multiple_of(4) && is_writable(address)).then(|| work(unsafe { &*(address as *const _) })).ok_or(Fault)
}

/// Gives views of the program's memory, which last for `'a`: in a handler, no longer than the call.
#[derive(Clone, Copy)]
pub struct ProgramMemory<'a>(PhantomData<&'a ()>);

impl<'a> ProgramMemory<'a> {
    /// # Safety
    /// The calling thread unmaps nothing that it has viewed during `'a`. If another thread does, the fault ends the run.
    pub const unsafe fn new() -> Self {
        Self(PhantomData)
    }

    /// As much of the range as can be read, from its start.
    #[inline]
    pub fn bytes(self, address: u64, length: usize) -> &'a [u8] {
        match accessible(address, length, is_readable) {
            0 => &[],
            // SAFETY: every page is readable, and stays so by the promise made to `new`.
            length => unsafe { core::slice::from_raw_parts(address as *const u8, length) },
        }
    }

    /// Without its NUL. Empty if it cannot be read.
    pub fn string(self, address: u64, limit: usize) -> &'a [u8] {
        self.bytes(address, self.text(address, limit).map_or(0, <[u8]>::len))
    }

    pub fn path(self, address: u64) -> &'a [u8] {
        self.string(address, PATH_MAX)
    }
}

impl Memory for ProgramMemory<'_> {
    const ARCH: Arch = Arch::NATIVE;

    #[inline]
    fn view(&self, address: u64, length: usize) -> &[u8] {
        self.bytes(address, length)
    }

    #[inline]
    fn write(&self, address: u64, data: &[u8]) -> Result<(), Fault> {
        copy_to_user(address, data)
    }

    #[inline]
    fn is_writable(&self, address: u64) -> bool {
        is_writable(address)
    }
}

/// The entries of a list of pointers, such as `argv`, up to its null.
pub fn pointers(list: u64) -> impl Iterator<Item = u64> + Clone {
    let entry = move |index: u64| get_user::<usize>(list.wrapping_add(index * size_of::<usize>() as u64)).ok();
    (0..).map_while(entry).map(|pointer| pointer as u64).take_while(|pointer| *pointer != 0)
}
