//! Signals at a hand-over: those that are pending move to the new leader, and the kernel learns of the new roles.

use core::sync::atomic::Ordering::*;

use linux_raw_sys::general::*;
use mvx_ring::turn::Futex as _;
use mvx_state::signals::{ORDINARY, RESERVED, SignalMask, signals_in};

use crate::arch::signal::SignalInfo;
use crate::sched::turns;
use crate::signal;
use crate::sys::{self, Futex};
use crate::task::handover::{PausedThreads, PendingSignal};
use crate::task::{Process, Thread};

fn take_from_kernel() -> Option<SignalInfo> {
    let mut info = [0; 128];
    sys::take_pending_signal(&!RESERVED, &mut info).ok().map(|_| SignalInfo::from_native(info))
}

/// Wakes the leader's other paused threads.
pub(super) fn wake_paused(thread: &Thread, paused: &mut PausedThreads) {
    *paused = PausedThreads::default();
    thread.pause.is_paused.store(false, Relaxed);
    let threads = thread.group().threads.lock();
    threads.iter().filter(|other| other.pause.is_paused.swap(false, Relaxed)).for_each(|other| turns::wake(other));
}

/// Has each thread of the old leader give up its signals.
pub(super) fn collect(thread: &Thread) {
    let role = &thread.process().role;
    let mut paused = role.paused.lock();
    role.with_signals.store(paused.count, Release);
    wake_paused(thread, &mut paused);
    drop(paused);
    give_up(thread);
    while let left @ 1.. = role.with_signals.load(Acquire) {
        Futex::wait(&role.with_signals, left, None);
    }
}

/// Takes every signal that waits for this thread of the old leader, or for its process.
pub(super) fn give_up(thread: &Thread) {
    let (process, role) = (thread.process(), &thread.process().role);
    let caught = thread.inbox.take(!0).map(|info| (true, info));
    thread.area.interrupt.store(false, Relaxed);
    let waiting =
        core::iter::from_fn(take_from_kernel).map(|info| (info.code == SI_TKILL || info.signal == SIGPIPE, info));
    role.signals.lock().extend(caught.into_iter().chain(waiting).map(|(is_for_thread, info)| PendingSignal {
        tid: thread.tid(),
        is_for_thread: is_for_thread.into(),
        info: signal::values::with_known_sender(process, info),
    }));
    if role.with_signals.fetch_sub(1, AcqRel) == 1 {
        Futex::wake(&role.with_signals, 1);
    }
}

/// In a leader after a pause: makes this thread's signals pending again, and lets others in.
pub(super) fn take_up(thread: &Thread, mask: &mut SignalMask) {
    for PendingSignal { is_for_thread, info, .. } in
        thread.process().role.signals.lock().extract_if(.., |it| it.tid == thread.tid())
    {
        if is_for_thread != 0 {
            signal::requeue(thread, &info);
        } else {
            // Only by its own id may a thread send any code. The signal goes to the whole process all the same.
            let _ = sys::queue_for_process(thread.real_tid.load(Relaxed), info.signal, &info.native());
        }
    }
    mask.is_stale = thread.inbox.is_full();
    if !mask.is_stale {
        thread.set_kernel_mask(mask.get());
    }
}

/// In a new leader. What it was sent as a follower is dropped, unless it has the id that the program knows.
pub(super) fn install_actions(process: &Process) {
    while !process.role.has_known_pid() && take_from_kernel().is_some() {}
    signals_in(ORDINARY).for_each(|number| signal::actions::install(&process.signals, number));
}

/// At the start of a program. A follower that has the id that the program knows passes signals on to its leader.
pub fn forward_if_known(thread: &Thread) {
    if !thread.leads() && thread.process().settings.may_lead != 0 && thread.process().role.has_known_pid() {
        signal::actions::catch_all();
        sys::set_mask(0);
    }
}
