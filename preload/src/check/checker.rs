//! The steps that are the same in every variant.
#![allow(unsafe_code)]

use mvx_abi::control::Policy;
use mvx_abi::relaxation::DataCheck;
use mvx_ring::Urgency;
use mvx_ring::pages::{Checking, Phase};

use super::adjustments::Adjustments;
use super::error::{CallError, Outcome};
use super::follower::Follower;
use super::leader::Leader;
use super::turn_ref::TurnRef;
use crate::arch::uaccess::ProgramMemory;
use crate::execute::Kernel;
use crate::log::{Note, Side, corrupt};
use crate::mm::Scratch;
use crate::output::order;
use crate::prelude::*;
use crate::sched::lock_order::LOCK_MODE;
use crate::sched::turns;
use crate::task::{Process, Thread};

pub enum Role<'a> {
    Leader(Leader<'a>),
    Follower(Follower<'a>),
}

/// Lasts for one entry into the shim.
pub struct Checker<'a> {
    pub role: Role<'a>,
    pub thread: &'a Thread,
    pub process: &'a Process,
    pub scratch: &'a Scratch,
    pub adjustments: Adjustments,
    /// A record has been begun, and must be ended.
    pub is_open: bool,
}

impl<'a> Checker<'a> {
    /// # Safety
    /// `thread` is the calling one, and has no other checker. It has the turn, or takes it before the first step.
    #[inline(always)]
    pub unsafe fn new(thread: &'a Thread, scratch: &'a Scratch, is_repeatable: bool) -> Self {
        let process = thread.process();
        // SAFETY: the caller's promise.
        let role = unsafe {
            match &thread.log().side {
                Side::Leader(log) => Role::Leader(Leader {
                    kernel: Kernel { thread, process, scratch, old_call: None },
                    log: TurnRef::new(log),
                    is_cut: false,
                }),
                Side::Follower(log) => {
                    Role::Follower(Follower { thread, log: TurnRef::new(log), number: u64::MAX / 2, is_cut: false })
                }
            }
        };
        Self {
            role,
            thread,
            process,
            scratch,
            adjustments: Adjustments { is_repeatable, compared: None, changes_mapping: false },
            is_open: false,
        }
    }

    /// After a hand-over, takes the role and the log that the process has now.
    ///
    /// # Safety
    /// The caller uses nothing that it has from `Thread::log` afterwards.
    pub unsafe fn rebind(&mut self) {
        // SAFETY: the caller's promise, and the new checker replaces the one that knew the old log.
        unsafe {
            self.thread.take_process_log();
            *self = Self::new(self.thread, self.scratch, false);
        }
    }

    #[inline]
    pub fn leads(&self) -> bool {
        matches!(self.role, Role::Leader(_))
    }

    #[inline]
    pub fn leader(&mut self) -> Option<&mut Leader<'a>> {
        if let Role::Leader(leader) = &mut self.role { Some(leader) } else { None }
    }

    #[inline]
    pub fn follower(&mut self) -> Option<&mut Follower<'a>> {
        if let Role::Follower(follower) = &mut self.role { Some(follower) } else { None }
    }

    #[inline]
    pub fn memory(&self) -> ProgramMemory<'a> {
        self.scratch.memory()
    }

    /// Returns what the policy asks for a call of `class`. Output that cannot be held after all is in lock-step.
    #[inline(always)]
    fn begin(&mut self, call: &Call, class: Class) -> Checking {
        self.is_open = true;
        self.show_context();
        self.thread.sampler.cancel_soon();
        LOCK_MODE.0.locks_taken.store(0, Relaxed);
        match (self.process.policy, self.process.settings.class_of(call.line).unwrap_or(class)) {
            (Policy::Strict, _) | (_, Class::Critical) => Checking::LockStep,
            _ if self.thread.log().page().handover.needs_lock_step() => Checking::LockStep,
            // Parallel threads have a log each, and so no one queue that would keep their sends in order.
            (Policy::Safe, Class::Output) if self.process.orders_locks.load(Relaxed) => Checking::LockStep,
            (Policy::Safe, Class::Output) => Checking::Held,
            _ => Checking::Async,
        }
    }

    /// Logs or compares the call. In the leader, returns once the policy lets a call of `class` take effect.
    pub fn check(&mut self, call: &Call, class: Class) -> Result<(), CallError> {
        let checking = self.begin(call, class);
        match &mut self.role {
            Role::Leader(leader) => {
                let order = order::order_of(self.thread, &leader.log.held, call, class);
                leader.enter(call, (checking, DataCheck::Exact), order, &self.adjustments).map(drop)
            }
            Role::Follower(follower) => {
                follower.enter(self.scratch, call, checking != Checking::Async, &self.adjustments).map(drop)
            }
        }
    }

    /// Starts the `Leave` record, when this thread has its turn, and returns the leader's `result`.
    #[inline]
    pub fn leave(&mut self, call: &Call, result: i64) -> i64 {
        self.is_open = true;
        match &mut self.role {
            Role::Leader(leader) => (leader.leave(call.line, result), result).1,
            Role::Follower(follower) => follower.leave(call.line),
        }
    }

    /// As `leave`, with only the success or the error of the leader's `outcome`: its value stays out of the log.
    pub fn leave_with<T>(&mut self, call: &Call, outcome: Result<T, Errno>) -> Result<T, Errno> {
        checked(self.leave(call, raw(outcome.as_ref().map(|_| 0).map_err(|error| *error)))).and(outcome)
    }

    /// `check` and `leave`, for what the leader need not run.
    pub fn check_and_leave(&mut self, call: &Call, class: Class) -> Result<(), CallError> {
        self.check(call, class).map(|()| _ = self.leave(call, 0))
    }

    /// All of a regular call: the leader runs it, and followers get its outputs.
    #[inline(never)]
    pub fn replicate(&mut self, call: &Call) -> Outcome {
        self.replicate_inline(call, call.spec.class, |kernel, call| kernel.execute(call))
    }

    /// As `replicate`, with `run` in the place of the kernel. `run` may be without the turn if the call blocks.
    #[inline]
    pub fn replicate_with(
        &mut self,
        call: &Call,
        class: Class,
        run: impl FnOnce(&Kernel<'_>, &Call) -> i64,
    ) -> Outcome {
        let mut run = Some(run);
        self.replicate_dynamic(call, class, &mut |kernel, call| run.take().map_or(0, |run| run(kernel, call)))
    }

    /// One copy for all handlers: a process takes a fault for each 64 KiB of the shim that it runs, after every fork.
    #[inline(never)]
    fn replicate_dynamic(
        &mut self,
        call: &Call,
        class: Class,
        run: &mut dyn FnMut(&Kernel<'_>, &Call) -> i64,
    ) -> Outcome {
        self.replicate_inline(call, class, run)
    }

    /// For the commonest calls. Every frame that is open across the kernel's part ends in a mispredicted return, so
    /// these have none.
    #[inline(always)]
    pub fn replicate_input(&mut self, call: &Call) -> Outcome {
        self.replicate_inline(
            call,
            Class::Input,
            #[inline(always)]
            |kernel, call| kernel.execute_inline(call),
        )
    }

    #[inline(always)]
    fn replicate_inline(&mut self, call: &Call, class: Class, run: impl FnOnce(&Kernel<'_>, &Call) -> i64) -> Outcome {
        let checking = self.begin(call, class);
        match &mut self.role {
            Role::Leader(leader) => leader.replicate(call, (class, checking), &self.adjustments, run),
            Role::Follower(follower) => follower.replicate(self.scratch, call, checking, &self.adjustments),
        }
    }

    /// Whether a dispute has let the kernel have only the start of the last write, and the kernel has taken all of that.
    #[inline]
    pub fn take_cut(&mut self) -> bool {
        core::mem::take(match &mut self.role {
            Role::Leader(leader) => &mut leader.is_cut,
            Role::Follower(follower) => &mut follower.is_cut,
        })
    }

    /// For a call that every variant carries out itself, and that would change what a waiting signal does: if one
    /// waits, the call starts again after its handler.
    pub fn agree(&mut self, call: &Call) -> Result<(), CallError> {
        let result =
            self.replicate_with(call, call.spec.class, |it, _| if it.thread.inbox.is_full() { RESTART } else { 0 })?;
        Ok(checked(result).map(drop)?)
    }

    /// In the leader, the same call on copies of its buffers.
    pub fn staged(&self, call: &Call) -> Call {
        if self.leads() { mvx_abi::canonical::stage(&self.memory(), &mut { self.scratch }, call) } else { *call }
    }

    /// Gives every variant the leader's `value`.
    pub fn share<T: Pod>(&mut self, note: Note, value: T) -> T {
        match &mut self.role {
            Role::Leader(leader) => (leader.log.write_value(note, &value), value).1,
            Role::Follower(follower) => follower.log.read_value(note).unwrap_or_else(|| corrupt()),
        }
    }

    /// As `share`, in a whole record of its own.
    pub fn share_before<T: Pod>(&mut self, call: &Call, value: T) -> Result<T, CallError> {
        self.check_and_leave(call, Class::Input)?;
        let value = self.share(Note::Word, value);
        self.end_record();
        Ok(value)
    }

    /// Lets the other side see how far this one is.
    pub fn publish(&mut self) {
        match &mut self.role {
            Role::Leader(leader) => leader.log.writer.publish(Urgency::Waiting),
            Role::Follower(follower) => follower.log.publish(),
        }
    }

    /// Gives up the turn among processes, before this one ends or execs.
    pub fn release_process_turn(&mut self) {
        match &mut self.role {
            Role::Leader(leader) => (leader.flush(), turns::release_among_processes(self.thread, false)).1,
            Role::Follower(_) => turns::use_up_ticket(self.thread),
        }
    }

    #[inline]
    pub fn end_record(&mut self) {
        self.is_open = false;
        match &mut self.role {
            Role::Leader(leader) => leader.log.write_end(),
            Role::Follower(follower) => follower.log.read_end(),
        }
        self.show_context();
        let status = self.thread.log().status();
        status.runner.store(self.thread.real_tid.load(Relaxed), Relaxed);
        status.set(Phase::Computing);
    }

    /// Tells the core where to find this thread's registers, for a backtrace.
    #[inline]
    fn show_context(&self) {
        self.thread.log().status().context.store(self.thread.area.this, Relaxed);
    }
}
