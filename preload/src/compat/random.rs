//! Random bytes for code that stands in for a library's, and runs as the program.
#![allow(unsafe_code)]

use crate::arch;
use crate::prelude::*;

/// Fills the buffer through checked calls, so that every variant gets the leader's bytes.
pub fn fill(mut buffer: &mut [u8]) -> bool {
    while !buffer.is_empty() {
        let arguments = [buffer.as_mut_ptr() as u64, buffer.len() as u64, 0, 0];
        // SAFETY: the call fills no more than the buffer.
        match unsafe { arch::program_call(numbers::getrandom.native(), arguments) } {
            count @ 1.. => buffer = buffer.get_mut(count as usize..).unwrap_or_default(),
            failure if failure == error(EINTR) => {}
            _ => return false,
        }
    }
    true
}
