//! The format of the log. A record is an `Enter` or `Leave` frame, the frames of its arguments, and an `End`.
//!
//! A frame is a little-endian head word and a payload, padded to a word. Long data takes many frames, so that
//! a payload of any size streams through a small log.

use core::fmt;

/// The most that one frame carries.
pub const MAX_PAYLOAD: usize = 32 * 1024;
pub const HEAD_SIZE: usize = 8;
/// How much of the data a `Digest` frame keeps, to show the call to a person.
pub const DIGEST_START: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Tag {
    End,
    /// `index` is the call, `offset` the thread, and the payload a word for each argument.
    Enter,
    /// As `Enter`, with the result for a payload.
    Leave,
    /// Data at byte `offset` of the argument, or of its message `index`.
    Bytes,
    /// Structs from element `offset` on, field by field.
    Fields,
    /// The lengths of an iovec's segments, from segment `offset` on.
    Lengths,
    /// Piece `index` of string `offset` of a list.
    Text,
    /// The socket address of message `index`.
    Address,
    /// The level, type and data of one control message.
    Control,
    /// The argument cannot be read beyond what came before.
    Fault,
    /// Something more that the leader tells its followers about this call; `index` says what.
    Note,
    /// A signal to deliver as the call returns.
    Signal,
    /// What a peer writes for a long `Bytes` frame of an `Enter` record: its start, its keyed hash, and zeros.
    Digest,
    Invalid,
}

/// Bits 0-3: tag; 4-6: argument; 7-16: index; 17-32: payload length; 33-63: offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Head(pub u64);

const LENGTH_SHIFT: u32 = 17;

impl Head {
    pub const END: Self = Self::new(Tag::End, 0, 0, 0);

    #[inline]
    pub const fn new(tag: Tag, argument: usize, index: usize, offset: usize) -> Self {
        Self(tag as u64 | (argument as u64 & 7) << 4 | (index as u64 & 0x3ff) << 7 | (offset as u64) << 33)
    }

    #[inline]
    pub const fn with_length(self, length: usize) -> Self {
        Self(self.0 & !(0xffff << LENGTH_SHIFT) | (length as u64 & 0xffff) << LENGTH_SHIFT)
    }

    pub const fn with_tag(self, tag: Tag) -> Self {
        Self(self.0 & !15 | tag as u64)
    }

    #[inline]
    pub const fn tag(self) -> Tag {
        use Tag::*;
        const TAGS: [Tag; 16] = [
            End, Enter, Leave, Bytes, Fields, Lengths, Text, Address, Control, Fault, Note, Signal, Digest, Invalid,
            Invalid, Invalid,
        ];
        TAGS[(self.0 & 15) as usize]
    }

    pub const fn argument(self) -> usize {
        (self.0 >> 4 & 7) as usize
    }

    pub const fn index(self) -> usize {
        (self.0 >> 7 & 0x3ff) as usize
    }

    pub const fn length(self) -> usize {
        (self.0 >> LENGTH_SHIFT & 0xffff) as usize
    }

    pub const fn offset(self) -> usize {
        (self.0 >> 33) as usize
    }

    /// The room that the whole frame takes.
    pub const fn size(self) -> usize {
        HEAD_SIZE + self.length().next_multiple_of(8)
    }
}

impl fmt::Debug for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tag, argument, index, offset) = (self.tag(), self.argument(), self.index(), self.offset());
        write!(f, "{tag:?}(argument {argument}, index {index}, offset {offset}, {} bytes)", self.length())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub head: Head,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    pub const END: Self = Self { head: Head::END, payload: &[] };

    /// `payload` is at most `MAX_PAYLOAD` long.
    #[inline]
    pub const fn new(head: Head, payload: &'a [u8]) -> Self {
        Self { head: head.with_length(payload.len()), payload }
    }

    /// The frame that `bytes` starts with, if all of it is there.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (head, rest) = bytes.split_first_chunk()?;
        let head = Head(u64::from_le_bytes(*head));
        (bytes.len() >= head.size()).then_some(Self { head, payload: rest.get(..head.length())? })
    }

    /// Writes the frame at the start of `room`, if it fits. The padding is left as it was.
    #[inline]
    pub fn write(&self, room: &mut [u8]) -> Option<()> {
        let (head, rest) = room.get_mut(..self.head.size())?.split_first_chunk_mut()?;
        *head = self.head.0.to_le_bytes();
        rest.get_mut(..self.payload.len())?.copy_from_slice(self.payload);
        Some(())
    }

    #[inline]
    pub fn word(&self, index: usize) -> Option<u64> {
        self.payload.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
    }
}

/// The whole frames at the start of `bytes`.
pub fn frames(mut bytes: &[u8]) -> impl Iterator<Item = Frame<'_>> + Clone {
    core::iter::from_fn(move || {
        let frame = Frame::parse(bytes)?;
        bytes = &bytes[frame.head.size()..];
        Some(frame)
    })
}

/// Takes the frames of a record: to log them, to compare them, or to replay them.
pub trait Sink {
    fn frame(&mut self, frame: Frame<'_>);

    /// Splits `data`, which starts at `head`'s offset, into frames.
    #[inline]
    fn data(&mut self, head: Head, data: &[u8]) {
        for (count, piece) in data.chunks(MAX_PAYLOAD).enumerate() {
            let offset = head.offset() + count * MAX_PAYLOAD;
            self.frame(Frame::new(Head::new(head.tag(), head.argument(), head.index(), offset), piece));
        }
    }

    #[inline]
    fn words(&mut self, head: Head, words: &[u64]) {
        const { assert!(cfg!(target_endian = "little")) };
        self.frame(Frame::new(head, bytemuck::cast_slice(words)));
    }
}

impl<F: FnMut(Frame<'_>)> Sink for F {
    #[inline]
    fn frame(&mut self, frame: Frame<'_>) {
        self(frame);
    }
}

/// The start of a record, with each frame cut short: enough to show the call to a person.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Brief<const WORDS: usize>(
    /// The number of bytes used, then the frames.
    [u64; WORDS],
);

impl<const WORDS: usize> Brief<WORDS> {
    pub const EMPTY: Self = Self([0; WORDS]);

    #[inline]
    pub fn clear(&mut self) {
        self.0[0] = 0;
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0[1..]).get(..self.0[0] as usize).unwrap_or_default()
    }

    /// Adds at most `limit` bytes of `frame`, unless it continues earlier data. Where data is cut, the offset
    /// becomes 1.
    #[inline]
    pub fn push(&mut self, frame: Frame<'_>, limit: usize) {
        let head = frame.head;
        self.copy(match head.tag() {
            Tag::Bytes | Tag::Digest | Tag::Fields | Tag::Lengths if head.offset() != 0 => return,
            Tag::End => return,
            Tag::Digest => {
                let start = frame.payload.get(..DIGEST_START.min(limit)).unwrap_or_default();
                Frame::new(Head::new(Tag::Bytes, head.argument(), head.index(), 1), start)
            }
            _ if frame.payload.len() <= limit => frame,
            Tag::Bytes => Frame::new(Head::new(Tag::Bytes, head.argument(), head.index(), 1), &frame.payload[..limit]),
            _ => Frame::new(head, &frame.payload[..limit]),
        });
    }

    /// Adds `frame` as it is, if it fits.
    #[inline]
    pub fn copy(&mut self, frame: Frame<'_>) {
        let used = self.0[0] as usize;
        if bytemuck::cast_slice_mut(&mut self.0[1..]).get_mut(used..).and_then(|room| frame.write(room)).is_some() {
            self.0[0] += frame.head.size() as u64;
        }
    }
}
