//! The layout of the shared files. All of them start as zeros.
//!
//! | file | written by | holds |
//! | --- | --- | --- |
//! | log | the leader | a `LogPage`, then `LOG_CAPACITY` bytes of frames |
//! | cursor | one follower | a `CursorPage`, then a `CallHistory` |
//! | variant | the processes of one variant | a `VariantPage` |

use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::*};

use mvx_abi::control::CallHistory;

use crate::Side;
use crate::answer::Answer;
use crate::handover::HandoverFlags;
use crate::mapped_files::MappedFiles;
use crate::own_bytes::OwnBytes;
use crate::patch_sites::PatchSiteCache;
use crate::pending_sends::{CHUNK_SIZE, PendingSends};
use crate::scheduling::SchedulingChanges;
use crate::turn::{Futex, Tickets, Turn};

/// The largest page of any architecture, so that the frames can be mapped by themselves.
pub const HEADER_SIZE: usize = 64 * 1024;
/// Also the window: how far the leader can run ahead.
pub const LOG_CAPACITY: usize = 1024 * 1024;
pub const HISTORY_OFFSET: usize = 14 * 1024;
pub const CURSOR_SIZE: usize = HISTORY_OFFSET + size_of::<CallHistory>();

const _: () = assert!(size_of::<LogPage>() <= HEADER_SIZE && size_of::<CursorPage>() <= HISTORY_OFFSET);

/// Marks a page that is valid whatever its bytes, and that is changed only through atomics.
pub trait Page: 'static {}
impl Page for LogPage {}
impl Page for CursorPage {}
impl Page for VariantPage {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Running the program's code.
    Computing,
    /// A leader is inside a call, or a follower waits for that call's result.
    InCall,
    /// A follower has reached a call, and waits for the leader to reach one.
    Arrived,
    /// A follower waits for another process of its variant.
    AwaitingTurn,
    /// Between an exec and the new program's shim.
    Loading,
    /// Ending as all variants agreed, or because the leader has.
    Ended,
    /// A follower waits for the leader's next step in a dispute.
    Disputing,
}

#[repr(C, align(64))]
pub struct Status {
    phase: AtomicU32,
    /// The last turn on shared memory that this process was given.
    pub ticket: AtomicU32,
    /// The real id of the thread that runs.
    pub runner: AtomicU32,
    /// In the leader, the id of a thread for which a signal waits, or 0.
    pub signalled: AtomicU32,
    /// The address of the saved registers of the thread that last entered or left a checked call.
    pub context: AtomicU64,
    /// The address at which the variant sees this very status. Under an emulator the kernel sees another.
    pub seen_at: AtomicU64,
    /// One more than the calls that had been made when the kernel last refused the process memory, or 0.
    pub lacked_memory_at: AtomicU64,
}

impl Status {
    #[inline]
    pub fn set(&self, phase: Phase) {
        self.phase.store(phase as u32, Release);
    }

    pub fn phase(&self) -> Phase {
        Phase::from_number(self.phase.load(Acquire))
    }
}

impl Phase {
    pub fn from_number(number: u32) -> Self {
        use Phase::*;
        [Computing, InCall, Arrived, AwaitingTurn, Loading, Ended, Disputing]
            .get(number as usize)
            .copied()
            .unwrap_or(Computing)
    }
}

/// How a call was checked; an index into `LogPage::counts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checking {
    LockStep,
    Held,
    Async,
    Local,
}

#[repr(C)]
pub struct LogPage {
    pub side: Side,
    pub status: Status,
    /// Which thread of the process runs.
    pub turn: Turn,
    pub handover: HandoverFlags,
    pub counts: [AtomicU64; 4],
    /// How many bytes of output have been held in all, and how many wait now.
    pub held_bytes: AtomicU64,
    pub queued_bytes: AtomicU64,
    /// How many addresses have been masked.
    pub masked: AtomicU64,

    /// Nonzero once no follower repeats this process, which must then take no more tickets.
    pub is_unchecked: AtomicU32,
    pub patch_sites: PatchSiteCache,
    /// Part of a held send, on its way to the core.
    pub pending_send: [AtomicU8; CHUNK_SIZE],
}

impl LogPage {
    /// Only the thread that may write the log counts.
    #[inline]
    pub fn count(&self, checking: Checking) {
        let count = &self.counts[checking as usize];
        count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

#[repr(C)]
pub struct CursorPage {
    pub side: Side,
    pub status: Status,
    pub patch_sites: PatchSiteCache,
    pub answer: Answer,
    /// Nonzero once the core lets the follower go on from a mismatch.
    excuse: AtomicU32,
}

impl CursorPage {
    pub fn excuse<F: Futex>(&self) {
        self.excuse.store(1, Release);
        F::wake(&self.excuse, 1);
    }

    pub fn wait_for_excuse<F: Futex>(&self) {
        while self.excuse.swap(0, Acquire) == 0 {
            F::wait(&self.excuse, 0, None);
        }
    }
}

#[repr(C)]
pub struct VariantPage {
    /// Which of the leader's processes that share writable memory runs, by the id of its log.
    pub turn: Turn,
    pub tickets: Tickets,
    pub pending_sends: PendingSends,
    /// Nonzero once the leader has mapped any file shared.
    pub maps_files: AtomicU32,
    pub mapped_files: MappedFiles,
    /// Nonzero once the program has taken any lock or lease on a file.
    pub locks_files: AtomicU32,
    /// A bit by a hash of each such file's inode, never cleared. A false match costs only time.
    pub locked_files: [AtomicU32; 128],
    pub scheduling: SchedulingChanges,
    /// This variant's values of queued signals, each after the token that the kernel holds for it.
    pub signal_values: [[AtomicU64; 2]; 4096],
    pub own_bytes: OwnBytes,
}
