//! OpenSSL mixes a heap address into its generator's seed, so no two variants would agree on a key or a handshake.
//! Its random bytes come straight from the kernel instead.
#![allow(unsafe_code)]

use core::ffi::c_int;

use crate::errno::Errno;
use crate::patch::{self, library};

pub fn concerns(name: &[u8]) -> bool {
    name.starts_with(b"libcrypto") && name.get(9).is_some_and(|next| b".-".contains(next))
}

unsafe extern "C" fn bytes(buffer: *mut u8, length: c_int) -> c_int {
    // SAFETY: as for the function that this replaces.
    usize::try_from(length).map_or(0, |length| unsafe { bytes_in_context(0, buffer, length) })
}

unsafe extern "C" fn bytes_in_context(_: usize, buffer: *mut u8, length: usize) -> c_int {
    // SAFETY: OpenSSL's callers pass a buffer of this length.
    (length == 0 || super::random::fill(unsafe { core::slice::from_raw_parts_mut(buffer, length) })).into()
}

/// Does nothing to another library.
pub fn apply(image: &[u8], base: u64) -> Result<(), Errno> {
    let replacements = [
        ("RAND_bytes", bytes as *const ()),
        ("RAND_priv_bytes", bytes as _),
        ("RAND_bytes_ex", bytes_in_context as _),
        ("RAND_priv_bytes_ex", bytes_in_context as _),
    ];
    replacements.into_iter().try_for_each(|(name, replacement)| {
        library::symbol(image, name).map_or(Ok(()), |offset| patch::redirect(base + offset, replacement as u64))
    })
}
