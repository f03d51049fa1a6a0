//! libgcrypt adds numbers from `rdrand` to its pool. Every variant gets the leader's instead.

use crate::errno::Errno;
use crate::patch::library::{self, Library};
use crate::patch::random;
use crate::sys::Fd;

pub fn concerns(name: &[u8]) -> bool {
    name.starts_with(b"libgcrypt.so")
}

/// Does nothing to another library.
pub fn apply(file: &Fd, image: &[u8], base: u64) -> Result<(), Errno> {
    let library = library::symbol(image, "gcry_randomize").and_then(|_| Library::loaded_at(base, file));
    library.map_or(Ok(()), |library| random::trap_random(&library))
}
