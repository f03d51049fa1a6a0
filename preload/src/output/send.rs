//! Where all output leaves: that which was held, and that which the followers have agreed to in lock-step.

use linux_raw_sys::general::{POLLOUT, SIGPIPE};
use linux_raw_sys::net::{MSG_DONTWAIT, MSG_NOSIGNAL};
use mvx_abi::request::AfterSend;
use mvx_state::fd_table::FileKind;
use mvx_state::held_queue::{Action, File};
use mvx_state::signals::bit;

use super::{pending, room, sockets};
use crate::execute::Kernel;
use crate::log::LeaderLog;
use crate::prelude::*;
use crate::task::Thread;
use crate::{signal, sys};

/// For a call that is not held. `run` makes it, unless an earlier send has failed or is still pending.
#[inline(always)]
pub fn perform(kernel: &Kernel<'_>, call: &Call, run: impl FnOnce() -> i64) -> i64 {
    let process = kernel.process;
    let failed =
        || sockets::with_status(process, call.arguments[0] as i32, |socket| socket.send_error.take()).flatten();
    let may_have_failed = process.descriptors.has_send_errors.load(Relaxed) && sockets::send_flags(call).is_some();
    if let Some(failure) = may_have_failed.then(failed).flatten() {
        return error(failure);
    }
    let result = process
        .variant
        .pending_sends
        .has_any()
        .then(|| pending::wait_behind(kernel, call))
        .flatten()
        .unwrap_or_else(run);
    if result > 0 {
        room::prepare(kernel, call);
    }
    result
}

/// Lets out all that is held, each entry as soon as every follower has agreed to it.
#[inline]
pub fn flush(thread: &Thread, log: &mut LeaderLog) {
    if thread.flush_timer.is_running() {
        send_queue(thread, log);
    }
}

fn send_queue(thread: &Thread, LeaderLog { writer, held, .. }: &mut LeaderLog) {
    let process = thread.process();
    for (entry, bytes) in held.iter() {
        writer.await_agreement_to(entry.calls);
        match entry.action {
            Action::Send { flags } => send(thread, entry.file, bytes, flags),
            Action::Write if entry.file.kind == FileKind::Regular => _ = write(thread, entry.file, bytes),
            Action::Write => write_to_pipe(thread, entry.file, bytes),
            // Only a security module or an unusual protocol refuses one, and the connection is none the worse.
            Action::SetOption { level, name } => _ = sys::setsockopt(entry.file.fd, level, name, bytes),
        }
    }
    if held.length() > 0 {
        signal::fatal::stop_deferring(&process.signals);
    }
    held.clear();
    thread.log().page().queued_bytes.store(0, Relaxed);
    thread.flush_timer.is_overdue.store(false, Relaxed);
}

/// Gives all of `bytes` to the kernel or the core, or keeps the error for the program.
fn send(thread: &Thread, File { fd, inode, .. }: File, mut bytes: &[u8], flags: u32) {
    let process = thread.process();
    while !bytes.is_empty() {
        let is_behind = process.variant.pending_sends.may_have(inode) && pending::retry(fd, AfterSend::Nothing);
        let taken = match if is_behind {
            Err(Errno(EAGAIN))
        } else {
            sys::send(fd, bytes, flags | MSG_DONTWAIT | MSG_NOSIGNAL)
        } {
            Ok(taken) => taken as usize,
            Err(Errno(EAGAIN | EINTR)) => pending::pass_to_core(thread.log(), fd, bytes),
            Err(Errno(failure)) => return keep_error(thread, fd, failure),
        };
        bytes = bytes.get(taken..).unwrap_or_default();
    }
}

/// For the file's next call. The kernel gives `EPIPE` for ever, with its signal, and any other error only once.
fn keep_error(thread: &Thread, fd: i32, failure: u32) {
    let (process, kept) = (thread.process(), (failure != EPIPE).then_some(failure));
    process.descriptors.has_send_errors.fetch_or(kept.is_some(), Relaxed);
    sockets::with_status(process, fd, |it| (it.room.0, it.send_error) = (0, kept.or(it.send_error)));
}

/// It waits only if another writer has taken the room.
fn write(thread: &Thread, File { fd, .. }: File, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match sys::write(fd, bytes) {
            Ok(taken) => bytes = bytes.get(taken as usize..).unwrap_or_default(),
            Err(Errno(EAGAIN | EINTR)) => _ = sys::poll(&mut [[fd, POLLOUT as i32]], true),
            Err(failure) => return (keep_error(thread, fd, failure.0), Err(failure)).1,
        }
    }
    Ok(())
}

/// The pipe had a reader when the program wrote. If that has gone since, the bytes count as unread, and raise no signal.
fn write_to_pipe(thread: &Thread, file: File, bytes: &[u8]) {
    let was_blocked = sys::change_mask(bit(SIGPIPE), true) & bit(SIGPIPE) != 0;
    let mut pending = 0;
    let was_pending = was_blocked && sys::pending_signals(&mut pending).is_ok() && pending & bit(SIGPIPE) != 0;
    if write(thread, file, bytes) == Err(Errno(EPIPE)) && !was_pending {
        let _ = sys::take_pending_signal(&bit(SIGPIPE), &mut Zeroable::zeroed());
    }
    // A handler that has run meanwhile keeps the program's signals blocked.
    let stays_blocked = was_blocked || thread.inbox.is_full() && thread.process().signals.of(SIGPIPE).is_handler();
    if !stays_blocked {
        sys::change_mask(bit(SIGPIPE), false);
    }
}
