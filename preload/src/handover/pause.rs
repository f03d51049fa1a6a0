//! Brings every thread of every variant to rest before a call, and lets it go on afterwards.
//!
//! A thread of the leader logs a `pause` in the place of its next call, and a follower's follows it. The last to
//! pause carries the hand-over out. A pause has no effect that the program could see, not even a signal's handler.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::*;
use core::time::Duration;

use linux_raw_sys::general::*;
use mvx_abi::generated::numbers;
use mvx_abi::handover::Obstacle;
use mvx_abi::record::{Head, Tag};
use mvx_abi::request::Request;
use mvx_abi::table::Handler;
use mvx_abi::{Call, Class};
use mvx_ring::turn::Futex as _;

use super::{estate, roles, waits};
use crate::channel::End;
use crate::signals::{RESERVED, transfer};
use crate::sys::{self, Futex};
use crate::thread::{Block, Thread};
use crate::{arch, control, guard};

/// The result of the last thread's pause, if the old log ends there.
const HAND_OVER: i64 = 1;
const KICK_PERIOD: Duration = Duration::from_micros(500);
/// After this many, a rotation is given up: a paused thread may be what a busy one waits for.
const KICKS: u32 = 100;

/// The leader's threads that have paused so far.
#[derive(Default)]
pub struct Gathering {
    paused: Vec<&'static Block>,
    /// All have paused, so it is too late to give up.
    is_complete: bool,
}

/// Whether the program can make `call` again from its start, though its handler has come as far as the check.
fn is_repeatable(thread: &mut Thread, call: &Call) -> bool {
    let changes_word =
        |operation| [FUTEX_LOCK_PI, FUTEX_LOCK_PI2, FUTEX_TRYLOCK_PI, FUTEX_UNLOCK_PI].contains(&operation);
    match call.spec.number {
        _ if [Call::START, Call::INTERRUPT, Call::PAUSE].contains(&call.line) || thread.loading.is_open() => false,
        numbers::futex => !changes_word(call.arguments[1] as u32 & FUTEX_CMD_MASK as u32),
        _ => !thread.has_written_pieces,
    }
}

/// Or else the thread stands before an instruction that has trapped, and will trap again.
fn is_system_call(call: &Call) -> bool {
    ![Call::FAULT, Call::COUNTER].contains(&call.line)
}

/// In a leader whose hand-over is due.
#[cold]
pub fn before_call(thread: &mut Thread, call: &Call) {
    // One that has been outvoted makes no call again.
    if is_repeatable(thread, call) || thread.pages.log.handover.is_outvoted() && call.line != Call::PAUSE {
        lead_pause(thread, is_system_call(call));
    }
}

/// In a leader that has been outvoted while it waited for agreement to `call`, which must not run.
#[cold]
pub fn after_agreement(thread: &mut Thread, call: &Call) {
    if call.line != Call::PAUSE {
        lead_pause(thread, false);
    }
}

/// The core has stopped a thread in the program's code. An outvoted leader pauses there.
pub fn on_interrupt(thread: &mut Thread) {
    if thread.leads && thread.pages.log.handover.is_outvoted() {
        lead_pause(thread, false);
    }
}

/// In a follower at `call`, whose leader has paused. Returns if it cannot do the same, which is a divergence.
#[cold]
pub fn join(thread: &mut Thread, call: &Call) {
    if is_repeatable(thread, call) {
        // These two consent only once they are checked.
        if call.spec.is_gated && !matches!(call.spec.handler, Handler::Exec | Handler::Clone) {
            guard::withdraw_consent(thread, call);
        }
        enter(thread);
        if await_leave(thread) == HAND_OVER {
            thread.publish();
            if thread.process.settings.may_lead != 0 {
                roles::follow_hand_over(thread);
            }
        }
        go_on(thread, is_system_call(call));
    }
}

/// In a follower that has told of its dissent at `call`, having read the leader's record as far as `last`. If the
/// leader is outvoted, skips that record, so that the leader stops waiting and finds out.
#[cold]
pub fn await_verdict(thread: &mut Thread, call: &Call, mut last: Head) {
    thread.pages.log.handover.wait_until_outvoted::<Futex>();
    while last.tag() != Tag::End {
        last = thread.take_if(|_| true).map_or(Head::END, |frame| frame.head);
    }
    if let End::Follower(follower) = thread.end() {
        follower.reader.agree();
    }
    join(thread, call);
    control::fail(format_args!("{}", Obstacle::BusyThread.reason()));
}

fn enter(thread: &mut Thread) {
    sys::set_mask(!RESERVED);
    thread.block.standing.real_tid.store(thread.real_tid, Relaxed);
    thread.check(&Call::event(Call::PAUSE, 0), Class::Input);
}

fn lead_pause(thread: &mut Thread, repeats_call: bool) -> ! {
    thread.retire_ticker();
    enter(thread);
    let (process, succession) = (thread.process, &thread.pages.log.handover);
    let (is_first, is_last) = {
        let mut gathering = process.standing.gathering.lock();
        // It may have been given up since this thread looked.
        if !succession.is_due() {
            drop(gathering);
            thread.leave(&Call::event(Call::PAUSE, 0), 0);
            go_on(thread, repeats_call);
        }
        gathering.paused.push(thread.block);
        gathering.is_complete = gathering.paused.len() == process.live_threads.load(Acquire) as usize;
        (gathering.paused.len() == 1, gathering.is_complete)
    };
    if is_last {
        resign(thread);
    } else {
        thread.release_turn(true);
        if !is_first || gather(thread) {
            sleep(thread);
        }
        if await_leave(thread) == HAND_OVER {
            crate::exchange::corrupt();
        }
    }
    go_on(thread, repeats_call)
}

/// The first thread to pause ends the others' waits. Returns false if it has given up.
fn gather(thread: &mut Thread) -> bool {
    for kicks in 0.. {
        let gathering = thread.process.standing.gathering.lock();
        // After a hand-over the list is empty, and the log that this thread knows is gone.
        if gathering.is_complete || gathering.paused.first().is_none_or(|first| !core::ptr::eq(*first, thread.block)) {
            break;
        }
        let is_deposed = thread.pages.log.handover.is_outvoted();
        if kicks >= KICKS && !is_deposed {
            disperse(thread, gathering);
            decline(thread, Obstacle::BusyThread);
            return false;
        }
        drop(gathering);
        waits::interrupt_others(thread, is_deposed);
        Futex::wait(&thread.block.baton, 0, Some(KICK_PERIOD));
    }
    true
}

/// In the leader, ends the gathering and wakes the other threads, which then compete for the turn.
fn disperse(thread: &Thread, mut gathering: crate::lock::Guard<'_, Gathering>) {
    thread.pages.log.handover.set_rotating(false);
    gathering.is_complete = false;
    gathering.paused.drain(..).filter(|block| !core::ptr::eq(*block, thread.block)).for_each(Block::pass_baton);
}

/// An outvoted leader does not go on.
fn decline(thread: &Thread, obstacle: Obstacle) {
    control::tell(Request::DeclineHandover { obstacle }, thread.pages.id);
    if thread.pages.log.handover.is_outvoted() {
        control::await_end();
    }
}

fn resign(thread: &mut Thread) {
    thread.await_followers();
    let (process, pause) = (thread.process, Call::event(Call::PAUSE, 0));
    let surveyed = estate::survey(thread).inspect_err(|obstacle| decline(thread, *obstacle));
    let is_accepted = || control::ask(Request::Resign, thread.pages.id, None).is_ok();
    let Some(estate) = surveyed.ok().filter(|_| is_accepted()) else {
        if thread.pages.log.handover.is_outvoted() {
            control::await_end();
        }
        disperse(thread, process.standing.gathering.lock());
        thread.leave(&pause, 0);
        return;
    };
    thread.leave(&pause, HAND_OVER);
    thread.await_followers();
    roles::step_down(thread, estate);
}

/// Has each thread of the old leader give up its signals. Afterwards none is using the old log.
pub(super) fn drain_threads(thread: &Thread) {
    let standing = &thread.process.standing;
    let mut gathering = standing.gathering.lock();
    standing.draining.store(gathering.paused.len() as u32, Release);
    gathering.is_complete = false;
    gathering.paused.drain(..).filter(|block| !core::ptr::eq(*block, thread.block)).for_each(Block::pass_baton);
    drop(gathering);
    drain(thread);
    while let left @ 1.. = standing.draining.load(Acquire) {
        Futex::wait(&standing.draining, left, None);
    }
}

fn drain(thread: &Thread) {
    let standing = &thread.process.standing;
    transfer::give_up(thread, &mut standing.signals.lock());
    if standing.draining.fetch_sub(1, AcqRel) == 1 {
        Futex::wake(&standing.draining, 1);
    }
}

/// Until this thread is to go on, in whichever role its variant has by then.
fn sleep(thread: &mut Thread) {
    thread.await_baton();
    while thread.process.standing.draining.load(Acquire) != 0 {
        drain(thread);
        thread.await_baton();
    }
    thread.rebind();
}

/// Starts the `Leave` record of this thread's pause, and returns its result.
fn await_leave(thread: &mut Thread) -> i64 {
    while !thread.leads && !thread.is_own_record_next() {
        thread.pass_baton();
        sleep(thread);
    }
    if thread.leads {
        thread.take_turn();
    }
    thread.leave(&Call::event(Call::PAUSE, 0), 0)
}

/// Goes back to the program. A signal that has come meanwhile waits for the call that is made again.
#[allow(unsafe_code)]
fn go_on(thread: &mut Thread, repeats_call: bool) -> ! {
    thread.end_record();
    thread.signals.waiting_mask = None;
    if thread.leads {
        transfer::take_up(thread, &mut thread.process.standing.signals.lock());
    } else {
        roles::listen_if_known(thread);
    }
    if repeats_call {
        thread.context().restart_call();
    }
    thread.scratch.reset();
    // SAFETY: a handler takes no lock and opens nothing before its call is checked.
    unsafe { arch::resume() }
}
