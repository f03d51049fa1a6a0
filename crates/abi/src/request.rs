//! The requests that a shim sends its core, and how they travel.
//!
//! All processes of a variant share one `SOCK_SEQPACKET` socket to the core. A packet is a `Header`, and for some
//! requests a text and descriptors. A request that wants a reply brings a socket for it as its first descriptor.

use bytemuck::checked::try_pod_read_unaligned;
use bytemuck::{CheckedBitPattern, Contiguous, NoUninit, Pod, Zeroable};

use crate::gate::GatedCall;
use crate::handover::{ForwardedSignal, Obstacle};
use crate::procfs::{AddressFile, ProcFile};

/// The longest text that follows a request or a reply.
pub const MAX_TEXT: usize = 4096;

/// Defines `Request`, with the code that lays each one's fields end to end and reads them back.
macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident $({ $($field:ident: $type:ty),* })?,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Request { $($(#[$doc])* $name $({ $($field: $type),* })?,)* }

        #[derive(Clone, Copy, Contiguous)]
        #[repr(u32)]
        enum Kind { $($name,)* }

        $($(const _: () = assert!(size_of::<($($type,)*)>() <= size_of::<Fields>());)?)*

        impl Request {
            pub(crate) const COUNT: u32 = Kind::MAX_VALUE + 1;

            /// `log` is that of the thread that asks.
            pub fn encode(self, log: u32) -> Header {
                let mut fields = Fields::default();
                let mut room = fields.as_flattened_mut().iter_mut();
                let kind = match self {
                    $(Self::$name $({ $($field),* })? => {
                        $($(bytemuck::bytes_of(&$field).iter().zip(&mut room).for_each(|(from, to)| *to = *from);)*)?
                        Kind::$name
                    })*
                };
                Header { kind: kind as u32, log, fields }
            }

            /// `None` for what no shim sends.
            pub fn decode(header: &Header) -> Option<Self> {
                let mut rest = header.fields.as_flattened();
                Some(match Kind::from_integer(header.kind)? {
                    $(Kind::$name => Self::$name $({
                        $($field: try_pod_read_unaligned(rest.split_off(..size_of::<$type>())?).ok()?),*
                    })?,)*
                })
            }
        }
    };
}

requests! {
    /// A new program has started, with the shim of this `BUILD`. Reply: the log's id, `Settings` as the text, and the
    /// descriptors of the variant's page and of the log.
    Hello { build: u64 },
    /// The leader wants a log for a child. Reply: its id and descriptors, and a secret as the text. The reply's socket
    /// stays open until the child has sent `ProcessStarted`, or never will.
    OpenLog { is_thread: bool },
    /// As `OpenLog`, for a follower.
    JoinLog { id: u32 },
    /// The sender is the process of this log. The reply comes once it cannot outlive the core.
    ProcessStarted { secret: u64 },
/// The parallel thread of this log has made its last call.
    ThreadExited,
    /// May the leader exec the attached file? Reply: an `Inspection`, and for a program its file and the shim's.
    /// `ignores_preload` says that the sender's ids or environment keep a loader from starting the shim.
    InspectExec { ignores_preload: bool, is_root: bool },
    /// The thread `tid` is about to exec a program that is `Inspection::Injected`. The reply comes once the core traces it.
    Inject { tid: u32, descriptors: ShimDescriptors },
    /// That exec has failed. The reply comes once the core has let go.
    CancelInjection,
    /// A follower wants the program that its leader ran, and the shim. Reply: as for `Inspection::Program`.
    GetProgram { through_loader: bool },
    /// The leader has mapped this file, which is attached unless the process had it mapped. With `is_written` the run
    /// may store into it. Reply: `IS_COPIED` and `IS_WRITTEN`.
    MapFile { file: FileId, is_written: bool },
    /// The leader is about to use this range of a mapped file, so every copy must have it. Reply: where the core has
    /// stopped, as the text.
    PushRange { file: FileId, start: u64, end: u64 },
    /// The leader wants the `file_version` of a mapped file.
    FileVersion { file: FileId },
    /// A follower is about to map this file. Reply: a descriptor, and `IS_COPIED` if it is a copy, or `IS_NEW` if that
    /// has just been made.
    OpenMapped { file: FileId, purpose: Purpose },
    /// A follower wants this range in its copy. Unless it `is_lazy`, the range must stay. Reply: as for `PushRange`,
    /// or `ENXIO` past the end of the file.
    FetchRange { file: FileId, start: u64, end: u64, is_lazy: bool },
    /// A follower wants to change this range of its copy. Reply: a `Presence`, and a descriptor.
    ChangeCopy { file: FileId, start: u64, end: u64 },
    /// What a follower has fetched of this file is out of date.
    DropFetched { file: FileId },
    /// The process has no mapping of this file any more.
    UnmapFile { file: FileId },
    /// The leader has mapped the attached file, or else a System V segment, shared and writable.
    MappedShared,
    /// A variant that is about to exec wants its own `/proc/PID/fd`, which it cannot reach from its root.
    OpenFdDirectory,
    /// Does the attached file lead to a variant's memory or addresses? `pid` is the leader's, as it sees it. Reply: 1
    /// if so, with its `ProcFile` as the text, and a masked copy. Refused if no copy can stand for it.
    ExamineFile { pid: u32 },
    /// As `ExamineFile`, for a file that the core is to open again.
    RefreshFile { file: ProcFile },
    /// A variant wants a file of its own `/proc/PID`, which it cannot open.
    OpenProcFile { kind: AddressFile },
    /// The leader wants the `Target` of the attached file as the reply's text. `streams` has bit 1 if that is its
    /// standard output, bit 2 if its standard error, and bit 4 if the sender is a loader that lists libraries. The text is
    /// the name of the Unix socket that the call sends to.
    TargetOf { streams: u8 },
    /// An address has been masked in the attached file, or has passed through it, for the first time.
    Relaxed { is_masked: bool },
    /// The attached pipe or socket, or its bytes, may get to a process outside the run or have come from one. If it
    /// `is_opened` by a path, that holds only if the sender has no other descriptor for it.
    ChannelLeaves { is_opened: bool },
    /// The leader wants, as the reply's text, the next bytes of the attached channel after the first `skipped`.
    Peek { skipped: u32 },
    /// The leader wants the path of the attached file, from its own root.
    PathOf,
    /// A follower can read more than its leader, whose `chroot`, namespace or sandbox it could not repeat.
    Unconfined,
    /// A variant wants its own `/proc/self/mem`, to redirect a sealed vDSO.
    OpenMem,
    /// A follower makes this gated call, so its leader may make it once.
    Approve { call: GatedCall },
    /// The follower has learnt that the leader gave the call up.
    WithdrawApproval { call: GatedCall },
    /// An instruction of a follower's has faulted.
    Faulted { signal: u32 },
    /// A follower that may lead has its program where it will stay, and needs no more execs to move it.
    CodePlaced,
    /// The kernel has put some of a variant's code outside its range of addresses.
    CodeMisplaced,
    /// The leader makes memory executable that has the same address in every variant.
    SharedCode,
    /// There is something new in a page that the core waits on.
    Doorbell,
    /// A follower has left a `Mismatch` in its cursor, or has found the log corrupt.
    Diverged { is_corrupt: bool },
    /// The call at this line of the table was refused. `argument` is its number or command.
    Refused { line: u32, argument: u32 },
    /// All of the leader's threads are paused. The reply comes if the core has a successor for it.
    Resign,
    /// The leader cannot hand its role over.
    DeclineHandover { obstacle: Obstacle },
    /// A variant has reached the end of the old log. Reply: its new number, the `PidAlias` as the text, and the new
    /// log's descriptors. The old leader first gets a socket, whose other end is that of the successor's reply.
    Rejoin,
    /// The successor has all that the old leader had.
    HandoverDone,
    /// The process whose id the program knows is no leader now, and has got a signal.
    ForwardSignal { signal: ForwardedSignal },
    /// The text is a warning.
    Warning,
    /// The shim cannot go on, and the text says why.
    Failure,
    /// The core is to send so much of the log page's `pending_send` on the attached socket, which is full. Reply: as
    /// for `RetrySend`.
    FinishSend { length: u32 },
    /// The core is to try its pending send on the attached socket now. Reply: 1 if some is left.
    RetrySend { then: AfterSend },
}

type Fields = [[u8; 8]; 5];

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    kind: u32,
    pub log: u32,
    fields: Fields,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Reply {
    /// 0, or the error that the program's call fails with.
    pub error: u32,
    pub value: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u32)]
pub enum Inspection {
    /// The reply's text, unless it is empty, is how to start the program: words, each ended by a NUL, of which the last
    /// is the program's path and goes after `argv[0]`.
    Program,
    /// A program into which the core injects the shim. The second descriptor is the image that it will have mapped.
    Injected,
    /// The reply's text is the interpreter, to be inspected in turn, and after a NUL its argument, if it has one.
    Script,
}

/// Tells a mapped file or System V segment from every other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct FileId(pub [u64; 2]);

impl FileId {
    pub const fn is_segment(self) -> bool {
        self.0[0] == u64::MAX
    }

    pub const fn inode(self) -> u64 {
        self.0[1]
    }
}

/// Some follower maps a copy of the file.
pub const IS_COPIED: u32 = 1;
/// Some process of the run may store into the file, so every follower maps a copy.
pub const IS_WRITTEN: u32 = 2;
pub const IS_NEW: u32 = 4;

/// Changes when a file is written, from its `ctime` and size.
pub const fn file_version(seconds: i64, nanoseconds: u32, size: u64) -> u32 {
    ((((seconds as u64) << 30 | nanoseconds as u64) ^ size.rotate_left(40)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32)
        as u32
}

/// Why a follower opens a file that its leader has mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum Purpose {
    /// For a mapping that only reads it. The file itself will do.
    Read,
    Copy,
    /// A System V segment, of which the core knows nothing before.
    Segment,
    /// For its dynamic loader, which needs a position of its own.
    Load,
}

/// How much of a range a copy has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u32)]
pub enum Presence {
    None,
    Part,
    All,
}

/// What the program has done to a socket on which the core is still sending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum AfterSend {
    Nothing,
    Shutdown,
    Close,
}

/// The numbers of the descriptors that a process keeps across an exec for an injected shim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ShimDescriptors {
    pub monitor_socket: i32,
    pub image: i32,
    /// -1 in a variant's first process.
    pub state: i32,
}
