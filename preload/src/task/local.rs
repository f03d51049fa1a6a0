//! What only a thread itself uses, and only inside the shim. Each handler is given the parts that it needs.

use core::ops::Range;

use mvx_state::signals::{AltStack, SignalMask};
use mvx_state::spin::{PositionSearch, SpinDetector};

#[derive(Default)]
pub struct ThreadLocal {
    pub signals: ThreadSignals,
    pub exit: ExitWords,
    pub loading: Loading,
    /// In a follower, how many `SchedulingChanges` there were at its last look.
    pub scheduling_seen: u32,
    pub cloned: Option<Cloned>,
    pub samples: Samples,
}

/// What is known of the time since the thread's last call.
#[derive(Default)]
pub struct Samples {
    /// How many calls the log had then.
    pub calls: u64,
    pub detector: SpinDetector,
    pub count: u32,
    /// How many more samples are to come at short intervals.
    pub burst: u32,
    /// The state in which it gave way, until it has been seen in another.
    pub stopped_in: Option<u64>,
    /// It has kept others waiting for the timeout.
    pub is_overdue: bool,
    /// In the leader, how many locks it had taken when a follower refused to stop.
    pub refused_at: Option<u32>,
    /// In a follower.
    pub search: PositionSearch,
}

#[derive(Clone, Copy, Default)]
pub struct ThreadSignals {
    pub mask: SignalMask,
    pub stack: AltStack,
    /// Has set the handler of `SIGILL` without a checked call, to find out what the processor can do.
    pub is_probing: bool,
}

/// What the kernel would change in the program's memory when the thread ends.
#[derive(Default)]
pub struct ExitWords {
    pub clear_tid: u64,
    pub robust_list: u64,
}

/// The file that the dynamic loader has open. Only on this may it work unchecked.
#[derive(Default)]
pub struct Loading {
    pub fd: Option<i32>,
    pub has_quirk: bool,
    /// Its first mapping, which holds all the others.
    pub extent: Range<u64>,
}

/// What a child must know to finish its parent's `clone`.
#[derive(Clone, Copy)]
pub struct Cloned {
    pub flags: u32,
    pub child_tid: u64,
    /// The address of its parent's `Process`.
    pub parent: u64,
    /// The core watches this socket to learn of a child that dies before its first request.
    pub reply_socket: i32,
    /// For that request.
    pub secret: u64,
    /// Under an emulator, see `emulated_vfork`.
    pub vfork_window: [u64; 2],
}
