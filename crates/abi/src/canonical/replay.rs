//! Writes a call's outputs into a variant's own buffers, in its own layout.
//!
//! The leader may be hijacked, so nothing is written beyond the room that this variant gave.

use super::fields::{self, ReplayError, store};
use super::message::{self, Message, TRANSFERRED};
use super::{MAX_TRANSFER, Segments, capacity, exchange};
use crate::arch::Arch;
use crate::generated::constants::EOVERFLOW;
use crate::memory::{Memory, read_field};
use crate::record::{Frame, Tag};
use crate::table::Call;
use crate::table::kinds::{Count, Element, Kind, Shape};

/// The state between the frames of one `Leave` record.
#[derive(Default)]
pub struct Replay {
    control_used: usize,
    /// The arguments that have been written, and how many messages, holders or exchanges are complete.
    written: u8,
    finished: usize,
    overflowed: bool,
}

impl Replay {
    #[inline]
    pub fn apply<M: Memory>(&mut self, memory: &M, call: &Call, frame: Frame<'_>) -> Result<(), ReplayError> {
        let position = frame.head.argument();
        let kind = call.spec.arguments.get(position).ok_or(ReplayError::Malformed)?.kind();
        let address = call.arguments[position];
        // A reported length takes the place of the room, so nothing may follow it into that room.
        let is_late = match kind {
            Kind::Receive(_) | Kind::OutThrough(_) => frame.head.index() < self.finished,
            Kind::InPlace(_) => self.finished > position,
            _ => kind.length_behind().is_some_and(|at| self.written >> at & 1 != 0),
        };
        if is_late || matches!(kind, Kind::OutThrough(_)) && frame.head.index() != 0 {
            return Err(ReplayError::Malformed);
        }
        self.written |= 1 << position;
        if frame.head.tag() == Tag::Fields && matches!(kind, Kind::Receive(_) | Kind::OutThrough(_)) {
            self.finished = frame.head.index() + 1;
        }
        match kind {
            Kind::Out(shape) | Kind::Remainder(shape) => self.shaped(memory, call, shape, false, frame),
            // The kernel too goes on if it cannot update a time-out.
            Kind::Update(_, shape) => match self.shaped(memory, call, shape, true, frame) {
                Err(ReplayError::Fault) => Ok(()),
                outcome => outcome,
            },
            Kind::Scatter(count) => {
                scatter(memory, Segments::read(memory, address, capacity(memory, call, Count::Given(count)))?, frame)
            }
            Kind::Send(count @ Some(_)) | Kind::Receive(count) => {
                let place = message::each(memory, call, position, count).nth(frame.head.index());
                let message = Message::read(memory, place.ok_or(ReplayError::Malformed)?)?;
                if count.is_some() && frame.head.tag() == Tag::Fields {
                    store(memory, message.header, TRANSFERRED, frame.word(0).ok_or(ReplayError::Malformed)?)?;
                }
                if matches!(kind, Kind::Send(_)) { Ok(()) } else { self.received(memory, &message, frame) }
            }
            Kind::OutThrough(layout) if frame.head.tag() == Tag::Fields => {
                Ok(store(memory, address, &layout.fields[1], frame.word(0).ok_or(ReplayError::Malformed)?)?)
            }
            Kind::OutThrough(layout) => {
                let holder = memory.read(address, layout.size(M::ARCH))?;
                let [pointer, room] = [0, 1].map(|field| read_field(M::ARCH, &layout.fields[field], holder));
                bytes(memory, (pointer, usize::try_from(room as i64).unwrap_or(0)), frame)
            }
            Kind::InPlace(layout) if layout.is_answered && frame.head.index() == exchange::HEAD => {
                self.finished = position + 1;
                bytes(memory, (address, layout.size()), frame)
            }
            Kind::InPlace(layout) if layout.is_answered => {
                let room = exchange::room_to_fill(layout, memory.read(address, layout.size())?);
                bytes(memory, (address.wrapping_add(layout.size() as u64), room), frame)
            }
            _ => Err(ReplayError::Malformed),
        }
    }

    /// The call's result for this variant, once every frame is applied.
    #[inline]
    pub fn result(&self, arch: Arch, result: i64) -> i64 {
        if self.overflowed { -EOVERFLOW.on(arch) } else { result }
    }

    #[inline]
    fn shaped<M: Memory>(
        &mut self,
        memory: &M,
        call: &Call,
        shape: Shape,
        update: bool,
        frame: Frame<'_>,
    ) -> Result<(), ReplayError> {
        let (address, room) = (call.arguments[frame.head.argument()], capacity(memory, call, shape.count));
        match (shape.element, shape.count) {
            (Element::Fields(layout), _) => {
                self.overflowed |= !fields::decode(memory, layout, (address, room), update, frame)?;
                Ok(())
            }
            // The type of a message is logged in 64 bits.
            (_, Count::ReturnedAfterWord(_)) if frame.head.offset() == 0 => {
                Ok(memory.write(address, frame.payload.get(..M::ARCH.word()).ok_or(ReplayError::Malformed)?)?)
            }
            (_, Count::ReturnedAfterWord(_)) if frame.head.offset() < 8 => Err(ReplayError::Malformed),
            (_, Count::ReturnedAfterWord(_)) => {
                let extra = 8 - M::ARCH.word();
                bytes(memory, (address.wrapping_sub(extra as u64), room + extra), frame)
            }
            // The leader's last word may be longer than this variant's.
            (_, Count::BitsFor(_)) => {
                let kept = room.saturating_sub(frame.head.offset()).min(frame.payload.len());
                let kept = if frame.payload.len() - kept <= 8 - M::ARCH.word() { kept } else { frame.payload.len() };
                bytes(memory, (address, room), Frame::new(frame.head, &frame.payload[..kept]))
            }
            (Element::Plain(size), _) => bytes(memory, (address, room.saturating_mul(size)), frame),
        }
    }

    fn received(&mut self, memory: &impl Memory, message: &Message, frame: Frame<'_>) -> Result<(), ReplayError> {
        match frame.head.tag() {
            Tag::Address => bytes(memory, message.name, frame),
            Tag::Bytes => scatter(memory, message.segments(memory)?, frame),
            Tag::Control => message.replay_control(memory, &mut self.control_used, frame),
            Tag::Fields => message.replay_header(memory, core::mem::take(&mut self.control_used), frame),
            _ => Err(ReplayError::Malformed),
        }
    }
}

#[inline]
fn bytes(memory: &impl Memory, (address, room): (u64, usize), frame: Frame<'_>) -> Result<(), ReplayError> {
    if frame.head.offset() + frame.payload.len() > room {
        return Err(ReplayError::Malformed);
    }
    Ok(memory.write(address.wrapping_add(frame.head.offset() as u64), frame.payload)?)
}

/// A frame never spans two segments.
fn scatter(memory: &impl Memory, segments: Segments<'_>, frame: Frame<'_>) -> Result<(), ReplayError> {
    let start = frame.head.offset();
    let piece = segments.pieces(MAX_TRANSFER).find(|(offset, _, length)| start < offset + length);
    let (offset, address, length) = piece.ok_or(ReplayError::Malformed)?;
    bytes(memory, (address.wrapping_sub(offset as u64), offset + length), frame)
}
