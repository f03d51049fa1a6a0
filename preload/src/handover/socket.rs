//! The packet socket from the old leader to its successor.

use bytemuck::{cast_slice, cast_slice_mut};
use linux_raw_sys::net::{MSG_CTRUNC, MSG_TRUNC};

use crate::prelude::*;
use crate::sys::{self, Fd};

/// The most items, and descriptors, in one message. The kernel takes 253 descriptors.
pub const BATCH: usize = 128;
/// Comes before the items, so that a message without any differs from the end of the stream.
const MARK: [u8; 8] = [0; 8];

pub struct Socket(pub Fd);

impl Socket {
    pub fn send<T: Pod>(&self, items: &[T], descriptors: &[i32]) -> Result<(), Errno> {
        sys::message::send::<BATCH>(self.0.0, [&MARK, cast_slice(items)], descriptors)
    }

    /// Returns how many items came. Descriptors that did not come stay as they are.
    pub fn receive<T: Pod>(&self, items: &mut [T], descriptors: &mut [i32]) -> Result<usize, Errno> {
        let (length, flags) =
            sys::message::receive::<BATCH>(self.0.0, [&mut { MARK }, cast_slice_mut(items)], descriptors, 0)?;
        let length = length.checked_sub(MARK.len()).filter(|_| flags & (MSG_TRUNC | MSG_CTRUNC) == 0);
        Ok(length.ok_or(Errno(EPROTO))? / size_of::<T>())
    }

    /// A batch that is not full is the last.
    pub fn send_all<T: Pod>(&self, items: &[T]) -> Result<(), Errno> {
        batches(items).try_for_each(|batch| self.send(batch, &[]))
    }

    pub fn receive_all<T: Pod>(&self) -> Result<Vec<T>, Errno> {
        let (mut all, mut batch) = (Vec::new(), [T::zeroed(); BATCH]);
        loop {
            let count = self.receive(&mut batch, &mut [])?;
            all.extend_from_slice(&batch[..count]);
            if count < BATCH {
                return Ok(all);
            }
        }
    }
}

/// Full batches, and then one that is not.
pub fn batches<T>(items: &[T]) -> impl Iterator<Item = &[T]> {
    let full = items.chunks_exact(BATCH);
    let rest = full.remainder();
    full.chain([rest])
}
