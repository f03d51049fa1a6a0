//! Robust mutexes, whose next owner learns that the last one has died.
//!
//! A thread that exits marks its own. For a process that is killed or execs, only the leader's kernel does, at no
//! call. So the leader logs each `EOWNERDEAD`, and a follower that finds the mutex still busy marks it then.

use linux_raw_sys::general::*;
use mvx_abi::table::TABLE;

use crate::arch::uaccess::{get_user, put_user, with_futex};
use crate::check::{Checker, Outcome};
use crate::prelude::*;
use crate::sys;
use crate::task::{ExitWords, ThreadGroup};

/// If `is_dead` holds for the id of its owner. Returns whether it did.
fn mark(futex: u64, is_dead: impl Fn(u32) -> bool) -> Result<bool, Fault> {
    let release = |seen: u32| is_dead(seen & FUTEX_TID_MASK).then_some(seen & FUTEX_WAITERS | FUTEX_OWNER_DIED);
    with_futex(futex, |word| word.try_update(SeqCst, SeqCst, release).is_ok())
}

/// In a follower at `call`, which it makes because `futex` is busy: marks that if the leader has found its owner dead.
pub fn follow_death(checker: &mut Checker<'_>, call: &Call, futex: u64) -> bool {
    let takes_turns = checker.process.takes_turns.load(Relaxed);
    let next = checker.follower().filter(|_| takes_turns).and_then(|follower| follower.arrive(call));
    // For a priority-inheriting mutex, `pthread_mutex_trylock` makes a call only if the owner is dead.
    let only_leader_calls = |line: usize| {
        call.spec.handler != Handler::Futex && TABLE.get(line).is_some_and(|it| it.handler == Handler::Futex)
    };
    next.is_some_and(|line| line == Call::OWNER_DIED || only_leader_calls(line))
        && mark(futex, |owner| owner != 0) == Ok(true)
}

/// The mutex that `infer_death` has marked last.
static INFERRED: AtomicU64 = AtomicU64::new(0);

/// An injected shim does not see the leader's `EOWNERDEAD`. So a follower that would wait for a shared mutex, where its
/// leader has not, takes the owner for dead. It then also wakes waiters alone. Returns the result of such a call.
pub fn infer_death(checker: &mut Checker<'_>, call: &Call) -> Option<i64> {
    let ([futex, operation, value, ..], process) = (call.arguments, checker.process);
    let takes = operation as u32 == FUTEX_LOCK_PI;
    let waits = [FUTEX_WAIT, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME].contains(&(operation as u32))
        && value as u32 & FUTEX_WAITERS != 0;
    let wakes = operation as u32 == FUTEX_WAKE && INFERRED.load(Relaxed) == futex;
    let may_be_alone =
        process.settings.is_injected != 0 && process.takes_turns.load(Relaxed) && (takes || waits || wakes);
    let next = checker.follower().filter(|_| may_be_alone)?.arrive(call)?;
    if next == call.line || [Call::INTERRUPT, Call::PAUSE].contains(&next) {
        return None;
    }
    if takes {
        return with_futex(futex, |word| word.store(checker.thread.tid() | FUTEX_OWNER_DIED, SeqCst)).ok().map(|()| 0);
    }
    INFERRED.store(if waits { futex } else { 0 }, Relaxed);
    if waits { mark(futex, |owner| owner != 0).ok()?.then_some(error(EAGAIN)) } else { Some(0) }
}

/// For parallel threads. One of the process's own marks the mutex itself, when it exits.
pub fn mark_unless_own(group: &ThreadGroup, futex: u64) {
    let own = Vec::from_iter(group.threads.lock().iter().map(|thread| thread.tid()));
    let _ = mark(futex, |owner| owner != 0 && !own.contains(&owner));
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RobustList {
    first: usize,
    word_offset: isize,
    pending: usize,
}

/// The kernel knows only a follower's real id, and would act too late in the leader.
pub(super) fn release_all(tid: u32, head: u64) -> Result<(), Fault> {
    let list: RobustList = get_user(head)?;
    // The lowest bit of a link marks a priority-inheriting lock.
    let entries =
        core::iter::successors(Some(list.first & !1), |entry| Some(get_user::<usize>(*entry as u64).ok()? & !1));
    let entries = entries.take_while(|entry| *entry as u64 != head).take(ROBUST_LIST_LIMIT as usize);
    for address in entries.chain([list.pending & !1]).map(|entry| entry.wrapping_add_signed(list.word_offset) as u64) {
        if mark(address, |owner| owner == tid)? {
            let _ = sys::futex_wake(address, 0, i32::MAX as u32);
        }
    }
    Ok(())
}

/// `set_robust_list` and `get_robust_list`.
pub(in crate::syscalls) fn robust_list(tid: u32, words: &mut ExitWords, call: &Call) -> Outcome {
    let [first, second, third, ..] = call.arguments;
    if call.spec.number == numbers::set_robust_list {
        if second != size_of::<RobustList>() as u64 {
            return Ok(error(EINVAL));
        }
        // The kernel hears of it too, for a leader that is killed.
        let _ = sys::program::forward(call);
        words.robust_list = first;
    } else if [0, tid].contains(&(first as u32)) {
        put_user(second, &(words.robust_list as usize))?;
        put_user(third, &size_of::<RobustList>())?;
    } else {
        return Ok(error(EPERM));
    }
    Ok(0)
}
