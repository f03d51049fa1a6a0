//! Named cures for libraries whose calls depend on an address. None of them lets anything out uncompared.
//!
//! The core knows one more: a program with gnulib's temporary names gets the same stack address in every variant.

mod bash;
pub mod gnulib;
mod jemalloc;
pub mod libuv;
mod openssl;
mod temporary_names;

pub use bash::replace_shell_seed;
pub use temporary_names::replace_temporary_names;

use linux_raw_sys::errno::EINTR;
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers;

use crate::arch;
use crate::memory::ProgramMemory;
use crate::sys::{self, Errno, Fd, Mapping};

pub fn concerns(name: &[u8]) -> bool {
    openssl::concerns(name) || jemalloc::concerns(name)
}

/// `file` is the library, which is mapped at `base` and has not run yet.
pub fn apply_to_library(file: &Fd, base: u64) -> Result<(), Errno> {
    let image = Mapping::of_file(file, sys::status(file.number())?.stx_size as usize, false)?;
    let image = ProgramMemory.view(image.address, image.length);
    openssl::apply(image, base).and_then(|()| jemalloc::apply(image, base))
}

/// Fills the buffer through checked calls, so that every variant gets the leader's bytes.
#[allow(unsafe_code)]
fn fill_randomly(buffer: u64, length: u64) -> bool {
    let mut filled = 0;
    while filled < length {
        // SAFETY: the caller has the buffer to fill.
        match unsafe { arch::program_call(numbers::getrandom.native(), [buffer + filled, length - filled, 0, 0]) } {
            count @ 1.. => filled += count as u64,
            error if error == sys::error(EINTR) => {}
            _ => return false,
        }
    }
    true
}
