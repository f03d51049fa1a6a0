//! Lets tokio wait on the descriptors through which the C libraries announce events.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Turns the status of a call that sets `errno` into a result.
pub fn check(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn set_nonblocking(descriptor: c_int) -> io::Result<()> {
    // SAFETY: this request takes no pointer.
    check(unsafe { libc::fcntl(descriptor, libc::F_SETFL, libc::O_NONBLOCK) })
}

/// Registers a copy of `descriptor`, so that neither has to outlive the other.
pub fn watch(descriptor: BorrowedFd<'_>) -> io::Result<AsyncFd<OwnedFd>> {
    let copy = descriptor.try_clone_to_owned()?;
    // SAFETY: the `AsyncFd` owns the copy, which no caller replaces, so it stays open and the same.
    Ok(unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }?)
}
