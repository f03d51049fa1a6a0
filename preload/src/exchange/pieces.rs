//! A huge write that the kernel takes a little at a time. Comparing all that is left at each try would take
//! quadratic time, so once the kernel has stopped short, the rest is made as one checked call for each piece.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use linux_raw_sys::errno::EAGAIN;
use mvx_abi::Call;
use mvx_abi::generated::numbers;

use crate::sys;
use crate::thread::Thread;

const PIECE: u64 = 256 << 10;

/// Descriptors whose last huge write stopped short, each with how much it left. All variants hold the same.
pub struct ShortWrites([AtomicU64; 64]);

impl Default for ShortWrites {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; 64])
    }
}

#[inline]
pub fn is_huge_write(call: &Call) -> bool {
    call.arguments[2] > PIECE && matches!(call.spec.number, numbers::write | numbers::sendto)
}

impl Thread {
    #[cold]
    pub(super) fn write_huge(&mut self, call: &Call) -> i64 {
        let ([fd, _, count, ..], slots) = (call.arguments, &self.process.short_writes.0);
        let (slot, left) = (&slots[fd as u32 as usize % slots.len()], |count: u64| count << 24 ^ u64::from(fd as u32));
        // Parallel threads would not fill the slots in one order. Only a stream stops short, so no message is split.
        let continues = !self.process.orders_locks.load(Relaxed) && slot.load(Relaxed) == left(count);
        let result = match continues {
            true => self.write_pieces(call),
            false => self.replicate_with(call, call.spec.class, Self::execute),
        };
        if result != sys::error(EAGAIN) {
            slot.store(if result > 0 { left(count.saturating_sub(result as u64)) } else { 0 }, Relaxed);
        }
        result
    }

    /// Goes on until the kernel stops short, since an edge-triggered program takes a short count for a full buffer.
    fn write_pieces(&mut self, call: &Call) -> i64 {
        let ([_, buffer, count, ..], mut piece, mut written) = (call.arguments, *call, 0);
        loop {
            (piece.arguments[1], piece.arguments[2]) = (buffer.wrapping_add(written), PIECE.min(count - written));
            let result = self.replicate_with(&piece, call.spec.class, Self::execute);
            if result < 0 {
                return if written == 0 { result } else { written as i64 };
            }
            written = (written + result as u64).min(count);
            if result as u64 != PIECE || written == count || written > i32::MAX as u64 / 2 {
                return written as i64;
            }
            self.end_record();
            self.scratch.reset();
        }
    }
}
