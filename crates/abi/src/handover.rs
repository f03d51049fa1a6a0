//! What shims and their core tell each other while the leader's role passes to a follower.

use bytemuck::{CheckedBitPattern, Contiguous, NoUninit};

/// A signal that has come to a former leader, whose id the program still has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ForwardedSignal {
    pub signal: u32,
    pub code: i32,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous, NoUninit, CheckedBitPattern)]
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
    pub const fn is_temporary(self) -> bool {
        matches!(self, Self::BusyThread | Self::Children | Self::OwnFile | Self::UnsentOutput)
    }
}
