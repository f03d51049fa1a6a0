//! The leader's half: log a call, run it, log what it gave.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::errno::EFAULT;
use mvx_abi::canonical::{self, RESTART, Replay};
use mvx_abi::record::{Frame, Head, Sink, Tag};
use mvx_abi::table::{Arguments, positions};
use mvx_abi::{Arch, Call, Class};
use mvx_ring::Urgency;
use mvx_ring::pages::{Checking, Phase};

use crate::arch::Attempt;
use crate::channel::End;
use crate::memory::ProgramMemory;
use crate::signals::Nudge;
use crate::sys;
use crate::thread::Thread;

impl Thread {
    #[inline]
    pub(super) fn log_enter(&mut self, call: &Call, lock_step: bool) {
        let (tid, pages) = (self.tid(), self.pages);
        let End::Leader(leader) = self.end() else { return };
        let writer = &mut leader.writer;
        pages.status.set(Phase::InCall);
        canonical::enter(&ProgramMemory, call, tid, &mut |frame: Frame<'_>| writer.push(frame));
        writer.count_call();
        if lock_step {
            pages.log.count(Checking::LockStep);
            writer.await_agreement();
        } else {
            pages.log.count(Checking::Async);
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

    #[inline]
    pub(super) fn lead(&mut self, call: &Call, class: Class, run: impl FnOnce(&Self, &Call) -> i64) -> i64 {
        let spec = call.spec;
        let lets_others_run = self.process.shares_turn() && (spec.blocks || self.is_slice_spent());
        let is_staged = spec.pointers != 0
            && (lets_others_run
                || class == Class::Critical
                || positions(spec.overwriting).any(|at| call.arguments[at] != 0));
        let staged;
        let ran = if is_staged {
            staged = self.staged(call);
            &staged
        } else {
            call
        };
        self.check(ran, class);
        let result =
            if lets_others_run { self.letting_others_run(spec, |thread| run(thread, ran)) } else { run(self, ran) };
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
        self.execute_as(call, call.arguments)
    }

    #[inline]
    pub fn execute_as(&self, call: &Call, mut arguments: Arguments) -> i64 {
        for position in positions(call.spec.descriptors) {
            if arguments[position] as i32 == self.process.control.load(Relaxed) {
                arguments[position] = i32::MAX as u64;
            }
        }
        match sys::attempt(call, &arguments) {
            Attempt::Returned(result) => result,
            Attempt::NotStarted => self.execute_with_signal_waiting(call, &arguments),
        }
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
            if let Attempt::Returned(result) = sys::attempt(call, arguments) {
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
