//! Finishes the held sends that the kernel took only in part, though the program closes the socket or exits.
//!
//! Every follower has agreed to these bytes before the leader hands them over.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use mvx_abi::request::{AfterSend, Request as Ask};
use nix::errno::Errno;
use rustix::net::{self, SendFlags, Shutdown};
use tokio::io::unix::AsyncFd;

use super::{Request, Site};
use crate::os::shared::Waker;

/// Past this the leader waits for its sockets itself.
const MAX_BYTES: usize = 64 << 20;
/// How long a reader may take nothing once the program has let go of its socket. The kernel, too, gives up on those.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(120);

/// By the socket's inode.
#[derive(Default)]
pub struct PendingSends(HashMap<u64, Drain>);

struct Drain {
    socket: AsyncFd<OwnedFd>,
    rest: VecDeque<u8>,
    /// The leader's.
    place: usize,
    shuts_down: bool,
    is_closed: bool,
    last_progress: Instant,
}

impl PendingSends {
    /// What is left to send. The run is not over before this is 0.
    pub fn bytes(&self) -> usize {
        self.0.values().map(|drain| drain.rest.len()).sum()
    }
}

impl Drain {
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
        let gives_up = (self.is_closed || is_run_over) && self.last_progress.elapsed() > ORPHAN_PATIENCE;
        if gives_up {
            self.reset();
        }
        gives_up
    }

    /// So that the reader cannot take the part that it has for the whole.
    fn reset(&self) {
        let _ = net::connect_unspec(self.socket.get_ref());
    }
}

impl Site {
    pub(super) fn serve_drain(&mut self, place: usize, request: &mut Request) -> Option<()> {
        let line = request.line()?;
        let outcome = request.attachment().ok_or(Errno::EMFILE).and_then(|socket| {
            let inode = rustix::fs::fstat(&socket).map_err(|_| Errno::EBADF)?.st_ino;
            if let Ask::FinishSend { length } = request.ask {
                self.take_parcel(place, request, length, (inode, socket))?;
            }
            let Some(drain) = self.drains.0.get_mut(&inode) else { return Ok(false) };
            let has = |afterwards: AfterSend| request.ask == Ask::RetrySend { then: afterwards };
            let is_finished = drain.push();
            drain.shuts_down |= has(AfterSend::Shutdown);
            drain.is_closed |= has(AfterSend::Close);
            if is_finished {
                self.end_drain(inode);
            }
            Ok(!is_finished)
        });
        outcome.map(|is_left| line.answer(is_left.into(), &[], &[])).map_err(|error| line.refuse(error)).ok()
    }

    fn take_parcel(
        &mut self,
        place: usize,
        request: &Request,
        length: u32,
        (inode, socket): (u64, OwnedFd),
    ) -> Result<(), Errno> {
        let log = self.logs.get(&request.log).ok_or(Errno::EINVAL)?;
        let parcel = log.page.pending_send.get(..length as usize).ok_or(Errno::EINVAL)?;
        if self.drains.bytes() + parcel.len() > MAX_BYTES {
            return Err(Errno::ENOBUFS);
        }
        let drain = match self.drains.0.entry(inode) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let socket = crate::os::writable(socket).map_err(|_| Errno::ENOBUFS)?;
                self.variants[place].local.as_ref().ok_or(Errno::EINVAL)?.page.pending_sends.add(inode);
                let (rest, last_progress) = (VecDeque::new(), Instant::now());
                entry.insert(Drain { socket, rest, place, shuts_down: false, is_closed: false, last_progress })
            }
        };
        drain.rest.extend(parcel.iter().map(|byte| byte.load(Relaxed)));
        Ok(())
    }

    /// The socket is closed first: once the mark is gone, the program's own close must end its events.
    fn end_drain(&mut self, inode: u64) {
        let place = self.drains.0.remove(&inode).map(|drain| drain.place);
        if let Some(local) = place.and_then(|place| self.variants.get(place)?.local.as_ref()) {
            local.page.pending_sends.remove::<Waker>(inode);
        }
    }

    pub(super) fn advance_drains(&mut self, context: &mut Context<'_>) {
        let is_run_over = self.logs.is_empty();
        let drains = self.drains.0.iter_mut();
        let over: Vec<_> =
            drains.filter_map(|(inode, drain)| drain.advance(context, is_run_over).then_some(*inode)).collect();
        over.into_iter().for_each(|inode| self.end_drain(inode));
    }
}
