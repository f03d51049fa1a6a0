//! The `Enter` record: everything that a call will read.

use super::buffers::{data, gather, lengths, socket_address};
use super::message::{self, Message};
use super::{MAX_TRANSFER, Segments, capacity};
use super::{exchange, fields};
use crate::arch::{Arch, Constant};
use crate::memory::{Fault, Memory, read_field, sign_extend};
use crate::record::{Frame, Head, MAX_PAYLOAD, Sink, Tag};
use crate::table::kinds::{Count, Element, Kind, SIGNAL_SET, Shape};
use crate::table::{Call, FUTEX_FLAGS, positions};

/// The kernel's limit on one string of `argv`, and a bound on their number that no stack limit lets a call reach.
pub(super) const MAX_STRING: usize = 32 * 4096;
pub(super) const MAX_STRINGS: usize = 1 << 20;

/// Emits the whole record for `call`, made by the thread that the leader knows as `thread`.
#[inline]
pub fn enter<M: Memory>(memory: &M, call: &Call, thread: u32, sink: &mut impl Sink) {
    let arguments = call.spec.arguments;
    let mut words = [0; 6];
    for ((word, argument), value) in words.iter_mut().zip(arguments).zip(call.arguments) {
        *word = scalar(M::ARCH, &argument.kind(), value);
    }
    sink.words(Head::new(Tag::Enter, 0, call.line, thread as usize), &words[..arguments.len()]);
    for position in positions(call.spec.pointers) {
        if call.arguments[position] != 0 && pointee(memory, call, position, sink).is_err() {
            sink.frame(Frame::new(Head::new(Tag::Fault, position, 0, 0), &[]));
        }
    }
    sink.frame(Frame::END);
}

/// The canonical word for a register: only the bits that the kernel reads, and of a pointer whether it is null.
#[inline]
pub fn scalar(arch: Arch, kind: &Kind, value: u64) -> u64 {
    let int = i64::from(value as i32);
    let uint = u64::from(value as u32);
    let chosen = |constants: &[Constant], value: u32| {
        constants
            .iter()
            .find(|constant| constant.on(arch) as u32 == value)
            .map_or(0, |c| u64::from(c.canonical() as u32))
    };
    match kind {
        Kind::Int | Kind::Fd => int as u64,
        Kind::Uint | Kind::Bits => uint,
        Kind::Mode => u64::from(value as u16),
        Kind::Long => sign_extend(value, arch.word()),
        Kind::Size if arch.word() == 4 && value as u32 == u32::MAX => u64::MAX,
        Kind::Size | Kind::Offset => value,
        Kind::Flags(names) | Kind::Has(names, _) => {
            (names.translate_flags(uint as i64, arch, Arch::CANONICAL) & !names.ignored) as u64
        }
        Kind::Named(names) => names.translate(int, arch, Arch::CANONICAL) as u64,
        Kind::Is(constants) => chosen(constants, value as u32),
        Kind::Operation(constants) => chosen(constants, value as u32 & !FUTEX_FLAGS) | uint & u64::from(FUTEX_FLAGS),
        Kind::Any => 0,
        _ => u64::from(value != 0),
    }
}

#[inline]
fn pointee<M: Memory>(memory: &M, call: &Call, position: usize, sink: &mut impl Sink) -> Result<(), Fault> {
    let address = call.arguments[position];
    let given = |at| capacity(memory, call, Count::Given(at));
    let head = Head::new(Tag::Bytes, position, 0, 0);
    match call.spec.arguments[position].kind() {
        Kind::Text(limit) => {
            let text = memory.text(address, limit);
            sink.frame(Frame::new(head, text.unwrap_or_else(|part| part)));
            text.map(drop).map_err(|_| Fault)
        }
        Kind::Texts => texts(memory, address, position, sink),
        // Whole words of the narrowest architecture. The kernel ignores the bits beyond.
        Kind::Update(Shape { count: Count::BitsFor(at), .. }, _) => {
            data(memory, address, given(at).div_ceil(32) * 4, head, sink)
        }
        Kind::In(shape) | Kind::Update(shape, _) => {
            shaped(memory, shape, address, capacity(memory, call, shape.count), position, sink)
        }
        Kind::Mask => shaped(memory, SIGNAL_SET, address, 8, position, sink),
        Kind::Gather(count) => gather(memory, Segments::read(memory, address, given(count))?, head, sink),
        Kind::Scatter(count) => {
            lengths(Segments::read(memory, address, given(count))?, head, sink);
            Ok(())
        }
        Kind::Address(length) => socket_address(memory, address, given(length), head, sink),
        Kind::Send(count) => message::each(memory, call, position, count).try_for_each(|message| {
            Message::read(memory, message)?.encode_sent(memory, position, count.is_some(), sink)
        }),
        Kind::Receive(count) => message::each(memory, call, position, count)
            .try_for_each(|message| Message::read(memory, message)?.encode_room(memory, position, sink)),
        Kind::InThrough(layout, size) => {
            let holder = memory.read(address, layout.size(M::ARCH))?;
            fields::encode(M::ARCH, layout, position, holder, sink);
            let [pointer, count] = [0, 1].map(|field| read_field(M::ARCH, &layout.fields[field], holder));
            data(memory, pointer, (count as usize).saturating_mul(size), head, sink)
        }
        Kind::OutThrough(layout) => {
            let holder = memory.read(address, layout.size(M::ARCH))?;
            // With no buffer the call only reports the size, and ignores the one given.
            if read_field(M::ARCH, &layout.fields[0], holder) != 0 {
                fields::encode(M::ARCH, layout, position, holder, sink);
            }
            Ok(())
        }
        Kind::InPlace(layout) => exchange::request(memory, layout, address, position, sink),
        _ => Ok(()),
    }
}

#[inline]
pub(super) fn shaped<M: Memory>(
    memory: &M,
    shape: Shape,
    address: u64,
    count: usize,
    position: usize,
    sink: &mut impl Sink,
) -> Result<(), Fault> {
    let length = count.saturating_mul(shape.element.size(M::ARCH)).min(MAX_TRANSFER);
    match shape.element {
        Element::Plain(_) if matches!(shape.count, Count::AfterWord(_) | Count::ReturnedAfterWord(_)) => {
            let word = M::ARCH.word();
            sink.words(Head::new(Tag::Bytes, position, 0, 0), &[sign_extend(memory.number(address, word)?, word)]);
            data(memory, address.wrapping_add(word as u64), length - word, Head::new(Tag::Bytes, position, 0, 8), sink)
        }
        Element::Plain(_) => data(memory, address, length, Head::new(Tag::Bytes, position, 0, 0), sink),
        Element::Fields(layout) => {
            fields::encode(M::ARCH, layout, position, memory.read(address, length)?, sink);
            Ok(())
        }
    }
}

fn texts<M: Memory>(memory: &M, list: u64, position: usize, sink: &mut impl Sink) -> Result<(), Fault> {
    for index in 0..MAX_STRINGS {
        let address = memory.number(list.wrapping_add((index * M::ARCH.word()) as u64), M::ARCH.word())?;
        if address == 0 {
            break;
        }
        let text = memory.text(address, MAX_STRING).map_err(|_| Fault)?;
        for piece in 0..=text.len() / MAX_PAYLOAD {
            let rest = &text[piece * MAX_PAYLOAD..];
            sink.frame(Frame::new(Head::new(Tag::Text, position, piece, index), &rest[..rest.len().min(MAX_PAYLOAD)]));
        }
    }
    Ok(())
}
