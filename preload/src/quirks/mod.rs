//! Named cures for libraries whose calls depend on an address. None of them lets anything out uncompared.
//!
//! The core knows one more: a program with gnulib's temporary names gets the same stack address in every variant.

mod bash;
mod jemalloc;
pub mod libuv;
mod openssl;
mod temporary_names;

pub use bash::replace_shell_seed;
pub use openssl::{apply_to_library, concerns};
pub use temporary_names::replace_temporary_names;

use linux_raw_sys::errno::EINTR;
use mvx_abi::generated::numbers;

use crate::{arch, sys};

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
