//! Whether a call may go ahead of held output.
//!
//! While fewer than 10 sends are queued and not yet agreed, an `epoll_wait` that finds events at once goes ahead of the
//! queue, at most 4 times. A server with few clients then shares the round trip among several passes.

use linux_raw_sys::general::{FUTEX_PRIVATE_FLAG, O_NONBLOCK};
use linux_raw_sys::net::MSG_WAITALL;
use mvx_state::fd_table::{FileKind, Source, Status};
use mvx_state::held_queue::HeldQueue;

use super::{send, sockets};
use crate::execute::Kernel;
use crate::log::LeaderLog;
use crate::prelude::*;
use crate::sys;
use crate::task::{Process, Thread};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Cannot wait, and cannot tell what has been sent: it goes ahead of the queue.
    Bypass,
    /// As `Bypass`, for a read that the flush timer could cut short. It is then made again.
    BypassWhole,
    /// A wait for events. It goes ahead if there are some already, so that one round trip serves their answers too.
    PollAhead,
    /// Comes after the queue. The flush timer may run on, as a call that it ends can be made again.
    After,
    /// Comes after the queue, and the timer must not cut it short.
    AfterWithoutTimer,
}

impl Order {
    #[inline]
    pub fn bypasses(self) -> bool {
        matches!(self, Self::Bypass | Self::BypassWhole)
    }
}

#[inline]
pub fn order_of(thread: &Thread, queue: &HeldQueue, call: &Call, class: Class) -> Order {
    if !thread.flush_timer.is_running() || matches!(class, Class::Critical | Class::Output) {
        return Order::AfterWithoutTimer;
    }
    match order_of_input(thread.process(), queue, call) {
        Order::Bypass | Order::PollAhead if thread.flush_timer.is_overdue.load(Relaxed) => Order::After,
        Order::BypassWhole if thread.flush_timer.is_overdue.load(Relaxed) => Order::AfterWithoutTimer,
        order => order,
    }
}

fn order_of_read(status: &mut Status, call: &Call, flags: u32, queue: &HeldQueue) -> Order {
    let (fd, kind, inode, source) = (call.arguments[0] as i32, status.kind, status.inode, status.source);
    let has_data = || {
        let mut unread = 0;
        sys::unread_bytes(fd, &mut unread).is_ok() && unread > 0
    };
    let mut is_nonblocking = || *status.is_nonblocking.get_or_insert_with(|| sys::has_flag(fd, O_NONBLOCK));
    match kind {
        FileKind::Regular if queue.has(kind) && queue.lengths_for(inode).next().is_some() => Order::After,
        FileKind::Regular => Order::Bypass,
        FileKind::Device if source == Source::Endless && call.spec.number == numbers::read => Order::BypassWhole,
        FileKind::Channel if source == Source::Pipe && (queue.has(FileKind::Regular) || queue.has(kind)) => {
            if queue.lengths_for(inode).next().is_none() && has_data() { Order::Bypass } else { Order::After }
        }
        // It may be the other end, or watch the file.
        FileKind::Channel if queue.has(FileKind::Regular) || queue.has(kind) => Order::AfterWithoutTimer,
        FileKind::Tcp | FileKind::Channel if flags & MSG_WAITALL == 0 && is_nonblocking() => Order::Bypass,
        FileKind::Tcp if flags & MSG_WAITALL == 0 => Order::After,
        _ => Order::AfterWithoutTimer,
    }
}

fn order_of_input(process: &Process, queue: &HeldQueue, call: &Call) -> Order {
    /// A signal cuts a larger request short.
    const WHOLE_RANDOM: u64 = 256;
    let (spec, arguments, fd) = (call.spec, &call.arguments, call.arguments[0] as i32);
    if let Some(flags) = sockets::input_flags(call) {
        return process
            .descriptors
            .with(|table| sockets::status(table, fd).map_or(Order::After, |it| order_of_read(it, call, flags, queue)));
    }
    let is_queued = |inode: u64| queue.lengths_for(inode).next().is_some();
    let is_queued_for = |position: usize| {
        sockets::file(process, arguments[position] as i32)
            .is_some_and(|it| is_queued(it.inode) || it.kind == FileKind::Channel && queue.has(it.kind))
    };
    let names_queued_file = || sys::status_at(fd, arguments[1], 0).is_ok_and(|file| is_queued(file.stx_ino));
    match spec.number {
        numbers::epoll_ctl => Order::Bypass,
        // It may wake a process outside the run.
        numbers::futex if !spec.blocks && arguments[1] as u32 & FUTEX_PRIVATE_FLAG == 0 => Order::After,
        numbers::futex_wake if arguments[3] as u32 & FUTEX_PRIVATE_FLAG == 0 => Order::After,
        numbers::epoll_pwait if arguments[4] == 0 && queue.allows_poll() => Order::PollAhead,
        numbers::epoll_pwait | numbers::epoll_pwait2 | numbers::ppoll | numbers::pselect6 => Order::After,
        numbers::openat if arguments[2] as u32 & O_NONBLOCK != 0 => Order::Bypass,
        numbers::getrandom if arguments[1] > WHOLE_RANDOM => Order::AfterWithoutTimer,
        numbers::statx if queue.has(FileKind::Regular) && names_queued_file() => Order::After,
        _ if spec.blocks => Order::AfterWithoutTimer,
        _ if positions(spec.descriptors).any(is_queued_for) => Order::After,
        _ => Order::Bypass,
    }
}

/// Once `call` is logged, so that one round trip serves both it and the queue.
#[inline]
pub fn keep(thread: &Thread, log: &mut LeaderLog, call: &Call, order: Order) {
    thread.flush_timer.is_bypassed.store(order.bypasses(), Relaxed);
    thread.flush_timer.reads_whole.store(order == Order::BypassWhole, Relaxed);
    if !order.bypasses() && order != Order::PollAhead {
        send::flush(thread, log);
    }
    match order {
        Order::AfterWithoutTimer if call.spec.handler == Handler::ExitThread => thread.flush_timer.delete(),
        Order::AfterWithoutTimer => thread.flush_timer.stop(),
        _ => {}
    }
}

/// For a logged call of `Order::PollAhead`: its result, if the queue is not agreed yet and there are events meanwhile.
/// Otherwise the queue leaves, and the call is yet to be made.
pub fn poll_ahead(kernel: &Kernel<'_>, log: &mut LeaderLog, call: &Call) -> Option<i64> {
    if !log.writer.has_agreement_to(log.held.count_poll()) {
        let mut at_once = call.arguments;
        at_once[3] = 0;
        if let events @ 1.. = kernel.execute_with(call, at_once) {
            return Some(events);
        }
    }
    send::flush(kernel.thread, log);
    None
}
