//! The end of a thread or process, with what the kernel would do to its memory done while it still has the turn.

use linux_raw_sys::general::*;
use mvx_abi::request::Request;
use mvx_ring::pages::Phase;
use mvx_state::signals::SignalMask;

use super::emulated_vfork;
use crate::arch::uaccess::{get_user, put_user, with_futex};
use crate::check::{Checker, Outcome, Role};
use crate::prelude::*;
use crate::sched::{self, turns};
use crate::signal::delivery;
use crate::syscalls::fs::descriptors;
use crate::task::ExitWords;
use crate::{monitor, sys};

/// Returns only if a signal must be delivered first.
pub fn exit(checker: &mut Checker<'_>, mask: &mut SignalMask, words: &ExitWords, call: &Call) -> Outcome {
    let (thread, process, status) = (checker.thread, checker.process, call.arguments[0]);
    if call.spec.handler == Handler::ExitProcess {
        descriptors::verify_tails(process);
    }
    checker.check(call, call.spec.class)?;
    if call.spec.handler == Handler::ExitProcess && checker.leads() {
        sched::lock_order::wait_for_other_threads(thread.group());
    }
    if checker.leave(call, if delivery::hold_back(thread, mask) { RESTART } else { 0 }) != 0 {
        return Ok(RESTART);
    }
    let _ = release_robust_locks(thread.tid(), words.robust_list);
    let _ = sys::clear_robust_list();
    checker.end_record();
    if call.spec.handler == Handler::ExitProcess || process.live_threads.fetch_sub(1, AcqRel) == 1 {
        emulated_vfork::before_exit(checker.memory());
        checker.release_process_turn();
        process.log.lock().status().set(Phase::Ended);
        checker.publish();
        sys::exit(status);
    }
    if thread.tid() == process.pid.load(Relaxed) {
        process.first_thread_has_exited.store(1, Release);
        let _ = sys::futex_wake(&process.first_thread_has_exited, 0, i32::MAX as u32);
    }
    if with_futex(words.clear_tid, |word| word.store(0, SeqCst)).is_ok() {
        let _ = sys::futex_wake(words.clear_tid, 0, i32::MAX as u32);
    }
    thread.log().status().set(Phase::InCall);
    match &mut checker.role {
        _ if !process.is_serial() => {
            checker.publish();
            monitor::notify(Request::ThreadExited);
        }
        Role::Leader(leader) => leader.release_turn(false),
        Role::Follower(follower) => {
            turns::use_up_ticket(thread);
            thread.tid.store(0, Relaxed);
            follower.wake_next();
        }
    }
    loop {
        let _ = sys::exit_thread(status);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RobustList {
    first: usize,
    word_offset: isize,
    pending: usize,
}

/// The kernel knows only a follower's real id, and would act too late in the leader.
fn release_robust_locks(tid: u32, head: u64) -> Result<(), Fault> {
    let list: RobustList = get_user(head)?;
    // The lowest bit of a link marks a priority-inheriting lock.
    let entries =
        core::iter::successors(Some(list.first & !1), |entry| Some(get_user::<usize>(*entry as u64).ok()? & !1));
    let entries = entries.take_while(|entry| *entry as u64 != head).take(ROBUST_LIST_LIMIT as usize);
    for address in entries.chain([list.pending & !1]).map(|entry| entry.wrapping_add_signed(list.word_offset) as u64) {
        let release = |seen: u32| (seen & FUTEX_TID_MASK == tid).then_some(seen & FUTEX_WAITERS | FUTEX_OWNER_DIED);
        if with_futex(address, |word| word.try_update(SeqCst, SeqCst, release))?.is_ok() {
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
