//! The leader's half: log a call, wait as the policy asks, run it, and log what it gave.

use mvx_abi::relaxation::DataCheck;
use mvx_ring::Urgency;
use mvx_ring::pages::{Checking, Phase};

use super::adjustments::Adjustments;
use super::dispute;
use super::error::{CallError, Outcome, is_system_call};
use super::turn_ref::TurnRef;
use crate::execute::Kernel;
use crate::log::LeaderLog;
use crate::mm::HAS_WRITE_PROTECTION;
use crate::output::order::{self, Order};
use crate::output::{self, data_check};
use crate::prelude::*;
use crate::sched::turns;

pub struct Leader<'a> {
    pub kernel: Kernel<'a>,
    pub log: TurnRef<'a, LeaderLog>,
    /// See `Checker::take_cut`.
    pub(super) is_cut: bool,
}

/// Such a call is published together with its result, which spares the leader a fence.
#[inline]
fn returns_at_once(spec: &mvx_abi::Spec) -> bool {
    spec.handler == Handler::Clock || spec.handler == Handler::Regular && !spec.blocks && spec.descriptors == 0
}

impl Leader<'_> {
    /// Returns true once the call may take effect, and false if a follower disputes its bytes.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        call: &Call,
        (checking, data_check): (Checking, DataCheck),
        order: Order,
        adjustments: &Adjustments,
    ) -> Result<bool, CallError> {
        let (thread, lock_step) = (self.kernel.thread, checking != Checking::Async || data_check.may_be_disputed());
        let handover = &thread.log().page().handover;
        // One that has been outvoted makes no call again.
        let is_outvoted = || handover.is_outvoted() && call.line != Call::PAUSE;
        if handover.is_due() && (adjustments.allow_pause(call) || is_outvoted()) {
            return Err(CallError::Pause { restarts: is_system_call(call) });
        }
        let (comparable, checking) =
            (adjustments.comparable(call), if lock_step { Checking::LockStep } else { checking });
        let (logged, memory) = (comparable.as_ref().unwrap_or(call), self.kernel.scratch.memory());
        self.log.write_enter(memory, logged, thread.tid(), (checking, data_check));
        order::keep(thread, &mut self.log, call, order);
        if lock_step {
            let writer = &mut self.log.writer;
            if data_check.may_be_disputed() {
                writer.await_position()
            } else {
                writer.await_agreement()
            }
            if is_outvoted() {
                return Err(CallError::Pause { restarts: false });
            }
        } else if !returns_at_once(call.spec) {
            self.log.writer.publish(Urgency::Batched);
        }
        Ok(!data_check.may_be_disputed() || self.log.writer.has_agreement_to(self.log.writer.calls()))
    }

    #[inline(always)]
    pub(super) fn leave(&mut self, line: usize, result: i64) {
        let ticket = turns::take_ticket(self.kernel.thread);
        self.log.write_leave(line, self.kernel.thread.tid(), result, ticket);
    }

    #[inline(always)]
    pub(super) fn replicate(
        &mut self,
        call: &Call,
        (class, checking): (Class, Checking),
        adjustments: &Adjustments,
        run: impl FnOnce(&Kernel<'_>, &Call) -> i64,
    ) -> Outcome {
        let (spec, &Kernel { thread, process, mut scratch, .. }) = (call.spec, &self.kernel);
        let shares_turn = process.shares_turn() && !adjustments.changes_mapping;
        let must_yield = shares_turn && turns::is_slice_spent(thread);
        let checking = if adjustments.changes_mapping { Checking::LockStep } else { checking };
        let mut staged =
            (class == Class::Output).then(|| output::stage_if_changeable(process, scratch, call)).flatten();
        if checking == Checking::Held
            && !must_yield
            && let Some(result) = output::hold(&self.kernel, &mut self.log, staged.as_ref().unwrap_or(call))
        {
            return Ok(self.leave_with_outputs(call, staged.as_ref().unwrap_or(call), result));
        }
        let checking =
            if checking == Checking::Held && output::discards(&self.kernel, call) { Checking::Async } else { checking };
        let order = match order::order_of(thread, &self.log.held, call, class) {
            Order::PollAhead if must_yield => Order::After,
            order => order,
        };
        let lets_others_run = must_yield || spec.blocks && !order.bypasses() && shares_turn;
        let is_staged = spec.pointers != 0
            && (lets_others_run
                || class == Class::Critical
                || spec.written != 0 && HAS_WRITE_PROTECTION.load(Relaxed)
                || positions(spec.overwriting).any(|at| call.arguments[at] != 0));
        if is_staged && staged.is_none() {
            staged = Some(mvx_abi::canonical::stage(&scratch.memory(), &mut scratch, call));
        }
        let ran = staged.as_ref().unwrap_or(call);
        let data_check = match class {
            Class::Output => data_check::choose(&self.kernel, ran, checking != Checking::Async),
            _ => DataCheck::Exact,
        };
        let is_agreed = self.enter(ran, (checking, data_check), order, adjustments)?;
        let settled = if is_agreed { None } else { dispute::lead(&self.kernel, &mut self.log, ran)? };
        let ran = settled.as_ref().map_or(ran, |(substitute, _)| substitute);
        let events = (order == Order::PollAhead).then(|| order::poll_ahead(&self.kernel, &mut self.log, ran)).flatten();
        // A call that may block runs without the turn, and any other after a pause for those who wait.
        let lets_others_run = lets_others_run && events.is_none();
        if lets_others_run {
            self.release_turn(spec.handler == Handler::Yield);
        }
        if lets_others_run && !spec.blocks {
            turns::take(thread);
        }
        let result = match events {
            Some(events) => events,
            None if class == Class::Output => output::perform(&self.kernel, ran, || run(&self.kernel, ran)),
            None => run(&self.kernel, ran),
        };
        if lets_others_run && spec.blocks {
            turns::take(thread);
        }
        match &settled {
            Some((_, settlement)) => self.is_cut = settlement.finish(process, result),
            None if data_check == DataCheck::Disputable => data_check::remember(&self.kernel, ran, result),
            None => {}
        }
        Ok(self.leave_with_outputs(call, ran, output::observe(process, ran, result)))
    }

    #[inline(always)]
    fn leave_with_outputs(&mut self, asked: &Call, ran: &Call, result: i64) -> i64 {
        self.leave(asked.line, result);
        if asked.spec.written == 0 {
            result
        } else {
            self.log.write_outputs(self.kernel.scratch.memory(), asked, ran, result)
        }
    }

    /// Logs an event to which a follower may say no without diverging, and returns whether all have consented.
    #[cold]
    pub fn propose(&mut self, event: &Call) -> bool {
        let (thread, memory) = (self.kernel.thread, self.kernel.scratch.memory());
        self.log.write_enter(memory, event, thread.tid(), (Checking::LockStep, DataCheck::Exact));
        self.flush();
        self.log.writer.await_position();
        let is_agreed = self.log.writer.has_agreement_to(self.log.writer.calls());
        self.conclude(event, is_agreed);
        self.log.writer.publish(Urgency::Waiting);
        is_agreed
    }

    /// Logs a proposal that is withdrawn at once, and so needs no answer.
    pub fn announce(&mut self, event: &Call) {
        self.log.write_enter(
            self.kernel.scratch.memory(),
            event,
            self.kernel.thread.tid(),
            (Checking::Async, DataCheck::Exact),
        );
        self.conclude(event, false);
    }

    fn conclude(&mut self, event: &Call, is_agreed: bool) {
        self.log.write_leave(event.line, self.kernel.thread.tid(), is_agreed.into(), None);
        self.log.write_end();
        self.kernel.thread.log().status().set(Phase::Computing);
    }

    /// Lets out all that is held.
    #[inline]
    pub fn flush(&mut self) {
        output::flush(self.kernel.thread, &mut self.log);
    }

    /// `offer` gives it to a waiter even if the time slice is not spent.
    pub fn release_turn(&mut self, offer: bool) {
        self.flush();
        if self.kernel.process.takes_turns.load(Relaxed) {
            // The next process's follower cannot start before this one's has finished.
            self.log.writer.publish(Urgency::Waiting);
        }
        turns::release(self.kernel.thread, offer);
    }
}
