//! Copies a call's buffers to where no thread of the program looks, so that what is compared is what the kernel
//! reads, and what the kernel writes shows only when the caller has its turn again.

use super::buffers::MAX_ADDRESS;
use super::fields::store;
use super::inputs::{MAX_STRING, MAX_STRINGS};
use super::message::{self, CONTROL, Message, NAME, SEGMENTS};
use super::{BASE, MAX_TRANSFER, Segments, capacity, exchange, size_of_shape};
use crate::generated::constants::MSG_TRUNC;
use crate::generated::numbers;
use crate::generated::structs::{IOVEC, MMSGHDR, MSGHDR};
use crate::memory::{Arena, Fault, Memory, read_field};
use crate::table::Call;
use crate::table::kinds::{Count, Kind, Shape};

/// An address in the first page, which is never mapped.
pub const BAD_POINTER: u64 = 8;

/// The same call on copies. The kernel answers for a bad pointer, and another thread cannot make one good meanwhile.
#[inline]
pub fn stage<M: Memory>(memory: &M, arena: &mut impl Arena, call: &Call) -> Call {
    let mut staged = *call;
    let mut stage = Stage { memory, arena, may_discard: may_discard::<M>(call) };
    // Backwards, so that a buffer's room comes from the copy of its length, which no thread can raise.
    for position in (0..call.spec.arguments.len()).rev() {
        if call.spec.pointers >> position & 1 != 0 && call.arguments[position] != 0 {
            let is_sent =
                matches!(call.spec.arguments[position].kind(), Kind::In(_) | Kind::Gather(_) | Kind::Send(None));
            let needs_copy = is_sent || matches!(call.spec.arguments[position].kind(), Kind::InPlace(_));
            let uncopied = if needs_copy { BAD_POINTER } else { call.arguments[position] };
            staged.arguments[position] = stage.argument(&staged, position).unwrap_or(uncopied);
        }
    }
    staged
}

/// With `MSG_TRUNC`, TCP counts bytes that it does not write.
#[inline]
fn may_discard<M: Memory>(call: &Call) -> bool {
    let flags = match call.spec.number {
        numbers::recvfrom | numbers::recvmmsg => call.arguments[3],
        numbers::recvmsg => call.arguments[2],
        _ => 0,
    };
    flags & MSG_TRUNC.on(M::ARCH) as u64 != 0
}

struct Stage<'a, M, A> {
    memory: &'a M,
    arena: &'a mut A,
    /// Room must then start with the buffer's contents, which come back from it.
    may_discard: bool,
}

impl<M: Memory, A: Arena> Stage<'_, M, A> {
    #[inline]
    fn argument(&mut self, call: &Call, position: usize) -> Result<u64, Fault> {
        let (memory, address) = (self.memory, call.arguments[position]);
        let given = |at| capacity(memory, call, Count::Given(at));
        let size = |shape: Shape| size_of_shape(memory, call, shape);
        match call.spec.arguments[position].kind() {
            Kind::Text(limit) => self.text(address, limit),
            Kind::Texts => self.texts(address),
            Kind::Out(shape @ Shape { count: Count::Returned(_), .. }) => self.room(address, size(shape)),
            // Some calls succeed without writing, and then the old contents must come back.
            Kind::Out(shape) | Kind::Remainder(shape) if memory.is_writable(address) => self.copy(address, size(shape)),
            Kind::In(shape) => self.input(address, size(shape)),
            Kind::Update(read, written) => self.copy(address, size(read).max(size(written))),
            Kind::Mask => self.copy(address, 8),
            Kind::Address(length) => self.copy(address, given(length).min(MAX_ADDRESS)),
            Kind::Gather(count) => self.segments((address, given(count)), Self::input),
            Kind::Scatter(count) => self.segments((address, given(count)), Self::room),
            Kind::Send(count) => self.messages(call, position, count, Self::input),
            Kind::Receive(count) => self.messages(call, position, count, Self::room),
            Kind::InThrough(layout, size) => {
                let holder = self.copy(address, layout.size(M::ARCH))?;
                let bytes = memory.read(holder, layout.size(M::ARCH))?;
                let [pointer, count] = [0, 1].map(|field| read_field(M::ARCH, &layout.fields[field], bytes));
                store(memory, holder, &layout.fields[0], self.copy(pointer, count as usize * size)?)?;
                Ok(holder)
            }
            Kind::InPlace(layout) => exchange::stage(memory, self.arena, layout, address),
            _ => Ok(address),
        }
    }

    #[inline]
    fn copy(&mut self, address: u64, length: usize) -> Result<u64, Fault> {
        let bytes = self.memory.read(address, length.min(MAX_TRANSFER))?;
        let copy = self.arena.allocate(bytes.len()).ok_or(Fault)?;
        self.memory.write(copy, bytes)?;
        Ok(copy)
    }

    /// The kernel may use the part before a fault, so the copy of such a buffer ends in a fault too.
    #[inline]
    fn input(&mut self, address: u64, length: usize) -> Result<u64, Fault> {
        let bytes = self.memory.view(address, length.min(MAX_TRANSFER));
        let copy = match bytes.len() {
            whole if whole == length.min(MAX_TRANSFER) => self.arena.allocate(whole),
            // One of the kernel's addresses fails the whole call, even after good segments.
            0 => return Ok(if (address as i64) < 0 { address } else { BAD_POINTER }),
            part => self.arena.allocate_before_fault(part),
        };
        self.memory.write(copy.ok_or(Fault)?, bytes)?;
        copy.ok_or(Fault)
    }

    #[inline]
    fn room(&mut self, address: u64, length: usize) -> Result<u64, Fault> {
        let length = length.min(MAX_TRANSFER);
        // Only the kernel can stop short at the end of a mapping; a copy would take input that has nowhere to go.
        if length > 0 && ![0, length as u64 - 1].iter().all(|at| self.memory.is_writable(address.wrapping_add(*at))) {
            return Err(Fault);
        }
        if self.may_discard {
            return self.copy(address, length);
        }
        self.arena.allocate(length).ok_or(Fault)
    }

    fn text(&mut self, address: u64, limit: usize) -> Result<u64, Fault> {
        let text = self.memory.text(address, limit).map_err(|_| Fault)?;
        let copy = self.arena.allocate(text.len() + 1).ok_or(Fault)?;
        self.memory.write(copy, text)?;
        self.memory.write(copy + text.len() as u64, &[0])?;
        Ok(copy)
    }

    fn texts(&mut self, list: u64) -> Result<u64, Fault> {
        let (memory, word) = (self.memory, M::ARCH.word());
        let entry = |list: u64, index: usize| memory.number(list.wrapping_add((index * word) as u64), word);
        let count = (0..MAX_STRINGS).find(|index| matches!(entry(list, *index), Ok(0) | Err(_))).ok_or(Fault)?;
        let copy = self.copy(list, (count + 1) * word)?;
        for index in 0..count {
            let text = self.text(entry(copy, index)?, MAX_STRING)?;
            memory.write(copy + (index * word) as u64, &text.to_le_bytes()[..word])?;
        }
        memory.write(copy + (count * word) as u64, &[0; 8][..word])?;
        Ok(copy)
    }

    fn segments(&mut self, (address, count): (u64, usize), each: Buffer<Self>) -> Result<u64, Fault> {
        let size = IOVEC.size(M::ARCH);
        let length = Segments::read(self.memory, address, count)?.iter().count() * size;
        let copy = self.copy(address, length)?;
        for index in 0..length / size {
            let iovec = copy + (index * size) as u64;
            let (base, length) = Segments::read(self.memory, iovec, 1)?.iter().next().ok_or(Fault)?;
            store(self.memory, iovec, BASE, each(self, base, length as usize)?)?;
        }
        Ok(copy)
    }

    fn messages(
        &mut self,
        call: &Call,
        position: usize,
        count: Option<usize>,
        each: Buffer<Self>,
    ) -> Result<u64, Fault> {
        let (memory, is_sent) = (self.memory, matches!(call.spec.arguments[position].kind(), Kind::Send(_)));
        let size = if count.is_some() { MMSGHDR.size(M::ARCH) } else { MSGHDR.size(M::ARCH) };
        let mut staged = *call;
        let length = message::each(memory, call, position, count).len() * size;
        staged.arguments[position] = self.copy(call.arguments[position], length)?;
        for place in message::each(memory, &staged, position, count) {
            let message = Message::read(memory, place)?;
            let segments = self.segments(message.segments, each);
            store(memory, message.header, SEGMENTS, if is_sent { segments.unwrap_or(BAD_POINTER) } else { segments? })?;
            for (field, (address, length)) in [(NAME, message.name), (CONTROL, message.control)] {
                if address != 0 {
                    store(memory, message.header, field, each(self, address, length)?)?;
                }
            }
        }
        Ok(staged.arguments[position])
    }
}

/// Stages one buffer, as a copy or as empty room.
type Buffer<S> = fn(&mut S, u64, usize) -> Result<u64, Fault>;
