//! Waits for pidfds and sockets that are not in the core's own descriptor table.
//!
//! epoll watches an open file for as long as any table has it.

use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use rustix::event::{Timespec, epoll};
use tokio::io::unix::AsyncFd;

use super::stored_fd::StoredFd;

pub struct ExitWatch(AsyncFd<OwnedFd>);

impl ExitWatch {
    pub fn new() -> io::Result<Self> {
        super::readable(epoll::create(epoll::CreateFlags::CLOEXEC)?).map(Self)
    }

    /// `token` comes once, when `descriptor` is readable or has hung up, unless the result is dropped before.
    pub fn add(&self, descriptor: OwnedFd, token: u64) -> io::Result<StoredFd> {
        let events = epoll::EventFlags::IN | epoll::EventFlags::ONESHOT;
        epoll::add(self.0.get_ref(), &descriptor, epoll::EventData::new_u64(token), events)?;
        StoredFd::new(descriptor)
    }

    pub fn poll(&self, context: &mut Context<'_>) -> Poll<Option<u64>> {
        loop {
            let Ok(mut ready) = ready!(self.0.poll_read_ready(context)) else { return Poll::Ready(None) };
            let mut room = [std::mem::MaybeUninit::uninit()];
            match epoll::wait(self.0.get_ref(), &mut room, Some(&Timespec::default())) {
                Ok(([event], _)) => return Poll::Ready(Some({ event.data }.u64())),
                Err(rustix::io::Errno::INTR) => {}
                _ => ready.clear_ready(),
            }
        }
    }
}
