//! What held output means for the calls that come after it.

use core::ops::RangeInclusive;

use linux_raw_sys::errno::EAGAIN;
use linux_raw_sys::general::{FUTEX_PRIVATE_FLAG, O_NONBLOCK};
use linux_raw_sys::net::{MSG_WAITALL, SO_ERROR, SOL_SOCKET};
use mvx_abi::canonical::RESTART;
use mvx_abi::generated::numbers;
use mvx_abi::table::{Handler, positions};
use mvx_abi::{Call, Class};

use super::descriptors::{Descriptor, Kind};
use super::{Held, kernel, send_flags};
use crate::channel::{End, Leader};
use crate::memory::ProgramMemory;
use crate::sys;
use crate::thread::Thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Cannot wait, and cannot tell what has been sent: it goes ahead of the queue.
    Overtakes,
    /// A wait for events. It overtakes if there are some already, so that one round trip serves their answers too.
    Glances,
    /// Comes after the queue. The ticker may run on, as a call that a tick ends can be made again.
    Follows,
    /// Comes after the queue, and no tick may cut it short.
    StopsTicker,
}

/// The flags of `call`, if it only takes input from its first argument.
fn input_flags(call: &Call) -> Option<u32> {
    match call.spec.number {
        numbers::read | numbers::readv | numbers::pread64 | numbers::preadv | numbers::accept4 => Some(0),
        numbers::recvfrom => Some(call.arguments[3] as u32),
        numbers::recvmsg => Some(call.arguments[2] as u32),
        _ => None,
    }
}

fn closed_by(call: &Call) -> Option<RangeInclusive<u32>> {
    const ONLY_ON_EXEC: u32 = 4;
    let [first, second, flags, ..] = call.arguments.map(|argument| argument as u32);
    match call.spec.handler {
        Handler::Close => Some(first..=first),
        Handler::CloseRange if flags & ONLY_ON_EXEC == 0 => Some(first..=second),
        Handler::DuplicateOnto => Some(second..=second),
        _ => None,
    }
}

impl Held {
    fn order_of_input(&mut self, fd: i32, flags: u32) -> Order {
        let Some(descriptor) = self.descriptors.get(fd) else { return Order::Follows };
        let kind = descriptor.kind;
        let mut is_nonblocking = || *descriptor.is_nonblocking.get_or_insert_with(|| kernel::is_nonblocking(fd));
        match kind {
            Kind::File => Order::Overtakes,
            Kind::Tcp | Kind::Channel if flags & MSG_WAITALL == 0 && is_nonblocking() => Order::Overtakes,
            Kind::Tcp if flags & MSG_WAITALL == 0 => Order::Follows,
            _ => Order::StopsTicker,
        }
    }

    fn order_of(&mut self, call: &Call, class: Class) -> Order {
        /// A signal cuts a larger request short.
        const WHOLE_RANDOM: u64 = 256;
        let (spec, arguments) = (call.spec, &call.arguments);
        if matches!(class, Class::Critical | Class::Output) {
            return Order::StopsTicker;
        }
        if let Some(flags) = input_flags(call) {
            return self.order_of_input(arguments[0] as i32, flags);
        }
        let mut is_queued_for = |position: usize| {
            let socket = self.descriptors.tcp_socket(arguments[position] as i32);
            socket.is_some_and(|inode| self.queue.lengths_for(inode).next().is_some())
        };
        match spec.number {
            numbers::epoll_ctl => Order::Overtakes,
            // It may wake a process outside the run.
            numbers::futex if !spec.blocks && arguments[1] as u32 & FUTEX_PRIVATE_FLAG == 0 => Order::Follows,
            numbers::futex_wake if arguments[3] as u32 & FUTEX_PRIVATE_FLAG == 0 => Order::Follows,
            numbers::epoll_pwait if arguments[4] == 0 && self.queue.may_grow_by_a_turn() => Order::Glances,
            numbers::epoll_pwait | numbers::epoll_pwait2 | numbers::ppoll | numbers::pselect6 => Order::Follows,
            numbers::openat if arguments[2] as u32 & O_NONBLOCK != 0 => Order::Overtakes,
            numbers::getrandom if arguments[1] > WHOLE_RANDOM => Order::StopsTicker,
            _ if spec.blocks => Order::StopsTicker,
            _ if positions(spec.descriptors).any(&mut is_queued_for) => Order::Follows,
            _ => Order::Overtakes,
        }
    }

    /// Keeps the table true after `call`, and hands the program the error of a held send where the kernel would have.
    fn observe(&mut self, call: &Call, result: i64) -> i64 {
        let (fd, descriptors) = (call.arguments[0] as i32, &mut self.descriptors);
        if let Some(closed) = closed_by(call) {
            descriptors.in_range(closed).for_each(|(_, descriptor)| *descriptor = Descriptor::default());
            return result;
        }
        let is_on_socket =
            call.spec.descriptors & 1 != 0 && descriptors.known(fd).is_some_and(|it| it.kind == Kind::Tcp);
        match call.spec.number {
            numbers::epoll_ctl if result == 0 && !self.epolls.contains(&fd) => self.epolls.push(fd),
            numbers::fcntl | numbers::ioctl => {
                descriptors.known(fd).into_iter().for_each(|it| it.is_nonblocking = None)
            }
            // The ticker has found a read waiting that was thought not to.
            _ if result == RESTART => descriptors.known(fd).into_iter().for_each(|it| it.is_nonblocking = None),
            _ if !is_on_socket => {}
            numbers::getsockopt if result == 0 && is_error_request(call) => {
                descriptors.note_failure(fd, None);
                descriptors.take_error(fd).map(|error| ProgramMemory.put(call.arguments[3], &error));
            }
            numbers::setsockopt => descriptors.note_failure(fd, None),
            _ if result <= 0 && result != sys::error(EAGAIN) && input_flags(call).is_some() => {
                descriptors.note_failure(fd, None);
                if result == 0 {
                    return descriptors.take_error(fd).map_or(0, sys::error);
                }
            }
            _ => {}
        }
        result
    }
}

fn is_error_request(call: &Call) -> bool {
    let [_, level, name, _, length, _] = call.arguments;
    (level as u32, name as u32) == (SOL_SOCKET, SO_ERROR) && ProgramMemory.get::<u32>(length) == Ok(4)
}

impl Thread {
    #[inline]
    pub(in crate::exchange) fn order_of(&mut self, call: &Call, class: Class) -> Order {
        let ticker = &self.block.ticker;
        if !ticker.is_running() {
            return Order::StopsTicker;
        }
        match self.held().map_or(Order::StopsTicker, |held| held.order_of(call, class)) {
            Order::Overtakes | Order::Glances if ticker.is_overdue() => Order::Follows,
            order => order,
        }
    }

    /// Once `call` is logged, so that one round trip serves both it and the queue.
    #[inline]
    pub(in crate::exchange) fn keep_order(&mut self, call: &Call, order: Order) {
        let ticker = &self.block.ticker;
        ticker.set_overtaken(order == Order::Overtakes);
        if !matches!(order, Order::Overtakes | Order::Glances) {
            self.release_held();
        }
        match order {
            Order::StopsTicker if call.spec.handler == Handler::ExitThread => ticker.delete(),
            Order::StopsTicker => ticker.stop(),
            _ => {}
        }
    }

    /// For a logged call that `Glances`: its result, if the queue is not agreed yet and there are events meanwhile.
    /// Otherwise the queue leaves, and the call is yet to be made.
    pub(in crate::exchange) fn glance(&mut self, call: &Call) -> Option<i64> {
        let End::Leader(Leader { writer, held }) = self.end() else { return None };
        if !writer.has_agreement_to(held.queue.begin_turn()) {
            let mut at_once = call.arguments;
            at_once[3] = 0;
            if let events @ 1.. = self.execute_as(call, at_once) {
                return Some(events);
            }
        }
        self.release_held();
        None
    }

    /// For output that is not held: the error of an earlier send, with which it fails in the place of running.
    pub(in crate::exchange) fn prepare_output(&mut self, call: &Call) -> Option<i64> {
        let (process, log) = (self.process, self.pages.id);
        let held = self.held()?;
        if let Some(closed) = closed_by(call).filter(|_| process.variant.pending_sends.has_any()) {
            for (fd, socket) in held.descriptors.in_range(closed).filter(|(_, socket)| socket.kind == Kind::Tcp) {
                super::drains::abandon(process, log, (fd, socket.inode), &held.epolls);
            }
        }
        let is_send = held.descriptors.has_errors && send_flags(call).is_some();
        is_send.then(|| held.descriptors.take_error(call.arguments[0] as i32)).flatten().map(sys::error)
    }

    #[inline]
    pub(in crate::exchange) fn observe(&mut self, call: &Call, result: i64) -> i64 {
        let concerns_descriptors = call.spec.descriptors != 0 || call.spec.handler == Handler::CloseRange;
        let Some(held) = self.held().filter(|_| concerns_descriptors) else { return result };
        held.observe(call, result)
    }
}
