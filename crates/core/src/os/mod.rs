//! What the core needs of the kernel. All of its unsafe code is here, except for the entry point.

pub mod channel;
pub mod children;
pub mod clock;
pub mod exit_watch;
pub mod output_file;
pub mod proc;
pub mod queued_file;
pub mod reexec;
pub mod restrictions;
pub mod seccomp;
pub mod shared;
pub mod signal;
pub mod spawn;
pub mod stderr;
pub mod stored_fd;
pub mod tracee;

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, recvmsg};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Lets the runtime tell when `descriptor` is ready.
#[allow(unsafe_code)]
pub fn register(descriptor: OwnedFd, interest: Interest) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open under its number until it is dropped, and nothing here swaps it.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, interest) }?)
}

pub fn readable(descriptor: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    register(descriptor, Interest::READABLE)
}

#[allow(unsafe_code)]
pub fn has_write_lease(file: std::os::fd::BorrowedFd<'_>) -> bool {
    // SAFETY: the command takes no argument.
    unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&file), libc::F_GETLEASE) == libc::F_WRLCK }
}

/// At most 256 bytes, which never come short.
pub fn random_bytes<const N: usize>() -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(bytes)
}

pub fn random() -> std::io::Result<u64> {
    random_bytes().map(u64::from_ne_bytes)
}

/// A task that is cancelled when this is dropped.
pub struct Task(pub tokio::task::JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct Packet {
    pub length: usize,
    /// If `SO_PASSCRED` is on.
    pub sender: u32,
    pub descriptors: Vec<OwnedFd>,
    /// The kernel has dropped a descriptor, since this process has no room for it.
    pub lacks_descriptors: bool,
}

pub fn receive_packet(from: &OwnedFd, parts: &mut [IoSliceMut<'_>], flags: RecvFlags) -> rustix::io::Result<Packet> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2), ScmCredentials(1))];
    let (mut ancillary, mut sender, mut descriptors) = (RecvAncillaryBuffer::new(&mut space), 0, Vec::new());
    let received = recvmsg(from, parts, &mut ancillary, flags | RecvFlags::CMSG_CLOEXEC)?;
    for message in ancillary.drain() {
        match message {
            RecvAncillaryMessage::ScmRights(rights) => descriptors.extend(rights),
            RecvAncillaryMessage::ScmCredentials(credentials) => sender = credentials.pid.as_raw_nonzero().get() as u32,
            _ => {}
        }
    }
    Ok(Packet {
        length: received.bytes,
        sender,
        descriptors,
        lacks_descriptors: received.flags.contains(ReturnFlags::CTRUNC),
    })
}
