//! Finishes the held sends that the kernel took only in part, though the program closes the socket or exits.
//!
//! Every follower has agreed to these bytes before the leader passes them to the core.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use mvx_abi::request::AfterSend;
use mvx_ring::pages::VariantPage;
use nix::errno::Errno;
use rustix::net::{self, SendFlags, Shutdown};
use tokio::io::unix::AsyncFd;

use crate::os::shared::{Shared, Waker};

/// With this much pending the core takes no more, and the leader waits for its sockets itself.
const MAX_BYTES: usize = 64 << 20;
/// How long a reader may take nothing once the program has let go of its socket. The kernel, too, gives up on those.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(120);

/// By the socket's inode.
#[derive(Default)]
pub struct PendingSends(HashMap<u64, PendingSend>);

struct PendingSend {
    socket: AsyncFd<OwnedFd>,
    rest: VecDeque<u8>,
    /// The leader's page, which marks the socket as having a pending send.
    page: Rc<Shared<VariantPage>>,
    shuts_down: bool,
    is_closed: bool,
    last_progress: Instant,
}

impl PendingSends {
    /// What is left to send. The run is not over before this is 0.
    pub fn bytes(&self) -> usize {
        self.0.values().map(|send| send.rest.len()).sum()
    }

    /// Appends to what is pending on `socket`, and tries to send. Returns whether any is left.
    pub fn add(&mut self, socket: OwnedFd, bytes: &[AtomicU8], page: &Rc<Shared<VariantPage>>) -> Result<bool, Errno> {
        let inode = inode_of(&socket)?;
        if self.bytes() + bytes.len() > MAX_BYTES {
            return Err(Errno::ENOBUFS);
        }
        let send = match self.0.entry(inode) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let socket = crate::os::register(socket, tokio::io::Interest::WRITABLE).map_err(|_| Errno::ENOBUFS)?;
                page.pending_sends.add(inode);
                let (rest, page, last_progress) = (VecDeque::new(), page.clone(), Instant::now());
                entry.insert(PendingSend { socket, rest, page, shuts_down: false, is_closed: false, last_progress })
            }
        };
        send.rest.extend(bytes.iter().map(|byte| byte.load(Relaxed)));
        Ok(self.push(inode, AfterSend::Nothing))
    }

    /// Tries to send, and notes what the program has done to the socket. Returns whether any is left.
    pub fn retry(&mut self, socket: OwnedFd, then: AfterSend) -> Result<bool, Errno> {
        Ok(self.push(inode_of(&socket)?, then))
    }

    fn push(&mut self, inode: u64, then: AfterSend) -> bool {
        let Some(send) = self.0.get_mut(&inode) else { return false };
        let is_finished = send.push();
        send.shuts_down |= then == AfterSend::Shutdown;
        send.is_closed |= then == AfterSend::Close;
        if is_finished && let Some(send) = self.0.remove(&inode) {
            send.finish(inode);
        }
        !is_finished
    }

    /// Sends on every socket that has room.
    pub fn poll(&mut self, context: &mut Context<'_>, is_run_over: bool) {
        self.0.extract_if(|_, send| send.advance(context, is_run_over)).for_each(|(inode, send)| send.finish(inode));
    }
}

impl PendingSend {
    /// Sends until the kernel takes no more. Returns whether nothing is left to do.
    fn push(&mut self) -> bool {
        while let (bytes @ [_, ..], _) = self.rest.as_slices() {
            match net::send(self.socket.get_ref(), bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(sent) => (_, self.last_progress) = (self.rest.drain(..sent), Instant::now()),
                Err(rustix::io::Errno::AGAIN) => return false,
                // The connection is broken, as the program's next call on it will find.
                Err(_) => self.rest.clear(),
            }
        }
        if self.shuts_down {
            let _ = net::shutdown(self.socket.get_ref(), Shutdown::Write);
        }
        true
    }

    fn advance(&mut self, context: &mut Context<'_>, is_run_over: bool) -> bool {
        while let Poll::Ready(ready) = self.socket.poll_write_ready(context) {
            // Only a hang-up stays ready, and then the send fails.
            if ready.map(|mut ready| ready.clear_ready()).is_err() || self.push() {
                return true;
            }
        }
        let gives_up = (self.is_closed || is_run_over) && self.last_progress.elapsed() > ORPHAN_TIMEOUT;
        if gives_up {
            // Resets the connection, so that the reader cannot take the part that it has for the whole.
            let _ = net::connect_unspec(self.socket.get_ref());
        }
        gives_up
    }

    /// Closes the socket before it clears the mark, after which the program's own close must be the last one.
    fn finish(self, inode: u64) {
        drop(self.socket);
        self.page.pending_sends.remove::<Waker>(inode);
    }
}

fn inode_of(socket: &OwnedFd) -> Result<u64, Errno> {
    Ok(rustix::fs::fstat(socket).map_err(|_| Errno::EBADF)?.st_ino)
}
