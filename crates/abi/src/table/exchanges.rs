//! Structs that a call reads in part and answers in place, and the lists that follow some of them.

use super::element::Element;
use crate::arch::{Arch, Constant, Field, Struct};
use crate::memory::read_field;

/// No list gets more room than this. A call that needs more fails with `EFAULT`.
pub const LONGEST_LIST: usize = 64 << 20;

/// The kernel gets a copy that holds only the fields of `head`, is zero elsewhere, and ends in a fault. So it sees
/// nothing that was not compared, and cannot write beyond the room. The layout is the same on every architecture.
#[derive(Clone, Copy, Debug)]
pub struct Exchange {
    pub head: &'static Struct,
    /// Whether a call that succeeds writes the head.
    pub is_answered: bool,
    /// A canonical error with which it does so too, or 0.
    pub answered_error: i64,
    /// The bytes after the head, as the head says before the call.
    pub room: Length,
    /// What the call reads there.
    pub listed: Option<Element>,
    /// How many of them it has written, as the head says afterwards.
    pub filled: Length,
}

#[derive(Clone, Copy, Debug)]
pub enum Length {
    Bytes(usize),
    /// This many bytes for each that the field counts.
    Each(&'static Field, usize),
    EachBit(&'static Field, usize),
    /// 32 bits for each that the first field counts, and then the bytes that the second counts.
    WordsAndBytes(&'static Field, &'static Field),
    /// Text, of which the call does not say how much it has written.
    Overwritten,
}

impl Length {
    pub fn of(self, head: &[u8]) -> usize {
        let value = |field| read_field(Arch::CANONICAL, field, head);
        let count = |field| (value(field) as i64).clamp(0, LONGEST_LIST as i64) as usize;
        let length = match self {
            Self::Bytes(length) => length,
            Self::Each(field, size) => count(field).saturating_mul(size),
            Self::EachBit(field, size) => value(field).count_ones() as usize * size,
            Self::WordsAndBytes(words, bytes) => 4 * count(words) + count(bytes),
            Self::Overwritten => LONGEST_LIST,
        };
        length.min(LONGEST_LIST)
    }
}

/// A struct that is only read.
pub const fn given(head: &'static Struct) -> Exchange {
    let nothing = Length::Bytes(0);
    Exchange { head, is_answered: false, answered_error: 0, room: nothing, listed: None, filled: nothing }
}

pub const fn answered(head: &'static Struct) -> Exchange {
    Exchange { is_answered: true, ..given(head) }
}

impl Exchange {
    const fn count(self, field: &str, size: usize) -> Length {
        Length::Each(self.head.field(field), size)
    }

    /// The call reads a list, which `field` counts.
    pub const fn reading(self, field: &str, size: usize) -> Self {
        Self { room: self.count(field, size), listed: Some(Element::Plain(size)), ..self }
    }

    /// The call fills a list. `field` counts its room before, and its entries afterwards.
    pub const fn filling(self, field: &str, size: usize) -> Self {
        self.with_list(self.count(field, size), self.count(field, size))
    }

    /// As `filling`, where the only field of `answer` counts the entries.
    pub const fn filling_as(self, field: &str, size: usize, answer: &'static Struct) -> Self {
        self.with_list(self.count(field, size), Length::Each(&answer.fields[0], size))
    }

    /// The call reads the fields of each `entry`, and answers it.
    pub const fn updating(self, field: &str, entry: &'static Struct) -> Self {
        Self { listed: Some(Element::Fields(entry)), ..self.filling(field, entry.size(Arch::CANONICAL)) }
    }

    pub const fn with_list(self, room: Length, filled: Length) -> Self {
        Self { room, filled, ..self }
    }

    /// The head is the start of a struct of `size` bytes, whose rest the kernel copies without using it.
    pub const fn start_of(self, size: usize) -> Self {
        Self { room: Length::Bytes(size - self.size()), ..self }
    }

    pub const fn also_with(self, error: Constant) -> Self {
        Self { answered_error: error.canonical(), ..self }
    }

    /// Of the head.
    pub const fn size(&self) -> usize {
        self.head.size(Arch::CANONICAL)
    }
}
