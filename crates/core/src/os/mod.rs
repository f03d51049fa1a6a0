//! What the core needs of the kernel. All of its unsafe code is here.

pub mod children;
pub mod pipe;
pub mod reexec;
pub mod seccomp;
pub mod shared;
pub mod spawn;
pub mod tether;

use std::os::fd::OwnedFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Lets the runtime tell when `descriptor` can be read.
#[allow(unsafe_code)]
pub fn readable(descriptor: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open under its number until it is dropped, and nothing here swaps it.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// Lets the runtime tell when `descriptor` can be written.
#[allow(unsafe_code)]
pub fn writable(descriptor: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: as in `readable`.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::WRITABLE) }?)
}

pub fn random() -> std::io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
