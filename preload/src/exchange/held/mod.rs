//! Held output: under `safe` the leader queues a send on a TCP socket, tells the program that it succeeded, and lets
//! it out once every follower has agreed to it. One round trip then serves a whole turn of an event loop.
//!
//! While anything is queued, the thread that queued it keeps its turn and its ticker runs.

mod descriptors;
mod drains;
mod kernel;
mod options;
mod order;
mod queue;
mod ticker;

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::errno::EPIPE;
use linux_raw_sys::net::{MSG_DONTWAIT, MSG_MORE, MSG_NOSIGNAL};
use mvx_abi::Call;
use mvx_abi::canonical::{self, Memory};
use mvx_abi::generated::numbers;
use mvx_abi::record::{Frame, Tag};
use mvx_ring::pages::Checking;

use crate::channel::{End, Leader};
use crate::memory::ProgramMemory;
use crate::signals::fatal;
use crate::sys::Errno;
use crate::thread::Thread;
use descriptors::Descriptors;
pub use order::Order;
use queue::{Action, LARGEST_SEND, Queue, Target};
pub use ticker::Ticker;

#[derive(Default)]
pub struct Held {
    queue: Queue,
    descriptors: Descriptors,
    /// The epoll descriptors that this process has changed.
    epolls: Vec<i32>,
}

/// The flags of `call`, if it is one of the sends.
fn send_flags(call: &Call) -> Option<u32> {
    match call.spec.number {
        numbers::write | numbers::writev | numbers::sendfile => Some(0),
        numbers::sendto => Some(call.arguments[3] as u32),
        numbers::sendmsg => Some(call.arguments[2] as u32),
        _ => None,
    }
}

/// Copies what `call` sends to the end of the queue, if that is plain data and not too much.
fn copy_data(queue: &mut Queue, call: &Call) -> Option<usize> {
    if matches!(call.spec.number, numbers::write | numbers::sendto) && call.arguments[2] > LARGEST_SEND as u64 {
        return None;
    }
    let mut copied = Some(0);
    canonical::enter(&ProgramMemory, call, 0, &mut |frame: Frame<'_>| match frame.head.tag() {
        Tag::Enter | Tag::Fields | Tag::Lengths | Tag::End => {}
        Tag::Bytes => {
            copied = copied.and_then(|start| {
                let end = start + frame.payload.len();
                queue.spare(end)?[start..].copy_from_slice(frame.payload);
                Some(end)
            });
        }
        _ => copied = None,
    });
    copied
}

/// Reads what a `sendfile` sends, so that the program may close or change the file. Also returns its new offset.
fn copy_file(queue: &mut Queue, call: &Call) -> Option<(usize, u64)> {
    let [_, file, offset, count, ..] = call.arguments;
    let spare = queue.spare(count.try_into().ok()?)?;
    let start = match offset {
        0 => kernel::position(file as i32).ok()?,
        _ if ProgramMemory.is_writable(offset) => ProgramMemory.get(offset).ok()?,
        _ => return None,
    };
    let length = crate::sys::read_at(file as i32, spare, start).ok()?;
    Some((length, start + length as u64))
}

impl Thread {
    /// Logs and queues `call`, if it can be held, and returns its result.
    pub(super) fn hold(&mut self, call: &Call) -> Option<i64> {
        let flags = send_flags(call).filter(|flags| flags & !(MSG_DONTWAIT | MSG_MORE | MSG_NOSIGNAL) == 0);
        let action = flags.map(|flags| Action::Send { flags: flags & MSG_MORE }).or_else(|| options::action(call))?;
        let (fd, ticker, drains) = (call.arguments[0] as i32, &self.block.ticker, &self.process.variant.pending_sends);
        if ticker.is_overdue() || self.held()?.queue.is_full() {
            self.release_held();
        }
        let Held { queue, descriptors, .. } = self.held()?;
        if !ticker.is_running() {
            // The thread has waited, or made a call in lock-step.
            descriptors.doubt_all();
        }
        let inode = descriptors.tcp_socket(fd).filter(|inode| !drains.may_have(*inode))?;
        let (length, file_offset) = match call.spec.number {
            numbers::sendfile => copy_file(queue, call).map(|(length, offset)| (length, Some(offset)))?,
            _ => (copy_data(queue, call)?, None),
        };
        if length == 0 || flags.is_some() && !descriptors.reserve(fd, length, || queue.lengths_for(inode)) {
            return None;
        }
        let is_first = queue.length() == 0;
        ticker.start().ok()?;
        if is_first {
            fatal::defer(self.process);
        }

        self.begin_check();
        self.log_inputs(call, Checking::Held);
        let log = self.pages.log;
        if let End::Leader(Leader { writer, held }) = self.end() {
            held.queue.add(Target { fd, inode }, length, action, writer.calls());
            log.held_bytes.store(log.held_bytes.load(Relaxed).wrapping_add(length as u64), Relaxed);
            log.queued_bytes.store(held.queue.length() as u64, Relaxed);
        }
        match (file_offset, call.arguments) {
            (Some(offset), [_, file, 0, ..]) => kernel::set_position(file as i32, offset),
            (Some(offset), [_, _, place, ..]) => drop(ProgramMemory.put(place, &offset)),
            (None, _) => {}
        }
        Some(if flags.is_some() { length as i64 } else { 0 })
    }

    #[inline]
    fn held(&mut self) -> Option<&mut Held> {
        match self.end() {
            End::Leader(leader) => Some(&mut leader.held),
            End::Follower(_) => None,
        }
    }

    /// In the leader, lets out all that is queued, each send as soon as every follower has agreed to it.
    #[inline]
    pub fn release_held(&mut self) {
        if self.block.ticker.is_running() {
            self.send_queue();
        }
    }

    fn send_queue(&mut self) {
        let (block, pages) = (self.block, self.pages);
        let End::Leader(Leader { writer, held }) = self.end() else { return };
        for (send, bytes) in held.queue.sends() {
            writer.await_agreement_to(send.call);
            let outcome = match send.action {
                Action::Send { flags } => drains::deliver(block.process, pages, send.target, bytes, flags),
                // Only a security module or an unusual protocol refuses one, and the connection is none the worse.
                Action::SetOption { level, name } => kernel::set_option(send.target.fd, level, name, bytes).or(Ok(())),
            };
            if let Err(Errno(error)) = outcome {
                // The kernel gives `EPIPE` for ever, with its signal, and any other error only once.
                held.descriptors.note_failure(send.target.fd, (error != EPIPE).then_some(error));
            }
        }
        if held.queue.length() > 0 {
            fatal::stop_deferring(block.process);
        }
        held.queue.clear();
        pages.log.queued_bytes.store(0, Relaxed);
        block.ticker.settle();
    }

    /// Lets out all that is queued. Returns whether the core, too, has nothing left to send.
    pub fn settle_held(&mut self) -> bool {
        self.release_held();
        self.block.ticker.stop();
        !self.process.variant.pending_sends.has_any()
    }

    /// Spares held output a question to the kernel about a regular file that has just been opened.
    pub fn note_regular_file(&mut self, fd: i32) {
        if self.block.ticker.is_running() {
            self.held().into_iter().for_each(|held| held.descriptors.note_regular_file(fd));
        }
    }

    /// Before a hand-over: the ticker's timer may have an id that the program's own will need.
    pub fn retire_ticker(&mut self) {
        self.release_held();
        self.block.ticker.delete();
    }

    /// The ticker has found the program computing.
    #[cold]
    pub fn serve_tick(&mut self) {
        if self.held().is_some_and(|held| held.queue.length() > 0) {
            self.release_held();
        } else {
            self.settle_held();
        }
    }
}
