//! OpenSSL mixes a heap address into its generator's seed, so no two variants would agree on a key or a handshake.
//! Its random bytes come straight from the kernel instead.

use core::ffi::c_int;

use crate::sys::Errno;
use crate::{arch, libraries};

pub fn concerns(name: &[u8]) -> bool {
    name.starts_with(b"libcrypto") && name.get(9).is_some_and(|next| b".-".contains(next))
}

extern "C" fn bytes(buffer: usize, length: c_int) -> c_int {
    u64::try_from(length).map_or(0, |length| super::fill_randomly(buffer as u64, length).into())
}

extern "C" fn bytes_in_context(_: usize, buffer: usize, length: usize) -> c_int {
    super::fill_randomly(buffer as u64, length as u64).into()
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
        libraries::symbol(image, name).map_or(Ok(()), |offset| arch::redirect(base + offset, replacement as u64))
    })
}
