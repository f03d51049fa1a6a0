//! Brings every thread of every variant to rest before a call, and lets it go on afterwards.
//!
//! A thread of the leader logs a `pause` in the place of its next call, and a follower's follows it. The last to
//! pause carries the hand-over out. A pause has no effect that the program could see, not even a signal's handler.

use mvx_abi::handover::Obstacle;
use mvx_abi::request::Request;
use mvx_ring::turn::Futex as _;
use mvx_state::signals::{RESERVED, SignalMask};

use super::{roles, signals, state};
use crate::check::{CallError, Checker, Leader};
use crate::execute::waits;
use crate::log::corrupt;
use crate::monitor;
use crate::prelude::*;
use crate::sched::turns;
use crate::sys::{self, Futex};
use crate::task::Thread;
use crate::task::handover::PausedThreads;

/// The result of the last thread's pause, if the old log ends there.
const HAND_OVER: i64 = 1;
const NUDGE_PERIOD: Duration = Duration::from_micros(500);
/// After this many, a rotation is given up: a paused thread may be what a busy one waits for.
const NUDGES: u32 = 100;

fn event() -> Call {
    Call::event(Call::PAUSE, 0)
}

/// Returns in whichever role the variant has by then. A signal that has come meanwhile waits for the next call.
#[cold]
pub fn pause(checker: &mut Checker<'_>, mask: &mut SignalMask) -> Result<(), CallError> {
    let (thread, settings) = (checker.thread, &checker.process.settings);
    checker.leader().map(Leader::flush);
    // Their ids may be those that the program's own timers will need.
    thread.flush_timer.delete();
    sys::set_mask(!RESERVED);
    thread.sampler.delete();
    checker.check(&event(), Class::Input)?;
    if checker.leads() {
        lead(checker);
    } else if leave(checker) == HAND_OVER {
        checker.publish();
        if settings.may_lead != 0 {
            roles::follow_handover(checker);
        }
    }
    checker.end_record();
    mask.waiting = None;
    if checker.leads() {
        signals::take_up(thread, mask);
    } else if checker.process.role.has_known_pid() {
        sys::set_mask(0);
    }
    Ok(())
}

fn lead(checker: &mut Checker<'_>) {
    let (thread, process) = (checker.thread, checker.process);
    let mut paused = process.role.paused.lock();
    // It may have been given up since this thread looked.
    if !thread.log().page().handover.is_due() {
        drop(paused);
        checker.leave(&event(), 0);
        return;
    }
    thread.pause.is_paused.store(true, Relaxed);
    let (is_first, is_last) = (paused.count == 0, paused.count + 1 == process.live_threads.load(Acquire));
    *paused = PausedThreads {
        count: paused.count + 1,
        first: if is_first { thread.tid() } else { paused.first },
        is_complete: is_last,
    };
    drop(paused);
    if is_last {
        return resign(checker);
    }
    checker.leader().into_iter().for_each(|leader| leader.release_turn(true));
    if !is_first || interrupt_others(thread) {
        sleep(checker);
    }
    if leave(checker) == HAND_OVER {
        corrupt();
    }
}

/// The first thread to pause ends the others' waits. Returns false if it has given up.
fn interrupt_others(thread: &Thread) -> bool {
    for nudges in 0.. {
        let (mut paused, is_outvoted) =
            (thread.process().role.paused.lock(), thread.log().page().handover.is_outvoted());
        if paused.is_complete || paused.first != thread.tid() {
            break;
        } else if nudges >= NUDGES && !is_outvoted {
            give_up(thread, &mut paused);
            drop(paused);
            decline(thread, Obstacle::BusyThread);
            return false;
        }
        drop(paused);
        waits::interrupt_all(thread.group(), is_outvoted);
        Futex::wait(&thread.wake_futex, 0, Some(NUDGE_PERIOD));
    }
    true
}

/// The other threads then compete for the turn.
fn give_up(thread: &Thread, paused: &mut PausedThreads) {
    thread.log().page().handover.set_rotating(false);
    signals::wake_paused(thread, paused);
}

/// An outvoted leader does not go on.
fn decline(thread: &Thread, obstacle: Obstacle) {
    monitor::notify(Request::DeclineHandover { obstacle });
    if thread.log().page().handover.is_outvoted() {
        monitor::wait_to_be_killed();
    }
}

fn resign(checker: &mut Checker<'_>) {
    let (thread, wait_for_followers) =
        (checker.thread, |checker: &mut Checker<'_>| checker.leader().map(|it| it.log.writer.await_readers()));
    wait_for_followers(checker);
    let state = state::collect(thread).inspect_err(|obstacle| decline(thread, *obstacle));
    if let Some(state) = state.ok().filter(|_| monitor::request(Request::Resign, None).is_ok()) {
        checker.leave(&event(), HAND_OVER);
        wait_for_followers(checker);
        return roles::step_down(checker, state);
    } else if thread.log().page().handover.is_outvoted() {
        monitor::wait_to_be_killed();
    }
    give_up(thread, &mut checker.process.role.paused.lock());
    checker.leave(&event(), 0);
}

/// Until this thread is to go on, in whichever role its variant has by then.
#[allow(unsafe_code)]
fn sleep(checker: &mut Checker<'_>) {
    turns::sleep(checker.thread);
    while checker.process.role.with_signals.load(Acquire) != 0 {
        signals::give_up(checker.thread);
        turns::sleep(checker.thread);
    }
    // SAFETY: no function of a pause keeps a reference to the log, and the handler that asked for it has returned.
    unsafe { checker.rebind() };
}

/// Starts the `Leave` record of this thread's pause, and returns its result.
fn leave(checker: &mut Checker<'_>) -> i64 {
    while checker.follower().and_then(|it| (!it.is_own_record_next()).then(|| it.wake_next())).is_some() {
        sleep(checker);
    }
    if checker.leads() {
        turns::take(checker.thread);
    }
    checker.leave(&event(), 0)
}
