//! The end of a thread or process, with what the kernel would do to its memory done while it still has the turn.

use mvx_abi::request::Request;
use mvx_ring::pages::Phase;
use mvx_state::signals::SignalMask;

use super::{emulated_vfork, robust};
use crate::arch::uaccess::with_futex;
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
    let _ = robust::release_all(thread.tid(), words.robust_list);
    let _ = sys::clear_robust_list();
    checker.end_record();
    thread.sampler.delete();

    if call.spec.handler == Handler::ExitProcess || process.live_threads.fetch_sub(1, AcqRel) == 1 {
        emulated_vfork::before_exit(checker.memory());
        if process.shares_address_space {
            clear_tid(words);
        }
        checker.release_process_turn();
        process.log.lock().status().set(Phase::Ended);
        checker.publish();
        sys::exit(status);
    }
    if thread.tid() == process.pid.load(Relaxed) {
        process.first_thread_has_exited.store(1, Release);
        let _ = sys::futex_wake(&process.first_thread_has_exited, 0, i32::MAX as u32);
    }
    clear_tid(words);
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

fn clear_tid(words: &ExitWords) {
    if with_futex(words.clear_tid, |word| word.store(0, SeqCst)).is_ok() {
        let _ = sys::futex_wake(words.clear_tid, 0, i32::MAX as u32);
    }
}
