//! The leader's half: log a call, run it, log what it gave.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::errno::{EFAULT, EINTR};
use mvx_abi::canonical::{self, RESTART, RESTART_IF_ASKED, Replay};
use mvx_abi::generated::numbers;
use mvx_abi::record::{Frame, Head, Sink, Tag};
use mvx_abi::table::{Arguments, Handler, positions};
use mvx_abi::{Arch, Call, Class, Spec};
use mvx_ring::Urgency;
use mvx_ring::pages::{Checking, Phase};

use super::held::Order;
use crate::arch::Attempt;
use crate::channel::{End, Leader};
use crate::memory::ProgramMemory;
use crate::signals::Nudge;
use crate::thread::Thread;
use crate::{handover, sys};

/// Such a call is published together with its result, which spares the leader a fence.
#[inline]
fn returns_at_once(spec: &Spec) -> bool {
    spec.handler == Handler::Clock || spec.handler == Handler::Regular && !spec.blocks && spec.descriptors == 0
}

/// Whether the kernel may keep the pages of the buffers, and read them after the call has returned.
#[inline]
fn is_zero_copy(call: &Call) -> bool {
    const MSG_ZEROCOPY: u64 = 0x400_0000;
    match call.spec.number {
        numbers::sendto | numbers::sendmmsg => call.arguments[3] & MSG_ZEROCOPY != 0,
        numbers::sendmsg => call.arguments[2] & MSG_ZEROCOPY != 0,
        _ => false,
    }
}

impl Thread {
    /// Adds the `Enter` record, which is yet to be published.
    #[inline]
    pub(super) fn log_inputs(&mut self, call: &Call, checking: Checking) {
        let (tid, pages) = (self.tid(), self.pages);
        let End::Leader(Leader { writer, .. }) = self.end() else { return };
        pages.status.set(Phase::InCall);
        canonical::enter(&ProgramMemory, call, tid, &mut |frame: Frame<'_>| writer.push(frame));
        writer.count_call();
        pages.log.count(checking);
    }

    #[inline]
    pub(super) fn log_enter(&mut self, call: &Call, lock_step: bool, order: Order) {
        if self.pages.log.handover.is_due() {
            handover::before_call(self, call);
        }
        self.log_inputs(call, if lock_step { Checking::LockStep } else { Checking::Async });
        self.keep_order(call, order);
        let End::Leader(Leader { writer, .. }) = self.end() else { return };
        if lock_step {
            writer.await_agreement();
            if self.pages.log.handover.is_outvoted() {
                handover::after_agreement(self, call);
            }
        } else if !returns_at_once(call.spec) {
            writer.publish(Urgency::Batched);
        }
    }

    #[inline]
    pub(super) fn log_leave(&mut self, line: usize, result: i64) -> i64 {
        let ticket = self.take_ticket();
        let words =
            [canonical::translate_result(result, Arch::NATIVE, Arch::CANONICAL) as u64, ticket.unwrap_or(0).into()];
        let head = Head::new(Tag::Leave, 0, line, self.tid() as usize);
        (|frame: Frame<'_>| self.push(frame)).words(head, &words[..1 + usize::from(ticket.is_some())]);
        result
    }

    /// In the leader, the same call on copies of its buffers.
    pub fn staged(&mut self, call: &Call) -> Call {
        if self.leads { canonical::stage(&ProgramMemory, &mut self.scratch, call) } else { *call }
    }

    /// Stages output whose buffers could change between the comparison and the kernel's reading them.
    #[inline]
    fn staged_if_changeable(&mut self, call: &Call) -> Option<Call> {
        let process = self.process;
        if is_zero_copy(call) {
            self.scratch.use_new_pages();
            return Some(self.staged(call));
        }
        let has_other_writers = process.orders_locks.load(Relaxed)
            || process.has_shared_memory.load(Relaxed)
            || process.variant.maps_files.load(Relaxed) != 0;
        (has_other_writers && call.spec.pointers != 0).then(|| self.staged(call))
    }

    /// The commonest calls. Every frame that is open across the kernel's part ends in a mispredicted return, so
    /// these have none.
    #[inline(always)]
    pub fn lead_input(&mut self, call: &Call) -> i64 {
        self.lead_in_line(
            call,
            Class::Input,
            #[inline(always)]
            |thread, call| thread.execute_in_line(call),
        )
    }

    #[inline]
    pub(super) fn lead(&mut self, call: &Call, class: Class, run: impl FnOnce(&Self, &Call) -> i64) -> i64 {
        self.lead_in_line(call, class, run)
    }

    #[inline(always)]
    fn lead_in_line(&mut self, call: &Call, class: Class, run: impl FnOnce(&Self, &Call) -> i64) -> i64 {
        let (spec, checking) = (call.spec, self.checking(call, class));
        let must_yield = self.process.shares_turn() && self.is_slice_spent();
        let mut staged = (class == Class::Output).then(|| self.staged_if_changeable(call)).flatten();
        if checking == Checking::Held
            && !must_yield
            && let Some(result) = self.hold(staged.as_ref().unwrap_or(call))
        {
            self.log_leave(call.line, result);
            let ran = staged.as_ref().unwrap_or(call);
            return if spec.written == 0 { result } else { self.log_outputs(call, ran, result) };
        }
        let order = match self.order_of(call, class) {
            Order::Glances if must_yield => Order::Follows,
            order => order,
        };
        let lets_others_run = must_yield || spec.blocks && order != Order::Overtakes && self.process.shares_turn();
        let is_staged = spec.pointers != 0
            && (lets_others_run
                || class == Class::Critical
                || positions(spec.overwriting).any(|at| call.arguments[at] != 0));
        if is_staged && staged.is_none() {
            staged = Some(self.staged(call));
        }
        let ran = staged.as_ref().unwrap_or(call);
        self.check_as(ran, checking, order);
        let is_output = class == Class::Output;
        let failure = is_output.then(|| self.prepare_output(ran)).flatten();
        let preempted = |thread: &Self| {
            let behind =
                || (is_output && thread.process.variant.pending_sends.has_any()).then(|| thread.behind_drains(ran));
            failure.or_else(|| behind().flatten())
        };
        let result = if let Some(events) = (order == Order::Glances).then(|| self.glance(ran)).flatten() {
            events
        } else if lets_others_run {
            self.letting_others_run(spec, |thread| preempted(thread).unwrap_or_else(|| run(thread, ran)))
        } else if let Some(result) = preempted(self) {
            result
        } else {
            run(self, ran)
        };
        let result = self.observe(ran, result);
        self.log_leave(call.line, result);
        if spec.written == 0 { result } else { self.log_outputs(call, ran, result) }
    }

    #[inline]
    fn log_outputs(&mut self, asked: &Call, ran: &Call, result: i64) -> i64 {
        let End::Leader(leader) = self.end() else { return result };
        let (mut copy_back, mut faulted) = (Replay::default(), false);
        canonical::outputs(&ProgramMemory, asked, ran, result, &mut |frame: Frame<'_>| {
            leader.writer.push(frame);
            if asked.arguments[frame.head.argument()] != ran.arguments[frame.head.argument()] {
                faulted |= copy_back.apply(&ProgramMemory, asked, frame).is_err();
            }
        });
        if faulted {
            leader.writer.push(Frame::new(Head::new(Tag::Fault, 0, 0, 0), &[]));
            return sys::error(EFAULT);
        }
        result
    }

    /// Makes the call for real.
    #[inline]
    pub fn execute(&self, call: &Call) -> i64 {
        self.execute_in_line(call)
    }

    #[inline(always)]
    fn execute_in_line(&self, call: &Call) -> i64 {
        match call.spec.number {
            numbers::getpid => self.process.pid.load(Relaxed).into(),
            numbers::gettid => self.tid().into(),
            _ => self.execute_as(call, call.arguments),
        }
    }

    #[inline(always)]
    pub fn execute_as(&self, call: &Call, mut arguments: Arguments) -> i64 {
        for position in positions(call.spec.descriptors) {
            if arguments[position] as i32 == self.process.control.load(Relaxed) {
                arguments[position] = i32::MAX as u64;
            }
        }
        if self.process.settings.may_lead != 0 {
            return handover::execute(self, call, arguments, &|arguments| self.attempt(call, arguments));
        }
        self.attempt(call, arguments)
    }

    #[inline(always)]
    fn attempt(&self, call: &Call, arguments: Arguments) -> i64 {
        match self.try_in_kernel(call, &arguments) {
            Attempt::Returned(result) if self.is_own_interruption(result) => self.execute_again(call, arguments),
            Attempt::Returned(result) => result,
            Attempt::NotStarted => self.execute_with_signal_waiting(call, &arguments),
        }
    }

    #[inline(always)]
    fn try_in_kernel(&self, call: &Call, arguments: &Arguments) -> Attempt {
        match self.old_call.as_ref().and_then(|old| old.instead_of(call, arguments)) {
            None => sys::attempt(call, arguments),
            Some((number, arguments)) => sys::attempt_number(number, &arguments),
        }
    }

    /// Whether it was a tick or the core that ended a call, of which the program must not hear.
    #[inline]
    fn is_own_interruption(&self, result: i64) -> bool {
        [sys::error(EINTR), RESTART_IF_ASKED].contains(&result)
            && !self.block.inbox.is_full()
            && (self.block.ticker.is_running() && self.block.ticker.is_overdue()
                || self.block.inbox.was_stopped_in_shim.swap(false, Relaxed))
    }

    #[cold]
    fn execute_again(&self, call: &Call, arguments: Arguments) -> i64 {
        if self.block.ticker.is_running() && self.block.ticker.is_overtaken() {
            // Another process has made the descriptor blocking. The call starts again, this time after the queue.
            return RESTART;
        }
        self.block.ticker.stop();
        self.attempt(call, arguments)
    }

    /// The program may have tested its handler's flag just before this call. So the signal must end the call if it
    /// would block, as if it had come a moment later, and must not fail one that would not.
    #[cold]
    fn execute_with_signal_waiting(&self, call: &Call, arguments: &Arguments) -> i64 {
        if positions(call.spec.masks).any(|at| arguments[at] != 0) {
            return RESTART;
        }
        let nudge = call.spec.blocks.then(Nudge::start);
        if let Some(Err(_)) = nudge {
            return RESTART;
        }
        loop {
            self.block.interrupt.store(false, Relaxed);
            if let Attempt::Returned(result) = self.try_in_kernel(call, arguments) {
                return result;
            }
        }
    }

    /// In the leader, waits until every follower has acted on all that is logged.
    pub fn await_followers(&mut self) {
        if let End::Leader(leader) = self.end() {
            leader.writer.await_readers();
        }
    }
}
