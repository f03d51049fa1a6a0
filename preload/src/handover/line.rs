//! The packet socket from the old leader to its successor.
#![allow(unsafe_code)]

use alloc::vec::Vec;

use bytemuck::Pod;
use linux_raw_sys::errno::{EINTR, EPROTO};
use linux_raw_sys::net::*;
use mvx_abi::generated::numbers;

use crate::sys::{self, Errno, Fd, address_of_mut};

/// The most items, and descriptors, in one message. The kernel takes 253 descriptors.
pub const BATCH: usize = 128;
/// Comes before the items, so that a message without any differs from the end of the stream.
const MARK: u64 = 0;

#[repr(C)]
struct Rights {
    header: cmsghdr,
    descriptors: [i32; BATCH],
}

pub struct Line(pub Fd);

impl Line {
    /// Returns the length of the items.
    fn transfer(&self, sends: bool, (address, length): (usize, usize), rights: &mut Rights) -> Result<usize, Errno> {
        let mut mark = MARK;
        let mut parts = [[address_of_mut(&mut mark) as usize, size_of_val(&mark)], [address, length]];
        // SAFETY: all zeros are a valid header.
        let mut message: msghdr = unsafe { core::mem::zeroed() };
        (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr().cast(), parts.len());
        if rights.header.cmsg_len > size_of::<cmsghdr>() {
            (message.msg_controllen, message.msg_control) =
                (rights.header.cmsg_len, core::ptr::from_mut(rights).cast());
        }
        let (number, flags) = if sends { (numbers::sendmsg, MSG_NOSIGNAL) } else { (numbers::recvmsg, 0) };
        loop {
            // SAFETY: the header points to buffers of the lengths that it gives, and the items are plain data.
            match unsafe { sys::call(number, [self.0.word(), address_of_mut(&mut message), flags.into()]) } {
                Err(Errno(EINTR)) => {}
                Ok(_) if message.msg_flags & (MSG_TRUNC | MSG_CTRUNC) != 0 => return Err(Errno(EPROTO)),
                result => return (result? as usize).checked_sub(size_of_val(&mark)).ok_or(Errno(EPROTO)),
            }
        }
    }

    pub fn send<T: Pod>(&self, items: &[T], descriptors: &[i32]) -> Result<(), Errno> {
        self.transfer(true, (items.as_ptr() as usize, size_of_val(items)), &mut rights(descriptors)).map(drop)
    }

    /// Returns how many items came. Descriptors that did not come stay as they are.
    pub fn receive<T: Pod>(&self, items: &mut [T], descriptors: &mut [i32]) -> Result<usize, Errno> {
        let mut rights = rights(descriptors);
        let length = self.transfer(false, (items.as_mut_ptr() as usize, size_of_val(items)), &mut rights)?;
        descriptors.iter_mut().zip(rights.descriptors).for_each(|(place, number)| *place = number);
        Ok(length / size_of::<T>())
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

fn rights(descriptors: &[i32]) -> Rights {
    let cmsg_len = size_of::<cmsghdr>() + size_of_val(descriptors);
    let header = cmsghdr { cmsg_len, cmsg_level: SOL_SOCKET as _, cmsg_type: SCM_RIGHTS as _ };
    Rights { header, descriptors: core::array::from_fn(|index| descriptors.get(index).copied().unwrap_or(-1)) }
}
