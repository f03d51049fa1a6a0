//! Which output is held, and how it joins the queue.

use linux_raw_sys::general::{SEEK_CUR, SEEK_SET};
use linux_raw_sys::net::*;
use mvx_abi::record::{Frame, Tag};
use mvx_abi::relaxation::DataCheck;
use mvx_ring::pages::Checking;
use mvx_state::fd_table::{FileKind, Holding};
use mvx_state::held_queue::{Action, HeldQueue, LARGEST_SEND};

use super::{buffers, data_check, room, send, sockets};
use crate::arch::uaccess::{self, ProgramMemory, get_user, put_user};
use crate::execute::Kernel;
use crate::log::LeaderLog;
use crate::prelude::*;
use crate::{signal, sys};

/// The socket options that a server sets for each connection, with values that cannot fail. None of them changes how
/// much a socket takes, or what a read gives, so later sends can be held and reads can go ahead.
fn held_option(call: &Call) -> Option<Action> {
    const SOL_TCP: u32 = IPPROTO_TCP as u32;
    const SOL_IP: u32 = IPPROTO_IP as u32;
    let [_, level, name, _, length, _] = call.arguments.map(|argument| argument as u32);
    let value: i32 = (call.spec.number == numbers::setsockopt).then(|| get_user(call.arguments[3]).ok())??;
    // The ranges are those of `do_tcp_setsockopt`.
    let cannot_fail = match (level, name, length) {
        (SOL_SOCKET, SO_KEEPALIVE | SO_RCVBUF, 4) | (SOL_SOCKET, SO_LINGER, 8) | (SOL_IP, IP_TOS, 4) => true,
        (SOL_TCP, TCP_NODELAY | TCP_CORK | TCP_QUICKACK, 4) => true,
        (SOL_TCP, TCP_KEEPIDLE | TCP_KEEPINTVL, 4) => (1..=32767).contains(&value),
        (SOL_TCP, TCP_KEEPCNT, 4) => (1..=127).contains(&value),
        (SOL_TCP, TCP_USER_TIMEOUT, 4) => value >= 0,
        _ => false,
    };
    cannot_fail.then_some(Action::SetOption { level, name })
}

/// Copies what `call` sends to the end of the queue, if that is plain data and not too much.
fn copy_data(memory: ProgramMemory<'_>, queue: &mut HeldQueue, call: &Call) -> Option<usize> {
    if matches!(call.spec.number, numbers::write | numbers::sendto) && call.arguments[2] > LARGEST_SEND as u64 {
        return None;
    }
    let mut copied = Some(0);
    mvx_abi::canonical::enter(&memory, call, 0, &mut |frame: Frame<'_>| match frame.head.tag() {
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
fn copy_file(queue: &mut HeldQueue, call: &Call) -> Option<(usize, u64)> {
    let [_, fd, offset, count, ..] = call.arguments;
    let spare = queue.spare(count.try_into().ok()?)?;
    let start = match offset {
        0 => sys::lseek(fd as i32, 0, SEEK_CUR).ok()?,
        _ if uaccess::is_writable(offset) => get_user(offset).ok()?,
        _ => return None,
    };
    sys::pread(fd as i32, spare, start).ok().map(|length| (length as usize, start + length))
}

/// How `call` is to be made later, if it is a plain write to a file that can have those held, and is no TCP socket.
fn held_write(kernel: &Kernel<'_>, call: &Call, action: Action) -> Option<Action> {
    let is_write = matches!(call.spec.number, numbers::write | numbers::writev);
    let action = match sockets::with_status(kernel.process, call.arguments[0] as i32, |status| status.holding)? {
        Holding::Append { .. } | Holding::Pipe if is_write => Action::Write,
        Holding::UnixStream if is_write || call.spec.number == numbers::sendto && call.arguments[4] == 0 => action,
        _ => return None,
    };
    let is_small = || buffers::length(kernel.scratch.memory(), call) <= LARGEST_SEND as u64;
    (!kernel.thread.filters.is_on() && is_small() && data_check::is_exact(kernel, call)).then_some(action)
}

/// Logs and queues `call`, if it can be held, and returns its result.
pub fn hold(
    kernel @ &Kernel { thread, process, scratch, .. }: &Kernel<'_>,
    log: &mut LeaderLog,
    call: &Call,
) -> Option<i64> {
    let flags = sockets::send_flags(call).filter(|flags| flags & !(MSG_DONTWAIT | MSG_MORE | MSG_NOSIGNAL) == 0);
    let action = flags.map(|flags| Action::Send { flags: flags & MSG_MORE }).or_else(|| held_option(call))?;
    let (fd, timer) = (call.arguments[0] as i32, &thread.flush_timer);
    let file = sockets::file(process, fd).filter(|file| !process.variant.pending_sends.may_have(file.inode))?;
    let action = if file.kind == FileKind::Tcp { action } else { held_write(kernel, call, action)? };
    // What a `sendfile` reads may be in the queue.
    let reads_queue = || {
        sockets::file(process, call.arguments[1] as i32)
            .is_none_or(|it| log.held.lengths_for(it.inode).next().is_some())
    };
    let must_flush = call.spec.number == numbers::sendfile && log.held.has(FileKind::Regular) && reads_queue();
    if must_flush || timer.is_overdue.load(Relaxed) || log.held.is_full() {
        send::flush(thread, log);
    }
    if !timer.is_running() {
        // The thread has waited, or made a call in lock-step.
        log.held.epoch = log.held.epoch.wrapping_add(1);
    }

    let (length, file_offset) = match call.spec.number {
        numbers::sendfile => copy_file(&mut log.held, call).map(|(length, offset)| (length, Some(offset)))?,
        _ => (copy_data(scratch.memory(), &mut log.held, call)?, None),
    };
    let take_room = if file.kind == FileKind::Tcp { sockets::reserve } else { room::take };
    let has_room = || sockets::with_status(process, fd, |status| take_room(status, fd, length, &log.held));
    if length == 0 || flags.is_some() && has_room() != Some(true) {
        return None;
    }
    timer.start().ok()?;
    if log.held.length() == 0 {
        signal::fatal::defer(&process.signals);
    }

    log.write_enter(scratch.memory(), call, thread.tid(), (Checking::Held, DataCheck::Exact));
    log.held.push(file, length, action, log.writer.calls());
    if file.kind != FileKind::Tcp {
        data_check::remember(kernel, call, length as i64);
    }
    let page = thread.log().page();
    page.held_bytes.store(page.held_bytes.load(Relaxed).wrapping_add(length as u64), Relaxed);

    page.queued_bytes.store(log.held.length() as u64, Relaxed);
    match (file_offset, call.arguments) {
        (Some(offset), [_, file, 0, ..]) => _ = sys::lseek(file as i32, offset, SEEK_SET),
        (Some(offset), [_, _, place, ..]) => _ = put_user(place, &offset),
        (None, _) => {}
    }
    Some(if flags.is_some() { length as i64 } else { 0 })
}
