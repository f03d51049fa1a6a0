//! One line of the table, and the macro in which lines are written.

use super::kinds::Kind;
use crate::arch::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Changes the world or the process's powers: waits for agreement under every policy.
    Critical,
    /// Lets bytes out, or does anything else that another process can see.
    Output,
    /// Known to have no outward effect, beyond consuming input.
    Input,
    /// Touches only the variant itself, which runs it unchecked.
    Local,
    /// Compared, and then failed without reaching the kernel.
    Refused,
}

impl Class {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Output => "output",
            Self::Input => "input",
            Self::Local => "local",
            Self::Refused => "refused",
        }
    }
}

/// The part of the shim that a call needs beyond comparison and replication.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    Regular,
    /// Fails with `ENOSYS` and no warning, as on an older kernel, so that libc takes its other way.
    Absent,
    Open,
    OpenAsDescribed,
    /// Acts on a range of the variant's memory, which must not be the shim's.
    OnRange,
    Seccomp,
    SeccompMode,
    Landlock,
    /// Changes an open file's flags, position or time-outs. That is input while no other process can have the file.
    OpenFileState,
    FileLock,
    PassDescriptors,
    ReceiveMany,
    Discard,
    SourceFilter,
    GroupFilter,
    SignatureKey,
    PacketMembership,
    NameOption,
    /// An `ioctl` whose struct holds pointers, or fields that choose the line. The line's further arguments are those
    /// fields, by the ends of their names.
    Unpack,
    /// As `Unpack`, and the command behind the struct's pointer chooses the line.
    Ethtool,
    /// As `Unpack`, and the socket's family chooses the line.
    ByFamily,
    /// Carried out as other checked calls. The kernel never gets the call itself.
    Emulated,
    AdjustClock,
    Mount,
    Close,
    CloseRange,
    Duplicate,
    DuplicateOnto,
    MakePair,
    Read,
    WriteFile,
    Truncate,
    AllSemaphores,
    SetTimes,
    AttributeAt,
    UnshareFiles,
    TakeTerminal,
    ListDirectory,
    ChangeDirectory,
    ChangeRoot,
    EpollControl,
    EpollWait,
    Clock,
    Limit,
    Map,
    Unmap,
    Remap,
    Protect,
    Break,
    AttachSegment,
    DetachSegment,
    Clone,
    Exec,
    ExitThread,
    ExitProcess,
    ParentId,
    Yield,
    Futex,
    TidAddress,
    RobustList,
    ArchControl,
    Personality,
    Capabilities,
    SignalAction,
    SignalMask,
    SignalReturn,
    SignalStack,
    SignalWait,
    SignalsPending,
    OpenFlags,
    SignalQueue,
    SignalDescriptor,
    SignalEvent,
    DeleteTimer,
    SelectWithMask,
}

#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub name: &'static str,
    /// Equal kinds are stored once, which keeps the table that each exec relocates small.
    kind: &'static Kind,
}

impl Argument {
    pub const fn new(name: &'static str, kind: &'static Kind) -> Self {
        Self { name, kind }
    }

    #[inline]
    pub const fn kind(&self) -> Kind {
        *self.kind
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub name: &'static str,
    pub number: Number,
    pub arguments: &'static [Argument],
    pub class: Class,
    pub handler: Handler,
    pub blocks: bool,
    pub returns_descriptor: bool,
    pub may_find_nothing: bool,
    pub is_gated: bool,
    pub is_repeated: bool,
    /// For a refused call: why, and its canonical error.
    pub refusal: Option<(&'static str, i64)>,
    /// Bit sets of the arguments, so that the call path skips those that it has no work for.
    pub pointers: u8,
    pub written: u8,
    pub descriptors: u8,
    pub overwriting: u8,
    pub masks: u8,
    pub selectors: u8,
    /// Pointers, and addresses that the table does not follow.
    pub addresses: u8,
    /// Pointers to further pointers, through which the call writes.
    pub indirect: u8,
}

impl Spec {
    pub const fn new(name: &'static str, number: Number, arguments: &'static [Argument], class: Class) -> Self {
        let mut spec = Self {
            name,
            number,
            arguments,
            class,
            handler: Handler::Regular,
            blocks: false,
            returns_descriptor: false,
            may_find_nothing: false,
            is_gated: false,
            is_repeated: false,
            refusal: None,
            pointers: 0,
            written: 0,
            descriptors: 0,
            overwriting: 0,
            masks: 0,
            selectors: 0,
            addresses: 0,
            indirect: 0,
        };
        let mut position = 0;
        while position < arguments.len() {
            let kind = arguments[position].kind;
            spec.pointers |= (kind.is_pointer() as u8) << position;
            spec.written |= (kind.is_written() as u8) << position;
            spec.descriptors |= (matches!(kind, Kind::Fd) as u8) << position;
            spec.overwriting |= (kind.overwrites_capacity() as u8) << position;
            spec.masks |= (matches!(kind, Kind::Mask) as u8) << position;
            let selects = matches!(kind, Kind::Is(_) | Kind::Operation(_) | Kind::Has(..) | Kind::Null);
            spec.selectors |= (selects as u8) << position;
            spec.addresses |= ((kind.is_pointer() || matches!(kind, Kind::Any)) as u8) << position;
            spec.indirect |=
                (matches!(kind, Kind::Scatter(_) | Kind::Receive(_) | Kind::OutThrough(_)) as u8) << position;
            position += 1;
        }
        spec
    }

    /// The call may sleep, and lets other threads run meanwhile.
    pub const fn blocks(self) -> Self {
        Self { blocks: true, ..self }
    }

    /// The result is a new descriptor.
    pub const fn opens(self) -> Self {
        Self { returns_descriptor: true, ..self }
    }

    /// The call writes nothing when it returns 0.
    pub const fn may_find_nothing(self) -> Self {
        Self { may_find_nothing: true, ..self }
    }

    /// The kernel itself holds the call until the core has every follower's consent.
    pub const fn gated(self) -> Self {
        Self { is_gated: true, ..self }
    }

    /// The call confines the process, guards its secrets or sets its priority. Followers make it too, for themselves.
    pub const fn repeated(self) -> Self {
        Self { is_repeated: true, ..self }
    }

    pub const fn by(self, handler: Handler) -> Self {
        Self { handler, ..self }
    }

    pub const fn because(self, reason: &'static str) -> Self {
        self.with(crate::generated::constants::ENOSYS, reason)
    }

    pub const fn with(self, error: crate::arch::Constant, reason: &'static str) -> Self {
        Self { refusal: Some((reason, error.canonical())), ..self }
    }
}

/// The positions in a bit set of arguments.
#[inline]
pub fn positions(mut set: u8) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let position = set.trailing_zeros() as usize;
        set &= set.wrapping_sub(1);
        (position < 6).then_some(position)
    })
}

/// Defines `CALLS` from lines of `name(argument: Kind, ...) => Class, trait, ...;`.
///
/// A kind may name another argument. Lines of one name follow each other, and the first whose choosing arguments
/// fit is taken; the last must fit anything.
macro_rules! calls {
    ($($name:ident($($argument:ident: $kind:expr),*) => $class:ident $(, $trait:ident $(($($value:expr),*))?)*;)*) => {
        #[allow(non_upper_case_globals, non_camel_case_types, dead_code, unused_imports)]
        pub const CALLS: &[super::Spec] = {
            use super::exchanges::{Length, answered, given};
            use super::kinds::{Count::*, Kind::*, *};
            use super::{Argument, Class, Handler::*, Spec};
            use crate::generated::{constants::*, numbers, structs::*};
            &[$({
                enum Order { $($argument),* }
                $(const $argument: Position = Order::$argument as Position;)*
                const ARGUMENTS: &[Argument] = &[$(Argument::new(stringify!($argument), &const { $kind })),*];
                Spec::new(stringify!($name), numbers::$name, ARGUMENTS, Class::$class)$(.$trait($($($value),*)?))*
            }),*]
        };
    };
}
pub(super) use calls;
