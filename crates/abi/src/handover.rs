//! What shims and their core tell each other while the leader's role passes to a follower.

use bytemuck::Contiguous;

/// `values[0]` of `Ask::HandOver`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u32)]
pub enum Step {
    /// All of the leader's threads are paused. Answered if the core has a successor for it.
    Resign,
    /// The leader stays, because of the `Obstacle` in `values[1]`.
    Decline,
    /// A variant has reached the end of the old log. Answered with its new number, the `PidAlias` as text, and the
    /// new log's descriptors. The old leader first gets a socket, whose other end is the successor's line.
    Rejoin,
    /// The successor has all that the old leader had.
    Done,
    /// The process whose id the program knows is no leader now, and has got a signal: see `Forwarded`.
    Forward,
}

/// The `values` of `Step::Forward`.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Forwarded {
    pub step: u32,
    pub signal: u16,
    pub code: i16,
    pub sender: u32,
    pub user: u32,
    pub value: u64,
}

/// The id by which the program knows its process, and the real id of the process that leads in its place.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct PidAlias {
    pub known: u32,
    pub real: u32,
}

/// Why the leader's process cannot be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u32)]
pub enum Obstacle {
    BusyThread,
    Children,
    OwnFile,
    UnsentOutput,
    SharedMemory,
    Descriptors,
    OldKernel,
    RecordLock,
    OwnedDescriptor,
    Semaphore,
    ProcessSetting,
    Sandbox,
}

impl Obstacle {
    pub const fn reason(self) -> &'static str {
        match self {
            Self::BusyThread => "a thread is in a call that cannot be made again",
            Self::Children => "the program has more than one process",
            Self::OwnFile => "the program has a file open that each variant reads for itself",
            Self::UnsentOutput => "output is still waiting for a slow reader",
            Self::SharedMemory => "the program has a shared mapping, of which followers have only a copy",
            Self::Descriptors => "the leader cannot list its descriptors, or has too few to spare",
            Self::OldKernel => "the program has POSIX timers, whose ids only Linux 6.15 or later can keep",
            Self::RecordLock => "the program has taken a record lock, which belongs to its process",
            Self::OwnedDescriptor => "the program has tied the signals of a descriptor to its process",
            Self::Semaphore => "the program has used a System V semaphore, which its process may have to undo",
            Self::ProcessSetting => "the program has changed a setting of its process with prctl",
            Self::Sandbox => "the program has confined itself with seccomp or Landlock",
        }
    }

    /// Whether it may be gone at the next try.
    pub const fn is_passing(self) -> bool {
        matches!(self, Self::BusyThread | Self::Children | Self::OwnFile | Self::UnsentOutput)
    }
}
