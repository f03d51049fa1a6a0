//! A follower's half: compare a call with the log, and take the leader's result.

use mvx_abi::gate::GatedCall;
use mvx_abi::handover::Obstacle;
use mvx_abi::record::Head;
use mvx_abi::relaxation::DataCheck;
use mvx_abi::request::Request;
use mvx_ring::pages::Checking;

use super::adjustments::Adjustments;
use super::dispute::{self, Settlement};
use super::error::{CallError, Outcome, is_system_call};
use super::turn_ref::TurnRef;
use crate::log::{Compared, FollowerLog};
use crate::mm::Scratch;
use crate::monitor;
use crate::output::buffers;
use crate::prelude::*;
use crate::sched::turns;
use crate::sys::Futex;
use crate::task::Thread;

pub struct Follower<'a> {
    pub thread: &'a Thread,
    pub log: TurnRef<'a, FollowerLog>,
    /// Of the call in progress, in its log.
    pub(super) number: u64,
    /// See `Checker::take_cut`.
    pub(super) is_cut: bool,
}

impl Follower<'_> {
    /// At `call`: waits for the leader's next record, and returns its line if it is an `Enter`.
    #[inline]
    pub fn arrive(&mut self, call: &Call) -> Option<usize> {
        turns::use_up_ticket(self.thread);
        loop {
            match self.log.arrive(call) {
                // The leader's thread did not spin after all, and will come here too.
                Some(Call::PREEMPT) => _ = self.log.respond(false),
                line => return line,
            }
        }
    }

    #[inline]
    pub(super) fn enter<'s>(
        &mut self,
        scratch: &'s Scratch,
        call: &Call,
        lock_step: bool,
        adjustments: &Adjustments,
    ) -> Result<Option<Settlement<'s>>, CallError> {
        match self.arrive(call) {
            Some(Call::INTERRUPT) if call.line != Call::INTERRUPT => {
                return Err(CallError::Interrupt { restarts: is_system_call(call) });
            }
            Some(Call::PAUSE) if adjustments.allow_pause(call) => return Err(self.pause(call)),
            _ => {}
        }
        let (comparable, data_check) = (adjustments.comparable(call), self.data_check(call));
        let own = comparable.as_ref().unwrap_or(call);
        let compared = self.log.compare(scratch.memory(), own, self.thread.tid(), (lock_step, data_check));

        let settled = compared.and_then(|Compared { number, is_agreed }| {
            self.number = number;
            match data_check.may_be_disputed() {
                true => dispute::follow((self.thread, scratch), &mut self.log, call, is_agreed),
                false => Ok(None),
            }
        });
        settled.or_else(|last| self.wait_for_verdict(call, last, adjustments).map(|()| None))
    }

    /// What the leader asks for, if the options allow it. If not, the two records differ.
    #[inline]
    fn data_check(&mut self, call: &Call) -> DataCheck {
        let (asked, settings) = (DataCheck::of(self.log.peek()), &self.thread.process().settings);
        let is_allowed = match asked {
            DataCheck::Exact => return asked,
            DataCheck::Unchecked => settings.has_unchecked_writes != 0,
            _ => settings.has_disputes != 0,
        };
        if is_allowed && buffers::is_write(call) { asked } else { DataCheck::Exact }
    }

    #[cold]
    fn pause(&self, call: &Call) -> CallError {
        // These two approve only once they are checked.
        if call.spec.is_gated && !matches!(call.spec.handler, Handler::Exec | Handler::Clone) {
            self.withdraw_approval(call);
        }
        CallError::Pause { restarts: is_system_call(call) }
    }

    /// After a mismatch, having read the leader's record as far as `last`. Most followers are killed here.
    #[cold]
    fn wait_for_verdict(&mut self, call: &Call, last: Head, adjustments: &Adjustments) -> Result<(), CallError> {
        if self.thread.process().settings.may_outvote == 0 {
            self.number = self.log.take_leaders_side(last);
            return Ok(());
        }
        self.thread.log().page().handover.wait_until_outvoted::<Futex>();
        self.log.skip_record(last);
        if !adjustments.allow_pause(call) {
            monitor::fail(format_args!("{}", Obstacle::BusyThread.reason()));
        }
        Err(self.pause(call))
    }

    /// Lets other threads run until the next record is this one's.
    #[inline]
    pub(super) fn leave(&mut self, line: usize) -> i64 {
        while self.log.peek_after(line).offset() != self.thread.tid() as usize {
            self.log.keep_in_step();
            self.wake_next();
            turns::sleep(self.thread);
        }
        let (result, ticket) = self.log.read_leave(line, self.number);
        if let Some(ticket) = ticket {
            turns::wait_for_ticket(self.thread, ticket);
            self.log.keep_in_step();
        }
        result
    }

    pub(super) fn replicate(
        &mut self,
        scratch: &Scratch,
        call: &Call,
        checking: Checking,
        adjustments: &Adjustments,
    ) -> Outcome {
        let settled = self.enter(scratch, call, checking != Checking::Async, adjustments)?;
        let (result, memory) = (self.leave(call.line), scratch.memory());
        if let Some(settlement) = settled {
            self.is_cut = settlement.finish(self.thread.process(), result);
        }
        Ok(if call.spec.written == 0 { result } else { self.log.read_outputs(memory, call, self.number, result) })
    }

    #[inline]
    pub fn is_own_record_next(&mut self) -> bool {
        self.log.peek().offset() == self.thread.tid() as usize
    }

    /// Gives the turn to the thread that the next record names.
    pub fn wake_next(&mut self) {
        turns::wake_by_id(self.thread.group(), self.log.peek().offset() as u32);
    }

    /// Lets the leader through the gate with this call, once.
    pub fn approve(&self, call: &Call) {
        monitor::notify(Request::Approve { call: GatedCall::of(call) });
    }

    /// The leader has given the call up, perhaps before it reached the gate.
    pub fn withdraw_approval(&self, call: &Call) {
        monitor::notify(Request::WithdrawApproval { call: GatedCall::of(call) });
    }
}
