//! The program's memory. Every page is probed before it is used, so that a bad pointer gives `EFAULT`.
#![allow(unsafe_code)]

use core::sync::atomic::AtomicU32;

use bytemuck::Pod;
use mvx_abi::Arch;
use mvx_abi::canonical::{Fault, Memory};

use crate::arch::{self, PAGE_SIZE};

#[derive(Clone, Copy)]
pub struct ProgramMemory;

/// How much of the range passes `probe`, from its start.
#[inline]
fn accessible(address: u64, length: usize, probe: impl Fn(u64) -> bool) -> usize {
    let mut passed = 0;
    while passed < length {
        let at = address.wrapping_add(passed as u64);
        if at == 0 || !probe(at) {
            return passed;
        }
        passed += PAGE_SIZE - at as usize % PAGE_SIZE;
    }
    length
}

impl Memory for ProgramMemory {
    const ARCH: Arch = Arch::NATIVE;

    #[inline]
    fn view(&self, address: u64, length: usize) -> &'static [u8] {
        match accessible(address, length, arch::is_readable) {
            0 => &[],
            // SAFETY: every page is readable. Only a parallel thread could unmap it during the call, and the fault
            // would then end the run.
            length => unsafe { core::slice::from_raw_parts(address as *const u8, length) },
        }
    }

    #[inline]
    fn write(&self, address: u64, data: &[u8]) -> Result<(), Fault> {
        if accessible(address, data.len(), arch::is_writable) < data.len() {
            return Err(Fault);
        }
        if !data.is_empty() {
            // SAFETY: every page is writable, and the kernel would write there on the program's word too.
            unsafe { core::ptr::copy(data.as_ptr(), address as *mut u8, data.len()) };
        }
        Ok(())
    }

    #[inline]
    fn is_writable(&self, address: u64) -> bool {
        arch::is_writable(address)
    }
}

impl ProgramMemory {
    pub fn get<T: Pod>(self, address: u64) -> Result<T, Fault> {
        Ok(bytemuck::pod_read_unaligned(self.read(address, size_of::<T>())?))
    }

    /// `None` for a null pointer.
    pub fn get_optional<T: Pod>(self, address: u64) -> Result<Option<T>, Fault> {
        (address != 0).then(|| self.get(address)).transpose()
    }

    pub fn put<T: Pod>(self, address: u64, value: &T) -> Result<(), Fault> {
        self.write(address, bytemuck::bytes_of(value))
    }

    /// Does nothing for a null pointer.
    pub fn put_optional<T: Pod>(self, address: u64, value: &T) -> Result<(), Fault> {
        if address == 0 { Ok(()) } else { self.put(address, value) }
    }

    pub fn futex_word(self, address: u64) -> Result<&'static AtomicU32, Fault> {
        // SAFETY: the word is aligned and writable, and programs use a futex only atomically.
        (address.is_multiple_of(4) && self.is_writable(address))
            .then(|| unsafe { &*(address as *const AtomicU32) })
            .ok_or(Fault)
    }
}
