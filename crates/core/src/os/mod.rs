//! What the core needs of the kernel. All of its unsafe code is here, except for the entry point.

pub mod channel;
pub mod children;
pub mod clock;
pub mod output_file;
pub mod proc;
pub mod reexec;
pub mod seccomp;
pub mod shared;
pub mod signal;
pub mod spawn;

use std::os::fd::OwnedFd;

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

pub fn random() -> std::io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}

/// A task that is cancelled when this is dropped.
pub struct Task(pub tokio::task::JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
