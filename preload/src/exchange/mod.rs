//! The steps of a checked call, the same for leader and follower: `check`, `leave`, any notes, and `finish`.
//!
//! Handlers are written once in these steps. In the leader each step logs; in a follower it compares or replays.

mod follower;
mod held;
mod leader;
mod pieces;
mod turns;

use core::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use mvx_abi::canonical::RESTART;
use mvx_abi::control::Policy;
use mvx_abi::record::{Frame, Head, Tag};
use mvx_abi::{Call, Class};
use mvx_ring::Urgency;
use mvx_ring::pages::{Checking, Phase};

use crate::channel::End;
use crate::signals;
use crate::thread::Thread;
pub use follower::corrupt;
use held::Order;
pub use held::{Held, Ticker};
pub use pieces::ShortWrites;

/// What a leader adds to a `Leave` record beyond the call's outputs.
#[derive(Clone, Copy)]
pub enum Note {
    Start,
    ProgramName,
    Outcome,
    Argument,
    Folder,
    Mapping,
    FileChange,
    Extent,
    Contents,
    Word,
    ProcFile,
    Path,
}

impl Thread {
    /// What the policy asks for a call of `class`. Output that cannot be held after all is in lock-step.
    #[inline]
    fn checking(&self, call: &Call, class: Class) -> Checking {
        match (self.process.policy, self.process.settings.class_of(call.line).unwrap_or(class)) {
            (Policy::Strict, _) | (_, Class::Critical) => Checking::LockStep,
            _ if self.pages.log.handover.needs_lock_step() => Checking::LockStep,
            // Parallel threads have a log each, and so no one queue that would keep their sends in order.
            (Policy::Safe, Class::Output) if self.process.orders_locks.load(Relaxed) => Checking::LockStep,
            (Policy::Safe, Class::Output) => Checking::Held,
            _ => Checking::Async,
        }
    }

    #[inline]
    fn begin_check(&mut self) {
        self.is_checked = true;
        self.show_context();
        crate::interpose::OPEN.locks_taken.store(0, Relaxed);
    }

    /// Logs or compares the call. In the leader, returns once the policy lets a call of `class` take effect.
    #[inline]
    pub fn check(&mut self, call: &Call, class: Class) {
        let (checking, order) = (self.checking(call, class), self.order_of(call, class));
        self.check_as(call, checking, order);
    }

    #[inline]
    fn check_as(&mut self, call: &Call, checking: Checking, order: Order) {
        self.begin_check();
        let lock_step = checking != Checking::Async;
        if self.leads { self.log_enter(call, lock_step, order) } else { self.compare_enter(call, lock_step) }
    }

    /// Starts the `Leave` record, when this thread has its turn, and returns the leader's `result`.
    #[inline]
    pub fn leave(&mut self, call: &Call, result: i64) -> i64 {
        self.is_checked = true;
        if self.leads { self.log_leave(call.line, result) } else { self.await_leave(call.line) }
    }

    /// All of a regular call: the leader runs it, and followers get its outputs.
    #[inline]
    pub fn replicate(&mut self, call: &Call) -> i64 {
        if let Some(length) = pieces::huge_length(call) {
            return self.write_huge(call, length);
        }
        self.replicate_with(call, call.spec.class, Self::execute)
    }

    /// As `replicate`, with `run` in the place of the kernel. `run` may be without the turn if the call blocks.
    #[inline]
    pub fn replicate_with(&mut self, call: &Call, class: Class, run: impl FnOnce(&Self, &Call) -> i64) -> i64 {
        if self.leads {
            return self.lead(call, class, run);
        }
        self.check(call, class);
        let result = self.leave(call, 0);
        self.replay_outputs(call, result)
    }

    /// For a call that every variant carries out itself, and that would change what a waiting signal does: if one
    /// waits, the call starts again after its handler.
    pub fn agree(&mut self, call: &Call) -> Result<(), i64> {
        match self.replicate_with(
            call,
            call.spec.class,
            |thread, _| if thread.block.inbox.is_full() { RESTART } else { 0 },
        ) {
            0 => Ok(()),
            result => Err(result),
        }
    }

    /// Gives every variant the leader's `value`.
    pub fn share<T: Pod>(&mut self, note: Note, value: T) -> T {
        if self.leads {
            self.tell(note, bytemuck::bytes_of(&value));
            return value;
        }
        self.hear_value(note).unwrap_or_else(|| corrupt())
    }

    /// In the leader, adds a note of at most a frame.
    pub fn tell(&mut self, note: Note, bytes: &[u8]) {
        self.push(Frame::new(Head::new(Tag::Note, 0, note as usize, 0), bytes));
    }

    /// In a follower, takes the note if it comes next.
    pub fn hear(&mut self, note: Note) -> Option<&[u8]> {
        self.take_if(|head| head.tag() == Tag::Note && head.index() == note as usize).map(|frame| frame.payload)
    }

    pub fn hear_value<T: Pod>(&mut self, note: Note) -> Option<T> {
        self.hear(note).map(|bytes| bytemuck::try_pod_read_unaligned(bytes).unwrap_or_else(|_| corrupt()))
    }

    #[inline]
    pub fn push(&mut self, frame: Frame<'_>) {
        if let End::Leader(leader) = self.end() {
            leader.writer.push(frame);
        }
    }

    /// Lets the other end see how far this one is.
    pub fn publish(&mut self) {
        match self.end() {
            End::Leader(leader) => leader.writer.publish(Urgency::Waiting),
            End::Follower(follower) => follower.reader.publish(),
        }
    }

    /// Ends the record, and sets the program up to go on: with `result`, and in the handlers of any signals.
    #[inline]
    pub fn finish(&mut self, result: Option<i64>) {
        signals::deliver_all(self, result);
        self.end_record();
        if self.block.ticker.is_overdue() && self.process.fatal.is_waiting() {
            self.release_held();
        }
    }

    #[inline]
    pub fn end_record(&mut self) {
        self.is_checked = false;
        match self.end() {
            End::Leader(leader) => {
                leader.writer.push(Frame::END);
                leader.writer.publish(Urgency::Batched);
            }
            End::Follower(_) => {
                self.take_if(|head| head == Head::END).unwrap_or_else(|| corrupt());
            }
        }
        self.show_context();
        self.pages.status.runner.store(self.real_tid, Relaxed);
        self.pages.status.set(Phase::Computing);
    }

    /// Tells the core where to find this thread's registers, for a backtrace.
    #[inline]
    fn show_context(&self) {
        self.pages.status.context.store(self.block.context.get() as usize as u64, Relaxed);
    }
}
