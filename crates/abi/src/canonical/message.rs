//! `msghdr`: a message's address, data and control messages, in both directions.

use super::buffers::{self, MAX_ADDRESS};
use super::fields::{ReplayError, store};
use super::{MAX_SEGMENTS, MAX_TRANSFER, Segments, capacity};
use crate::arch::{Arch, Field};
use crate::generated::constants::{IP_PKTINFO, MSG_EOR, SOL_IP};
use crate::generated::structs::{CMSGHDR, MMSGHDR, MSGHDR};
use crate::memory::{Fault, Memory, read_field};
use crate::record::{Frame, Head, MAX_PAYLOAD, Sink, Tag};
use crate::table::Call;
use crate::table::kinds::{Count, Position};

pub(super) const NAME: &Field = MSGHDR.field("msg_name");
const NAME_LENGTH: &Field = MSGHDR.field("msg_namelen");
pub(super) const SEGMENTS: &Field = MSGHDR.field("msg_iov");
const SEGMENT_COUNT: &Field = MSGHDR.field("msg_iovlen");
pub(super) const CONTROL: &Field = MSGHDR.field("msg_control");
const CONTROL_LENGTH: &Field = MSGHDR.field("msg_controllen");
const FLAGS: &Field = MSGHDR.field("msg_flags");
pub(super) const TRANSFERRED: &Field = MMSGHDR.field("msg_len");
const ITEM_LENGTH: &Field = CMSGHDR.field("cmsg_len");
/// The level, the type and the data follow each other from here on every architecture.
const ITEM_BODY: &Field = CMSGHDR.field("cmsg_level");

/// The index and address of each message of an argument.
pub(super) fn each<M: Memory>(
    memory: &M,
    call: &Call,
    position: usize,
    count: Option<Position>,
) -> impl ExactSizeIterator<Item = (usize, u64)> + use<M> {
    let count = count.map_or(1, |at| capacity(memory, call, Count::Given(at)).min(MAX_SEGMENTS));
    let first = call.arguments[position];
    (0..count).map(move |index| (index, first.wrapping_add((index * MMSGHDR.size(M::ARCH)) as u64)))
}

/// The level, type and data of each control message, up to one whose length does not fit.
fn control_items<M: Memory>(mut rest: &[u8]) -> impl Iterator<Item = Result<&[u8], Fault>> {
    core::iter::from_fn(move || {
        let length = read_field(M::ARCH, ITEM_LENGTH, rest.get(..CMSGHDR.size(M::ARCH))?) as usize;
        let item = rest.get(..length).filter(|item| item.len() >= CMSGHDR.size(M::ARCH));
        rest = item.and_then(|_| rest.get(length.next_multiple_of(M::ARCH.word())..)).unwrap_or_default();
        Some(item.map(|item| &item[ITEM_BODY.offset(M::ARCH)..]).ok_or(Fault))
    })
}

#[derive(Clone, Copy)]
pub(super) struct Message {
    pub index: usize,
    pub header: u64,
    pub name: (u64, usize),
    pub segments: (u64, usize),
    pub control: (u64, usize),
    name_length: u64,
    flags: u64,
}

impl Message {
    pub fn read<M: Memory>(memory: &M, (index, header): (usize, u64)) -> Result<Self, Fault> {
        let bytes = memory.read(header, MSGHDR.size(M::ARCH))?;
        let field = |field| read_field(M::ARCH, field, bytes);
        let range = |pointer, length, limit: usize| match field(pointer) {
            0 => (0, 0),
            address => (address, (field(length) as usize).min(limit)),
        };
        Ok(Self {
            index,
            header,
            name: range(NAME, NAME_LENGTH, MAX_ADDRESS),
            segments: (field(SEGMENTS), field(SEGMENT_COUNT) as usize),
            control: range(CONTROL, CONTROL_LENGTH, MAX_TRANSFER),
            name_length: field(NAME_LENGTH),
            flags: field(FLAGS),
        })
    }

    pub fn segments<'a>(&self, memory: &'a impl Memory) -> Result<Segments<'a>, Fault> {
        Segments::read(memory, self.segments.0, self.segments.1)
    }

    fn head(&self, tag: Tag, position: usize) -> Head {
        Head::new(tag, position, self.index, 0)
    }

    /// `sendmmsg`, for which `is_one_of_many` holds, takes `MSG_EOR` from each message's own flags.
    pub fn encode_sent<M: Memory>(
        &self,
        memory: &M,
        position: usize,
        is_one_of_many: bool,
        sink: &mut impl Sink,
    ) -> Result<(), Fault> {
        let words = [self.name.1 as u64, self.segments.1 as u64, self.flags & MSG_EOR.on(M::ARCH) as u64];
        sink.words(self.head(Tag::Fields, position), &words[..2 + usize::from(is_one_of_many)]);
        if self.name.0 != 0 {
            buffers::socket_address(memory, self.name.0, self.name.1, self.head(Tag::Address, position), sink)?;
        }
        for item in control_items::<M>(memory.read(self.control.0, self.control.1)?) {
            match item {
                Ok(item) => self.encode_sent_item(M::ARCH, item, position, sink),
                // Most protocols reject the message, but one that ignores control messages sends its data.
                Err(Fault) => sink.frame(Frame::new(self.head(Tag::Fault, position), &[])),
            }
        }
        buffers::gather(memory, self.segments(memory)?, self.head(Tag::Bytes, position), sink)
    }

    fn encode_sent_item(&self, arch: Arch, item: &[u8], position: usize, sink: &mut impl Sink) {
        let packet_info = [SOL_IP, IP_PKTINFO].map(|constant| (constant.on(arch) as u32).to_le_bytes());
        match <[u8; 20]>::try_from(item) {
            // Its last field, `ipi_addr`, is only for receiving.
            Ok(mut item) if item.starts_with(packet_info.as_flattened()) => {
                item[16..].fill(0);
                sink.data(self.head(Tag::Control, position), &item);
            }
            _ => sink.data(self.head(Tag::Control, position), item),
        }
    }

    pub fn encode_room(&self, memory: &impl Memory, position: usize, sink: &mut impl Sink) -> Result<(), Fault> {
        sink.words(self.head(Tag::Fields, position), &[self.name.1 as u64, self.segments.1 as u64]);
        buffers::lengths(self.segments(memory)?, self.head(Tag::Lengths, position), sink);
        Ok(())
    }

    /// Emits what the kernel put into this message, which had `name_room` for its address.
    pub fn encode_received<M: Memory>(
        &self,
        memory: &M,
        position: usize,
        (length, name_room): (usize, usize),
        sink: &mut impl Sink,
    ) -> Result<(), Fault> {
        buffers::data(memory, self.name.0, self.name.1.min(name_room), self.head(Tag::Address, position), sink)?;
        buffers::segment_data(memory, self.segments(memory)?, length, self.head(Tag::Bytes, position), sink)?;
        for item in control_items::<M>(memory.read(self.control.0, self.control.1)?) {
            sink.data(self.head(Tag::Control, position), item?);
        }
        sink.words(self.head(Tag::Fields, position), &[length as u64, self.name_length, self.flags]);
        Ok(())
    }

    /// Lays out a control message after the `used` bytes of those before it.
    pub fn replay_control<M: Memory>(&self, memory: &M, used: &mut usize, frame: Frame<'_>) -> Result<(), ReplayError> {
        let length = ITEM_BODY.offset(M::ARCH) + frame.payload.len();
        if *used + length > self.control.1 || frame.payload.len() >= MAX_PAYLOAD {
            return Err(ReplayError::Malformed);
        }
        let item = self.control.0.wrapping_add(*used as u64);
        store(memory, item, ITEM_LENGTH, length as u64)?;
        memory.write(item.wrapping_add(ITEM_BODY.offset(M::ARCH) as u64), frame.payload)?;
        *used = (*used + length.next_multiple_of(M::ARCH.word())).min(self.control.1);
        Ok(())
    }

    pub fn replay_header(
        &self,
        memory: &impl Memory,
        control_used: usize,
        frame: Frame<'_>,
    ) -> Result<(), ReplayError> {
        let (name_length, flags) = frame.word(1).zip(frame.word(2)).ok_or(ReplayError::Malformed)?;
        store(memory, self.header, NAME_LENGTH, name_length)?;
        store(memory, self.header, CONTROL_LENGTH, control_used as u64)?;
        Ok(store(memory, self.header, FLAGS, flags)?)
    }
}
