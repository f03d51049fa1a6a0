//! Signals at a hand-over: those that are pending move to the new leader, and the kernel learns of the new roles.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::general::*;
use mvx_abi::control::OWN_SIGNAL;
use mvx_abi::generated::numbers;

use super::handler::{self, NUDGE};
use super::{Action, RESERVED, SignalInfo, UNBLOCKABLE, bit, fatal};
use crate::handover;
use crate::sys::{self, address_of, address_of_mut};
use crate::thread::Thread;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pending {
    /// The thread that had it, by the id that the program knows.
    tid: u32,
    is_for_thread: u32,
    info: SignalInfo,
}

impl Pending {
    pub fn is_from_timer(&self, id: u32) -> bool {
        self.info.code == SI_TIMER && self.info.sender == id
    }
}

impl SignalInfo {
    /// The process and the user that sent it.
    pub fn origin(&self) -> (u32, u32) {
        (self.sender, self.user)
    }

    /// With its sender under the id that the program knows.
    pub(super) fn with_known_sender(self, thread: &Thread) -> Self {
        let has_sender = [SI_USER as i32, SI_TKILL, SI_QUEUE].contains(&self.code);
        Self { sender: if has_sender { handover::known_pid(thread.process, self.sender) } else { self.sender }, ..self }
    }
}

fn ordinary_signals() -> impl Iterator<Item = u32> {
    (1..=64).filter(|signal| (RESERVED | UNBLOCKABLE) & bit(*signal) == 0)
}

fn take_from_kernel() -> Option<SignalInfo> {
    let (set, no_time, mut info) = (!RESERVED, [0u64; 2], [0; 128]);
    let arguments = [address_of(&set), address_of_mut(&mut info), address_of(&no_time), 8];
    sys::for_program(numbers::rt_sigtimedwait, arguments).ok().map(|_| SignalInfo::from_native(info))
}

/// Takes every signal that waits for this thread of the old leader, or for its process.
pub fn give_up(thread: &Thread, pending: &mut Vec<Pending>) {
    let caught = thread.block.inbox.take();
    thread.block.interrupt.store(false, Relaxed);
    let is_for_thread = |info: &SignalInfo| info.code == SI_TKILL || info.signal == SIGPIPE;
    let waiting = core::iter::from_fn(take_from_kernel).map(|info| (is_for_thread(&info), info));
    pending.extend(caught.map(|info| (true, info)).into_iter().chain(waiting).map(|(is_for_thread, info)| Pending {
        tid: thread.tid(),
        is_for_thread: is_for_thread.into(),
        info: info.with_known_sender(thread),
    }));
}

/// Makes this thread's part of `pending` pending again, and lets the leader's signals in.
pub fn take_up(thread: &mut Thread, pending: &mut Vec<Pending>) {
    let tid = thread.tid();
    for Pending { is_for_thread, info, .. } in pending.extract_if(.., |signal| signal.tid == tid) {
        if is_for_thread != 0 {
            handler::requeue(thread.block, &info);
        } else {
            // Only by its own id may a thread send any code. The signal goes to the whole process all the same.
            let native = info.native();
            let _ = sys::for_program(
                numbers::rt_sigqueueinfo,
                [thread.real_tid.into(), info.signal.into(), address_of(&native)],
            );
        }
    }
    thread.signals.is_mask_stale = thread.block.inbox.is_full();
    if !thread.signals.is_mask_stale {
        sys::set_mask(thread.signals.mask & !RESERVED);
    }
}

/// In a new leader. Unless it `is_known` to the world as the program, what it was sent as a follower is dropped.
pub fn obey_program(thread: &Thread, is_known: bool) {
    while !is_known && take_from_kernel().is_some() {}
    let mut dispositions = thread.process.dispositions.lock();
    ordinary_signals().for_each(|signal| fatal::install(thread.process, signal, dispositions.of(signal)));
}

/// In a follower that passes signals on to its leader.
pub fn catch_all() {
    ordinary_signals().for_each(|signal| _ = handler::install(signal, &Action::CAUGHT));
}

/// Ends the call in which the thread with the real id `tid` is blocked.
pub fn nudge(tid: u32) {
    let info = SignalInfo { signal: OWN_SIGNAL, code: SI_TIMER, value: NUDGE, ..Zeroable::zeroed() }.native();
    let _ = sys::for_program(
        numbers::rt_tgsigqueueinfo,
        [sys::real_pid().into(), tid.into(), OWN_SIGNAL.into(), address_of(&info)],
    );
}
