//! Any call, with any arguments.
#![allow(unsafe_code)]

use mvx_abi::table::to_registers;

use crate::arch;
use crate::arch::uaccess::address_of;
use crate::prelude::*;

/// # Safety
/// Pointer arguments are valid for the call, and it leaves the shim's memory as the shim expects it.
#[inline]
pub unsafe fn syscall<const N: usize>(number: impl Into<u32>, given: [u64; N]) -> Result<u64, Errno> {
    let arguments = core::array::from_fn(|position| given.get(position).copied().unwrap_or(0));
    let (number, arguments) = to_registers(Arch::NATIVE, number.into(), arguments);
    // SAFETY: the caller's promise.
    checked(unsafe { arch::syscall(number, &arguments) })
}

/// What can stand in a register. An address that the kernel only reads from may be any of these.
pub trait Word {
    fn word(self) -> u64;
}

macro_rules! words {
    ($($type:ty),*) => {$(
        impl Word for $type {
            fn word(self) -> u64 {
                self as u64
            }
        }
    )*};
}
words!(i32, u32, u64, usize);

impl<T: ?Sized> Word for &T {
    fn word(self) -> u64 {
        address_of(self)
    }
}

impl<T: ?Sized> Word for &mut T {
    fn word(self) -> u64 {
        core::ptr::from_mut(self).cast::<u8>() as u64
    }
}

impl<T> Word for Option<&T> {
    fn word(self) -> u64 {
        self.map_or(0, address_of)
    }
}
