//! Packets of two parts, with descriptors, on a Unix socket.
#![allow(unsafe_code)]

use linux_raw_sys::net::*;
use mvx_abi::arch::Number;

use super::calls;
use super::raw::{Word, syscall};
use super::values::Fd;
use crate::arch::uaccess::address_of;
use crate::prelude::*;

#[repr(C)]
struct Rights<const N: usize> {
    header: cmsghdr,
    descriptors: [i32; N],
}

impl<const N: usize> Rights<N> {
    fn new(descriptors: &[i32]) -> Self {
        let cmsg_len = size_of::<cmsghdr>() + 4 * descriptors.len().min(N);
        let header = cmsghdr { cmsg_len, cmsg_level: SOL_SOCKET as _, cmsg_type: SCM_RIGHTS as _ };
        Self { header, descriptors: core::array::from_fn(|index| descriptors.get(index).copied().unwrap_or(-1)) }
    }

    /// Each part is an address and a length. Returns the length of the packet, and its flags.
    fn transfer(
        &mut self,
        (number, flags): (Number, u32),
        socket: i32,
        mut parts: [[usize; 2]; 2],
    ) -> Result<(usize, u32), Errno> {
        // SAFETY: all zeros are a valid header.
        let mut message: msghdr = unsafe { core::mem::zeroed() };
        (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr().cast(), parts.len());
        if self.header.cmsg_len > size_of::<cmsghdr>() {
            (message.msg_controllen, message.msg_control) = (self.header.cmsg_len, core::ptr::from_mut(self).cast());
        }
        loop {
            // SAFETY: the header points to plain bytes of the lengths that it gives.
            match unsafe { syscall(number, [socket.word(), (&mut message).word(), flags.into()]) } {
                Err(Errno(EINTR)) => {}
                result => return Ok((result? as usize, message.msg_flags)),
            }
        }
    }
}

/// With at most `N` descriptors.
pub fn send<const N: usize>(socket: i32, parts: [&[u8]; 2], descriptors: &[i32]) -> Result<(), Errno> {
    let parts = parts.map(|part| [address_of(part) as usize, part.len()]);
    Rights::<N>::new(descriptors).transfer((numbers::sendmsg, MSG_NOSIGNAL), socket, parts).map(drop)
}

/// Returns the length of the packet, and its flags. Descriptors that did not come stay as they are.
pub fn receive<const N: usize>(
    socket: i32,
    parts: [&mut [u8]; 2],
    descriptors: &mut [i32],
    flags: u32,
) -> Result<(usize, u32), Errno> {
    let (mut rights, parts) =
        (Rights::<N>::new(descriptors), parts.map(|part| [part.as_mut_ptr() as usize, part.len()]));
    let received = rights.transfer((numbers::recvmsg, flags), socket, parts)?;
    descriptors.iter_mut().zip(rights.descriptors).for_each(|(place, number)| *place = number);
    Ok(received)
}

pub fn socket_pair() -> Result<[Fd; 2], Errno> {
    let (mut pair, kind) = ([0i32; 2], SOCK_SEQPACKET | linux_raw_sys::general::O_CLOEXEC);
    calls::socketpair(AF_UNIX, kind, &mut pair)?;
    Ok(pair.map(Fd))
}
