//! Copies output whose buffers could change between the comparison and the kernel's reading them.

use crate::mm::Scratch;
use crate::prelude::*;
use crate::task::Process;

#[inline]
pub fn stage_if_changeable(process: &Process, mut scratch: &Scratch, call: &Call) -> Option<Call> {
    // With this flag the kernel keeps the pages of the buffers, and reads them after the call has returned.
    const MSG_ZEROCOPY: u64 = 0x400_0000;
    let is_zero_copy = match call.spec.number {
        numbers::sendto | numbers::sendmmsg => call.arguments[3] & MSG_ZEROCOPY != 0,
        numbers::sendmsg => call.arguments[2] & MSG_ZEROCOPY != 0,
        _ => false,
    };
    if is_zero_copy {
        scratch.use_new_pages();
    }
    let has_other_writers = process.orders_locks.load(Relaxed)
        || process.has_shared_memory.load(Relaxed)
        || process.variant.maps_files.load(Relaxed) != 0;
    (is_zero_copy || has_other_writers && call.spec.pointers != 0)
        .then(|| mvx_abi::canonical::stage(&scratch.memory(), &mut scratch, call))
}
