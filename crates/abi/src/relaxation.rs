//! The terms in which shims and cores settle a write whose bytes differ between variants only in addresses.

use bytemuck::{Contiguous, Pod, Zeroable};

use crate::record::Head;

/// Where a descriptor leads. The first that fits holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Destination {
    /// Any socket but a Unix one.
    Network,
    /// A pipe or socket pair that was made in the run, and of which no end has left it.
    Run,
    /// Standard error, a terminal, a file that is open to append, or the socket of syslog or the journal.
    Log,
    /// Any other regular file.
    File,
    Other,
}

/// What the core has found out about an open file, and what the options allow for writes to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Target {
    /// A `Destination`.
    pub destination: u8,
    pub is_masked: u8,
    pub is_unchecked: u8,
    /// Each write is one message, and so must not be divided.
    pub has_messages: u8,
    /// For `Run`: a number that both ends have.
    pub channel: u32,
    /// For a stream of `Run`: the kernel takes a write of this size whole or not at all. Otherwise 0.
    pub atomic_size: u32,
}

impl Target {
    pub fn is_run(&self) -> bool {
        self.destination == Destination::Run as u8
    }

    /// Whether writes may differ in addresses.
    pub fn takes_addresses(&self) -> bool {
        self.is_run() || self.is_masked != 0
    }
}

/// How followers are to check the bytes of a write. The leader says so in the head of the `Enter` frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum DataCheck {
    Exact,
    /// The leader waits, and opens a dispute if a follower reads the record without agreeing.
    Disputable,
    /// The last write ended inside an address, so there is a dispute even if these bytes are equal.
    Disputed,
    /// The record holds no bytes.
    Unchecked,
}

impl DataCheck {
    #[inline]
    pub fn of(enter: Head) -> Self {
        Self::from_integer(enter.argument() as u8).unwrap_or(Self::Exact)
    }

    /// `enter` has none yet.
    #[inline]
    pub fn mark(self, enter: Head) -> Head {
        Head(enter.0 | Head::new(crate::record::Tag::End, self as usize, 0, 0).0)
    }

    #[inline]
    pub fn may_be_disputed(self) -> bool {
        matches!(self, Self::Disputable | Self::Disputed)
    }
}

/// How an address is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Form {
    Hexadecimal,
    Decimal,
    /// Eight bytes, as in memory.
    Word,
}

/// The bytes of one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    pub start: u32,
    pub length: u16,
    /// A `Form`.
    pub form: u8,
    /// The write ends before the address does, so the next write must show that it is one.
    pub is_unfinished: u8,
}

impl Span {
    pub fn range(&self) -> core::ops::Range<usize> {
        self.start as usize..(self.start as usize).saturating_add(self.length.into())
    }

    pub fn form(&self) -> Option<Form> {
        Form::from_integer(self.form)
    }
}
