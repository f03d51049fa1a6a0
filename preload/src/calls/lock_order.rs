//! Parallel threads: the order in which the leader's took their locks, and the waits that they make for real.
//!
//! Each lock maps to one of a few clocks by its address in the leader. The leader logs the clock's tick for every
//! lock that it takes, and a follower's thread takes the lock only at that tick.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use mvx_abi::canonical::{RESTART, RESTART_IF_ASKED};
use mvx_abi::{Call, Class};
use mvx_ring::pages::Phase;
use mvx_ring::turn::{Futex as _, Tickets};

use crate::arch::{self, Attempt};
use crate::exchange::Note;
use crate::guard::keys::opened;
use crate::sys::{self, Futex};
use crate::thread::Thread;

/// No call of any kernel: the lock functions enter the shim with it.
pub const NUMBER: u32 = u32::from_be_bytes(*b"\0mvx");

static CLOCKS: [Tickets; 512] = [const { Tickets::new() }; 512];
const NO_CLOCK: u32 = u32::MAX;

/// For the child of a fork, whose parents' clocks stood differently in each variant.
pub fn reset_clocks() {
    CLOCKS.iter().for_each(|clock| clock.advance::<Futex>(0));
}

pub enum Report {
    /// The operation has not happened yet, and a signal is delivered first.
    Signal,
    Outcome {
        outcome: i32,
        taken: Option<usize>,
    },
}

/// A follower's turn at a lock, which passes to the next thread when this is dropped.
pub struct Turn(&'static Tickets, u32);

impl Drop for Turn {
    fn drop(&mut self) {
        opened(|| self.0.advance::<Futex>(self.1));
    }
}

#[allow(unsafe_code)]
fn enter_shim(arguments: [u64; 4]) -> i64 {
    // SAFETY: `exchange` reads only the numbers, and writes at most the array that `learn` passes.
    unsafe { arch::program_call(NUMBER, arguments) }
}

/// In the leader, on the program's stack.
pub fn report(operation: u32, report: Report) {
    enter_shim(match report {
        Report::Signal => [operation.into(), 0, 0, 1],
        Report::Outcome { outcome, taken } => [operation.into(), (outcome as u32).into(), taken.unwrap_or(0) as u64, 0],
    });
}

/// In a follower, on the program's stack: the leader's outcome, and this thread's turn if it took a lock.
pub fn learn(operation: u32) -> (i32, Option<Turn>) {
    let mut tick = [NO_CLOCK, 0];
    let outcome = enter_shim([operation.into(), sys::address_of_mut(&mut tick), 0, 0]) as i32;
    let turn = CLOCKS.get(tick[0] as usize).map(|clock| {
        opened(|| clock.wait_for::<Futex>(tick[1]));
        Turn(clock, tick[1])
    });
    (outcome, turn)
}

/// The shim's side of `report` and `learn`.
pub fn exchange(thread: &mut Thread, [operation, second, lock, is_signal, ..]: [u64; 6]) {
    let call = Call::event(Call::LOCK, operation);
    let tick = match lock {
        0 => [NO_CLOCK, 0],
        _ => {
            let clock = (lock.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % CLOCKS.len();
            [clock as u32, CLOCKS[clock].draw()]
        }
    };
    thread.check(&call, Class::Input);
    let outcome = thread.leave(&call, if is_signal == 0 { second as i64 } else { RESTART });
    if outcome == RESTART {
        return thread.finish(Some(if thread.leads { 0 } else { RESTART }));
    }
    let tick = thread.share(Note::Word, tick);
    if !thread.leads && !crate::guard::arena::holds(second) {
        let _ = crate::memory::ProgramMemory.put(second, &tick);
    }
    // No signal here: the leader's handler would run with the lock held, and a follower's without.
    thread.end_record();
    thread.context().set_result(outcome);
}

/// A futex call, which every variant makes for itself.
pub fn futex(thread: &mut Thread, call: &Call) -> i64 {
    if !thread.leads || !call.spec.blocks {
        return sys::forward(call);
    }
    let operation = thread.block.lock_operation.load(Relaxed);
    thread.pages.status.set(Phase::InCall);
    let result = match operation {
        // Nobody can tell where the followers are, so a signal waits for the next checked call.
        0 => sys::forward(call),
        _ if thread.block.inbox.is_full() => RESTART,
        _ => match sys::attempt(call, &call.arguments) {
            Attempt::Returned(result) => result,
            Attempt::NotStarted => RESTART,
        },
    };
    thread.pages.status.set(Phase::Computing);
    if operation != 0 && (thread.block.inbox.is_full() || [RESTART, RESTART_IF_ASKED].contains(&result)) {
        let call = Call::event(Call::LOCK, operation.into());
        thread.check(&call, Class::Input);
        thread.leave(&call, RESTART);
    }
    result
}

/// In the leader, before the other threads are killed: waits until followers have agreed to all their calls so far.
pub fn await_other_threads(thread: &Thread) {
    let process = thread.process;
    if !thread.leads || process.is_serial() {
        return;
    }
    let threads = process.threads.lock();
    for channel in threads.iter().filter_map(|home| home.channel.as_ref()).chain([&*process.channel]) {
        let calls = channel.pages.log.side.calls();
        while channel.followers.iter().flatten().any(|follower| follower.calls() < calls && !follower.is_closed()) {
            Futex::wait(&0.into(), 0, Some(Duration::from_micros(200)));
        }
    }
}
