//! The words in which the table says what an argument is.

pub use super::element::Element;
use super::exchanges::Exchange;
use crate::arch::{Constant, Names, Struct};

/// The position of another argument of the same call.
pub type Position = usize;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Int,
    Uint,
    Long,
    Size,
    /// 64 bits on every architecture.
    Offset,
    Fd,
    Mode,
    /// An `int` of flags that have the same values everywhere.
    Bits,
    Flags(&'static Names),
    Named(&'static Names),
    /// An address that the call does not read, or a register that it ignores. Never compared.
    Any,

    /// Chooses this line if the argument is one of these.
    Is(&'static [Constant]),
    /// As `Is`, for a futex operation, whose flags do not choose.
    Operation(&'static [Constant]),
    /// Chooses this line if any of the flags is set.
    Has(&'static Names, &'static [Constant]),
    /// Chooses this line if the pointer is null.
    Null,

    /// A string, of which the kernel reads at most this much.
    Text(usize),
    /// A list of strings, such as `argv`.
    Texts,
    In(Shape),
    /// Written if the call succeeds.
    Out(Shape),
    /// Read as the first and written as the second, whether the call succeeds or not. If the second is `Pointed`,
    /// the call writes back what it has read, and more than that only if it succeeds.
    Update(Shape, Shape),
    /// Written if the call is interrupted.
    Remainder(Shape),
    /// A signal mask that holds while the call waits.
    Mask,
    /// An iovec array that is read, with the position of its length.
    Gather(Position),
    /// An iovec array that is filled.
    Scatter(Position),
    /// A socket address, with the position of its length.
    Address(Position),
    /// One `msghdr` that is sent, or an `mmsghdr` array with the position of its length.
    Send(Option<Position>),
    Receive(Option<Position>),
    /// A struct of a pointer and a count, and the size of the elements that are read through it.
    InThrough(&'static Struct, usize),
    /// A struct of a pointer and a count of bytes, both filled.
    OutThrough(&'static Struct),
    /// A struct that may be answered in place, and may have a list after it.
    InPlace(&'static Exchange),
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub element: Element,
    pub count: Count,
}

#[derive(Clone, Copy, Debug)]
pub enum Count {
    Fixed(usize),
    /// What the argument at this position says.
    Given(Position),
    /// What the call returns, up to what the argument at this position says.
    Returned(Position),
    /// What the `int` behind the argument at this position says, before and after the call.
    Pointed(Position),
    /// As `Given` and `Returned`, and the `long` that a System V message starts with.
    AfterWord(Position),
    ReturnedAfterWord(Position),
    /// Bytes enough for as many bits as the argument says.
    BitsFor(Position),
    /// Bytes enough for one bit less than the argument says, in units of 64 bits, as a mask of NUMA nodes has.
    NodesFor(Position),
    /// What the first 32 bits behind the argument at this position say. If they are 0, this many.
    Stated(Position, usize),
    /// What the call writes into the first 32 bits, up to what the argument at this position says.
    StatedUpTo(Position),
    /// One for each page of the length at this position.
    PagesOf(Position),
    /// The size that the `ioctl` request at this position has in its number.
    Encoded(Position),
}

pub const PATH_MAX: usize = 4096;

#[allow(non_upper_case_globals)]
pub const Path: Kind = Kind::Text(PATH_MAX);
pub const NOTHING: Shape = plain(0);
pub const INT: Shape = plain(4);
pub const INT64: Shape = plain(8);
pub const SIGNAL_SET: Shape = plain(8);
pub const SIGINFO: Shape = plain(128);

pub const fn plain(size: usize) -> Shape {
    bytes(Count::Fixed(size))
}

pub const fn bytes(count: Count) -> Shape {
    each(1, count)
}

pub const fn each(size: usize, count: Count) -> Shape {
    Shape { element: Element::Plain(size), count }
}

pub const fn one(layout: &'static Struct) -> Shape {
    array(layout, Count::Fixed(1))
}

pub const fn array(layout: &'static Struct, count: Count) -> Shape {
    Shape { element: Element::Fields(layout), count }
}

#[allow(non_snake_case)]
pub const fn InOut(shape: Shape) -> Kind {
    Kind::Update(shape, shape)
}

impl Kind {
    /// Whether the call follows the argument into the program's memory.
    pub const fn is_pointer(&self) -> bool {
        use Kind::*;
        !matches!(
            self,
            Int | Uint
                | Long
                | Size
                | Offset
                | Fd
                | Mode
                | Bits
                | Flags(_)
                | Named(_)
                | Any
                | Is(_)
                | Operation(_)
                | Has(..)
                | Null
        )
    }

    pub const fn is_written(&self) -> bool {
        use Kind::*;
        matches!(self, Out(_) | Update(..) | Remainder(_) | Scatter(_) | Send(Some(_)) | Receive(_) | OutThrough(_))
            || matches!(self, InPlace(exchange) if exchange.is_answered)
    }

    /// Whether the call overwrites the only record of how much room it was given. Such a call is always staged.
    pub const fn overwrites_capacity(&self) -> bool {
        self.length_behind().is_some() || matches!(self, Kind::Receive(_) | Kind::InPlace(_))
    }

    /// The position of the pointer through which the call takes this buffer's room, and reports its length.
    pub const fn length_behind(&self) -> Option<Position> {
        match self {
            Kind::Out(Shape { count: Count::Pointed(at), .. })
            | Kind::Update(_, Shape { count: Count::Pointed(at), .. }) => Some(*at),
            _ => None,
        }
    }
}
