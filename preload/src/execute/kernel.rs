//! Makes a call so that the program's signals end it as they would bare, and mvx's own do not.

use super::tracking;
use crate::arch::thread_area::Attempt;
use crate::mm::Scratch;
use crate::prelude::*;
use crate::sys::program::OldCall;
use crate::task::{Process, Thread};
use crate::{signal, sys};

/// The leader's way to the kernel, for one call. A follower has none.
pub struct Kernel<'a> {
    pub thread: &'a Thread,
    pub process: &'a Process,
    pub scratch: &'a Scratch,
    /// Set if the program's seccomp filters have let the call through.
    pub old_call: Option<OldCall>,
}

impl Kernel<'_> {
    #[inline]
    pub fn execute(&self, call: &Call) -> i64 {
        self.execute_inline(call)
    }

    #[inline(always)]
    pub fn execute_inline(&self, call: &Call) -> i64 {
        match call.spec.number {
            numbers::getpid => self.process.pid.load(Relaxed).into(),
            numbers::gettid => self.thread.tid().into(),
            _ => self.execute_with(call, call.arguments),
        }
    }

    #[inline(always)]
    pub fn execute_with(&self, call: &Call, mut arguments: Arguments) -> i64 {
        for position in positions(call.spec.descriptors) {
            if arguments[position] as i32 == self.process.monitor_socket.load(Relaxed) {
                arguments[position] = i32::MAX as u64;
            }
        }
        if self.process.settings.may_lead != 0 {
            return tracking::execute(self.thread, self.scratch, call, arguments, &|it| self.attempt(call, it));
        }
        self.attempt(call, arguments)
    }

    #[inline(always)]
    fn attempt(&self, call: &Call, arguments: Arguments) -> i64 {
        match sys::program::attempt(&self.thread.area, call, &arguments, self.old_call.as_ref()) {
            Attempt::Returned(result) if self.is_own_interruption(call, result) => self.execute_again(call, arguments),
            Attempt::Returned(result) => result,
            Attempt::NotStarted => self.execute_with_signal_waiting(call, &arguments),
        }
    }

    /// Whether it was the flush timer or the core that ended a call, of which the program must not hear.
    #[inline]
    fn is_own_interruption(&self, call: &Call, result: i64) -> bool {
        let Thread { inbox, flush_timer, .. } = self.thread;
        let is_short = || call.spec.number == numbers::read && (result as u64) < call.arguments[2];
        (flush_timer.reads_whole.load(Relaxed) && is_short() || [error(EINTR), RESTART_IF_ASKED].contains(&result))
            && !inbox.is_full()
            && (flush_timer.is_running() && flush_timer.is_overdue.load(Relaxed)
                || inbox.was_stopped_in_shim.swap(false, Relaxed))
    }

    #[cold]
    fn execute_again(&self, call: &Call, arguments: Arguments) -> i64 {
        let timer = &self.thread.flush_timer;
        if timer.is_running() && timer.is_bypassed.load(Relaxed) {
            // Another process has made the descriptor blocking. The call starts again, this time after the queue.
            return RESTART;
        }
        timer.stop();
        self.attempt(call, arguments)
    }

    /// The program may have tested its handler's flag just before this call. So the signal must end the call if it
    /// would block, as if it had come a moment later, and must not fail one that would not.
    #[cold]
    fn execute_with_signal_waiting(&self, call: &Call, arguments: &Arguments) -> i64 {
        let execute = || loop {
            self.thread.area.interrupt.store(false, Relaxed);
            if let Attempt::Returned(result) =
                sys::program::attempt(&self.thread.area, call, arguments, self.old_call.as_ref())
            {
                return result;
            }
        };
        match call.spec.blocks {
            _ if positions(call.spec.masks).any(|at| arguments[at] != 0) => RESTART,
            true => signal::nudge::repeat_during(execute).unwrap_or(RESTART),
            false => execute(),
        }
    }
}
