//! Ends a call: gives the program its result, and delivers the same signals at the same record in every variant.

use linux_raw_sys::general::SA_RESTART;
use mvx_abi::record::Tag;
use mvx_ring::pages::Checking;
use mvx_state::signals::bit;

use crate::arch::Context;
use crate::arch::signal::SignalInfo;
use crate::check::{CallError, Checker, Leader, Role};
use crate::log::corrupt;
use crate::prelude::*;
use crate::signal::{self, delivery};
use crate::task::ThreadSignals;
use crate::{patch, sched};

/// For a call that may have stayed local.
#[inline(always)]
pub fn complete(
    checker: &mut Checker<'_>,
    context: &mut Context,
    signals: &mut ThreadSignals,
    result: i64,
) -> Result<(), CallError> {
    if checker.is_open {
        return finish(checker, context, signals, Some(result));
    }
    context.set_result(result);
    if checker.leads() {
        checker.thread.log().page().count(Checking::Local);
    }
    Ok(())
}

/// Ends the record, and sets the program up to go on: with `result`, and in the handler of every signal that is due.
#[inline]
pub fn finish(
    checker: &mut Checker<'_>,
    context: &mut Context,
    signals: &mut ThreadSignals,
    result: Option<i64>,
) -> Result<(), CallError> {
    let (thread, process) = (checker.thread, checker.process);
    let blocked = signals.mask.waiting.take().filter(|_| result == Some(error(EINTR))).unwrap_or(signals.mask.get());
    let may_be_due = match &mut checker.role {
        Role::Leader(_) => delivery::may_be_due(thread, &signals.mask, blocked),
        Role::Follower(follower) => follower.log.peek().tag() == Tag::Signal,
    };
    let result = if may_be_due { deliver_all(checker, context, signals, result, blocked)? } else { result };
    set_result(context, result, true);
    signals.mask.end_checked_call();
    signals.is_probing = false;
    sched::lock_order::update_mode(process);
    sched::start_sampling(thread, process);
    patch::counter::before_resuming(thread);
    checker.end_record();
    if thread.flush_timer.is_overdue.load(Relaxed) && signal::fatal::is_waiting(&process.signals) {
        checker.leader().map(Leader::flush);
    }
    Ok(())
}

/// Returns `result`, unless a signal's frame holds it.
#[cold]
fn deliver_all(
    checker: &mut Checker<'_>,
    context: &mut Context,
    signals: &mut ThreadSignals,
    mut result: Option<i64>,
    mut blocked: u64,
) -> Result<Option<i64>, CallError> {
    let (thread, process) = (checker.thread, checker.process);
    while let Some(info) = match &mut checker.role {
        Role::Leader(leader) => {
            delivery::next_due(thread, &mut signals.mask, blocked)?.inspect(|it| leader.log.write_signal(it))
        }
        Role::Follower(follower) => follower.log.read_signal(),
    } {
        let action = process.signals.of(info.signal);
        if !(checker.leads() || (1..=64).contains(&info.signal) && action.is_handler()) {
            corrupt();
        }
        set_result(context, result.take(), action.has(SA_RESTART));
        delivery::enter_handler(thread, signals, context, (&action, &signal::values::own(process, info)), blocked)?;
        blocked = signals.mask.get();
    }
    Ok(result)
}

#[inline]
fn set_result(context: &mut Context, result: Option<i64>, restarts: bool) {
    match result {
        None => {}
        Some(RESTART_IF_ASKED) if !restarts => context.set_result(error(EINTR)),
        Some(RESTART | RESTART_IF_ASKED) => context.restart_call(),
        Some(result) => context.set_result(result),
    }
}

/// Ends the record with a signal that the program can neither block nor ignore.
pub fn force(
    checker: &mut Checker<'_>,
    context: &mut Context,
    signals: &mut ThreadSignals,
    info: &SignalInfo,
) -> Result<(), CallError> {
    let (action, blocked) = (checker.process.signals.of(info.signal), signals.mask.get());
    if !action.is_handler() || blocked & bit(info.signal) != 0 {
        return Err(CallError::Fatal(info.signal));
    }
    delivery::enter_handler(checker.thread, signals, context, (&action, info), blocked)?;
    finish(checker, context, signals, None)
}
