//! Takes the turn from a thread that makes no call, or gives it its signal.
//!
//! Nothing counts instructions, so variants cannot stop at the same step. A loop that changes nothing may stop at any
//! pass. The leader proposes that, and a follower consents once its thread is at the same point of the loop, or
//! refuses if it comes to a call. A thread that computes is stopped only after it has kept others waiting for the timeout.
//!
//! A thread that polls under a free lock would keep the turn too. So a switch is proposed at every 128th lock, from 4096
//! locks or 100 ms after a call. The count may depend on addresses, so `trylock` seldom counts.

use mvx_ring::pages::Phase;
use mvx_ring::turn::Futex as _;
use mvx_state::spin::{Activity, Position};

use super::finish::finish;
use crate::arch::uaccess::{ProgramMemory, address_of};
use crate::arch::{self, Context};
use crate::check::{CallError, Checker, Follower, Leader, Role};
use crate::prelude::*;
use crate::sched::lock_order::LOCK_MODE;
use crate::sched::turns;
use crate::sys::{self, Futex};
use crate::syscalls::memory::outside_writers;
use crate::task::{Samples, ThreadLocal};

/// In the place of an instruction's offset in its page.
const ANYWHERE: u32 = i32::MAX as u32;
const AT_LOCK: u32 = ANYWHERE - 1;
/// The same, for a record that only shows how far the leader is.
const PAST_LOCK: u32 = ANYWHERE - 2;
const BURST: u32 = 8;
/// In samples, for a thread that seems to compute.
const BURST_INTERVAL: u32 = 32;

/// A thread that spins stays away for this long, or each call of the others would hand it the turn.
const NAP: Duration = Duration::from_millis(1);

/// Where a thread was found.
struct Sample {
    activity: Activity,
    position: Position,
    /// A hash of the registers and the stack.
    state: u64,
    /// It has come here by a single step.
    is_step: bool,
    /// Since the last call.
    locks: u32,
}

/// `is_overdue` says that the core has found the timeout over.
pub fn sample(
    checker: &mut Checker<'_>,
    context: &mut Context,
    ThreadLocal { samples, signals, .. }: &mut ThreadLocal,
    is_overdue: bool,
) -> Result<(), CallError> {
    let thread = checker.thread;

    if samples.calls != thread.log().calls() {
        *samples = Samples { calls: thread.log().calls(), ..Samples::default() };
    }
    samples.is_overdue |= is_overdue;
    let sample = take(checker.memory(), context, samples, thread.sampler.has_stepped.swap(false, Relaxed));
    let (stops, is_awaited) = match &mut checker.role {
        Role::Leader(leader) => lead(leader, samples, &sample),
        Role::Follower(follower) => follow(follower, context, samples, &sample),
    };
    if stops {
        give_way(checker, sample.activity == Activity::Spinning)?;
        finish(checker, context, signals, None)?;
        let burst = if sample.activity == Activity::Spinning { BURST } else { 0 };
        *samples =
            Samples { burst, is_overdue: samples.is_overdue, stopped_in: Some(sample.state), ..Samples::default() };
    } else if is_awaited && (sample.activity != Activity::Computing || samples.count % BURST_INTERVAL == 1) {
        samples.burst = BURST;
    }
    samples.calls = thread.log().calls();
    if let Some(left) = samples.burst.checked_sub(1) {
        samples.burst = left;
        // AArch64 resumes through the kernel. If the timer is faster than that, a thread that has not run seems to spin.
        samples.stopped_in.take_if(|state| *state != sample.state);
        thread.sampler.sample_soon(Arch::NATIVE == Arch::Aarch64 && !stops && samples.stopped_in.is_some());
    }
    Ok(())
}

fn take(memory: ProgramMemory<'_>, context: &Context, samples: &mut Samples, is_step: bool) -> Sample {
    /// Below the stack pointer and above it, where a loop would keep a count that is in no register.
    const STACK: [u64; 2] = [128, 384];
    let (at, locks) = (context.caller(), LOCK_MODE.0.locks_taken.load(Relaxed));
    let registers = memory.bytes(address_of(context), size_of_val(context));
    let stack = memory.bytes(context.stack_pointer().wrapping_sub(STACK[0]), (STACK[0] + STACK[1]) as usize);
    let mix = |hash: u64, word: &[u8; 8]| {
        (hash.rotate_left(29) ^ u64::from_ne_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let state = [registers, stack].into_iter().flat_map(|bytes| bytes.as_chunks().0).fold(locks.into(), mix);
    // The interrupt comes after a slow instruction more often than before it.
    let is_near =
        |hint: &&[u8]| [at, at.wrapping_sub(hint.len() as u64)].iter().any(|at| memory.bytes(*at, hint.len()) == *hint);
    samples.count = samples.count.wrapping_add(1);
    let activity =
        if is_step { Activity::Spinning } else { samples.detector.add(state, arch::SPIN_HINTS.iter().any(is_near)) };
    let words = [registers, stack.get(STACK[0] as usize..).unwrap_or(&[])]
        .into_iter()
        .flat_map(|bytes| bytes.as_chunks().0.iter().take(16))
        .map(|word| usize::from_ne_bytes(*word) as u64);
    Sample { activity, position: Position::new(at, context.stack_pointer(), words), state, is_step, locks }
}

/// Returns whether the thread stops here, and whether anything waits for that.
fn lead(leader: &mut Leader<'_>, samples: &mut Samples, sample: &Sample) -> (bool, bool) {
    let (thread, process) = (leader.kernel.thread, leader.kernel.process);
    let is_awaited = thread.inbox.is_full() || process.shares_turn() && turns::is_contended(thread);
    let place = match sample.activity {
        // To ask again would look like progress, and hide a leader that never comes to the follower's call.
        _ if samples.refused_at == Some(sample.locks) => return (false, false),
        Activity::Spinning if thread.inbox.is_full() || process.shares_turn() => sample.position.place,
        _ if samples.is_overdue && process.shares_turn() && turns::is_slice_spent(thread) => ANYWHERE,
        _ => return (false, is_awaited),
    };
    let mut event = Call::event(Call::PREEMPT, sample.locks.into());
    event.arguments[1] = place.into();
    event.arguments[2..].copy_from_slice(&bytemuck::cast::<_, [u64; 4]>(sample.position.words));
    thread.sampler.cancel_soon();
    let stops = leader.propose(&event);
    samples.refused_at = (!stops).then_some(sample.locks);
    (stops, false)
}

/// As `lead`.
fn follow(follower: &mut Follower<'_>, context: &mut Context, samples: &mut Samples, sample: &Sample) -> (bool, bool) {
    let Some([locks, place, words @ ..]) = follower.log.proposal(Call::PREEMPT) else {
        // The leader's thread is likely to be found spinning soon.
        return (false, sample.activity != Activity::Computing && follower.thread.process().shares_turn());
    };
    let (locks, leaders) = (locks as u32, Position { place: place as u32, words: bytemuck::cast(words) });
    if sample.locks < locks {
        return (false, true);
    } else if sample.locks == locks && leaders.place != ANYWHERE {
        let (search, distance) = (&mut samples.search, sample.position.distance(&leaders, samples.detector.counts()));
        let is_there = match sample.activity {
            Activity::Spinning if sample.is_step => search.after_step(sample.state, distance),
            Activity::Spinning => search.after_sample(sample.position.place, distance),
            _ => return (false, true),
        };
        if !is_there {
            let (thread, is_native) = (follower.thread, follower.thread.process().settings.is_emulated == 0);
            let steps = is_native && search.wants_step() && context.single_step();
            thread.sampler.is_stepping.store(steps, Relaxed);
            return (false, !steps);
        }
    }
    (follower.log.respond(sample.locks == locks), false)
}

/// The thread has taken so many `locks` since its last call, and may be polling under one. Returns whether it is to make
/// a call here. The count may depend on addresses, so a follower that never reaches the leader's does not diverge.
pub fn stops_at_lock(checker: &mut Checker<'_>, locks: u64) -> bool {
    let (thread, mut event) = (checker.thread, Call::event(Call::PREEMPT, locks));
    match &mut checker.role {
        Role::Leader(leader) => {
            let keeps_others_waiting = seems_to_poll(locks) && turns::is_slice_spent(thread);
            let is_awaited = keeps_others_waiting || thread.inbox.is_full() || thread.log().page().handover.is_due();
            event.arguments[1] = if is_awaited { AT_LOCK } else { PAST_LOCK }.into();
            if is_awaited { leader.propose(&event) } else { (leader.announce(&event), false).1 }
        }
        Role::Follower(follower) => {
            follower.log.arrive(&event);
            thread.log().status().set(Phase::Computing);
            let is_here = |[at, place, ..]: Arguments| at == locks && [AT_LOCK, PAST_LOCK].contains(&(place as u32));
            follower.log.proposal(Call::PREEMPT).is_some_and(is_here) && follower.log.respond(true)
        }
    }
}

/// Where the count depends on addresses, the variants stop at different places, with different locks held. So a thread
/// that only has some work to finish is left to come to its next call.
fn seems_to_poll(locks: u64) -> bool {
    const MANY: u64 = 4096;
    /// In nanoseconds.
    const LONG: u64 = 100_000_000;
    /// The count at the last look, and the time of the first look since a call.
    static STRETCH: [AtomicU64; 2] = [const { AtomicU64::new(u64::MAX) }; 2];
    let [last, start] = &STRETCH;
    if last.swap(locks, Relaxed) >= locks {
        start.store(sys::now(), Relaxed);
    }
    locks >= MANY || sys::now().saturating_sub(start.load(Relaxed)) > LONG
}

/// As if the program had called `sched_yield`.
fn give_way(checker: &mut Checker<'_>, is_spinning: bool) -> Result<(), CallError> {
    checker.adjustments.is_repeatable = false;
    let call = Call::from_registers(numbers::sched_yield.native(), [0; 6]);
    checker.replicate_with(&call, Class::Input, |kernel, _| {
        if is_spinning && !kernel.thread.inbox.is_full() {
            Futex::wait(&0.into(), 0, Some(NAP));
        }
        0
    })?;
    outside_writers::after_call(checker, &call);
    Ok(())
}
